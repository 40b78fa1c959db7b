#include "primitiv/models/generation.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "primitiv/base/require.h"
#include "primitiv/functions/functions.h"
#include "primitiv/text/decode_stream.h"

namespace primitiv::models {
namespace {

namespace F = functions;
using u32 = std::uint32_t;
using text::Ids;

bool ends_text(const GenerationOptions &options, u32 id) { return std::ranges::count(options.eos_token_ids, id) > 0; }

/// The tokens that may not follow `ids`, of which the last `added` are new.
Ids banned_after(const Ids &ids, std::size_t added, const GenerationOptions &options) {
  Ids banned = options.suppress_tokens;
  const auto ban = [&](const Ids &more) { banned.insert(banned.end(), more.begin(), more.end()); };
  if (added == 0) ban(options.begin_suppress_tokens);
  if (added < options.min_new_tokens || ids.size() < options.min_length) ban(options.eos_token_ids);
  // Bans the last token of a run if the text ends with the others.
  const auto ban_completion = [&](Ids::const_iterator first, std::size_t length) {
    const auto last = first + (length - 1);
    if (length - 1 <= ids.size() && std::equal(first, last, ids.end() - (length - 1))) banned.push_back(*last);
  };
  for (const Ids &word : options.bad_words_ids) {
    // transformers never bans an end token by itself.
    if (word.size() > 1 || (word.size() == 1 && !ends_text(options, word[0])))
      ban_completion(word.begin(), word.size());
  }
  const u32 ngram = options.no_repeat_ngram_size;
  for (std::size_t i = 0; ngram > 0 && i + ngram <= ids.size(); ++i) ban_completion(ids.begin() + i, ngram);
  return banned;
}

/// The token that follows `ids`, from the model's logits {vocabulary}.
u32 choose(Tensor logits, const Ids &ids, std::size_t added, const GenerationOptions &options) {
  const Ids banned = banned_after(ids, added, options);
  if (const float penalty = options.repetition_penalty; penalty != 1 || !banned.empty()) {
    std::vector<float> values = logits.to_vector();
    for (const u32 id : std::set(ids.begin(), ids.end()))
      values[id] = values[id] < 0 ? values[id] * penalty : values[id] / penalty;
    for (const u32 id : banned) {
      if (id < values.size()) values[id] = -INFINITY;
    }
    logits = F::input<Tensor>(logits.shape(), values, logits.device());
  }
  return F::random::categorical(logits, 0, {options.temperature, options.top_k, options.top_p}).to_ids()[0];
}

}  // namespace

Ids generate(LanguageModel &model, const Ids &prompt, const GenerationOptions &options,
             const std::function<bool(u32)> &on_token, Cache *cache) {
  PRIMITIV_REQUIRE(!prompt.empty(), "generate: the prompt must not be empty");
  PRIMITIV_REQUIRE(prompt.size() <= model.context(),
                   "generate: the model sees at most {} tokens, but the prompt has {}", model.context(), prompt.size());
  PRIMITIV_REQUIRE(options.repetition_penalty > 0 && std::isfinite(options.repetition_penalty),
                   "generate: repetition_penalty must be positive and finite, got {}", options.repetition_penalty);
  Cache own;
  Cache &seen = cache != nullptr ? *cache : own;
  // The last token of the prompt is read again in any case, since its logits were not kept.
  seen.truncate(
      std::min<std::size_t>(std::ranges::mismatch(prompt, seen.ids()).in1 - prompt.begin(), prompt.size() - 1));
  Ids ids = prompt;
  for (std::size_t added = 0; added < options.max_new_tokens && ids.size() < model.context(); ++added) {
    const Ids unread(ids.begin() + seen.ids().size(), ids.end());
    const Tensor last = F::slice(model.states(unread, seen), 1, unread.size() - 1, unread.size());
    const u32 id = choose(model.logits(last), ids, added, options);
    if (ends_text(options, id)) break;
    ids.push_back(id);
    if (on_token && !on_token(id)) break;
  }
  return {ids.begin() + prompt.size(), ids.end()};
}

Chat::Chat(LanguageModel &model, text::Tokenizer tokenizer, GenerationOptions options)
    : model_(model),
      tokenizer_(std::move(tokenizer)),
      template_(tokenizer_.chat_template()),
      options_(std::move(options)) {
  if (const std::optional<u32> end = tokenizer_.eos_id()) options_.eos_token_ids.push_back(*end);
}

Chat::Chat(LanguageModel &model)
    : Chat(model, text::Tokenizer(model.folder()), read_generation_options(model.folder())) {}

Ids Chat::prompt_for(std::vector<text::Message> &conversation) const {
  const std::size_t room = std::clamp(model_.context() / 4, 1U, std::max(options_.max_new_tokens, 1U));
  const auto is_users = [](const text::Message &message) { return message.role == "user"; };
  for (;;) {
    const std::string text = template_.render(conversation, {.add_generation_prompt = true, .variables = variables});
    Ids prompt = tokenizer_.encode(text, {.add_special_tokens = false});
    const auto first = std::ranges::find_if(conversation, is_users);
    const auto second = std::find_if(first + 1, conversation.end(), is_users);
    if (prompt.size() + room <= model_.context() || second == conversation.end()) return prompt;
    conversation.erase(first, second);
  }
}

std::string Chat::reply(const std::string &message, const std::function<bool(const std::string &)> &on_text) {
  std::vector<text::Message> conversation = messages;
  conversation.push_back({"user", message});
  const Ids prompt = prompt_for(conversation);
  PRIMITIV_REQUIRE(prompt.size() < model_.context(),
                   "Chat::reply: the model sees at most {} tokens, but the message and its template have {}",
                   model_.context(), prompt.size());
  std::string answer;
  bool goes_on = true;
  const auto pass_on = [&](const std::string &piece) {
    answer += piece;
    if (goes_on && on_text && !piece.empty()) goes_on = on_text(piece);
    return goes_on;
  };
  text::DecodeStream stream(tokenizer_);
  answer_length_ = generate(
                       model_, prompt, options_, [&](u32 id) { return pass_on(stream.push(id)); }, &cache_)
                       .size();
  pass_on(stream.finish());
  conversation.push_back({"assistant", answer});
  messages = std::move(conversation);
  return answer;
}

}  // namespace primitiv::models
