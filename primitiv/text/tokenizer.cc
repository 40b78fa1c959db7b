#include "primitiv/text/tokenizer.h"

#include <algorithm>
#include <limits>

#include "primitiv/io/input_file.h"
#include "primitiv/text/chat_encoding.h"
#include "primitiv/text/common/context.h"
#include "primitiv/text/pipeline/pipeline.h"
#include "primitiv/text/tokenizer_files.h"

namespace primitiv::text {

namespace {

Batch pad(const std::vector<Encoding> &rows, const BatchOptions &options, Id padding) {
  const std::uint64_t multiple = options.pad_to_multiple_of;
  PRIMITIV_REQUIRE(multiple > 0, "pad_to_multiple_of must be positive");
  std::uint64_t length = options.min_length;
  for (const Encoding &row : rows) length = std::max<std::uint64_t>(length, row.ids.size());
  length = (length + multiple - 1) / multiple * multiple;
  PRIMITIV_REQUIRE(length <= std::numeric_limits<std::uint32_t>::max() / std::max<std::size_t>(rows.size(), 1),
                   "a batch must have fewer than 2^32 ids, got {} rows of {}", rows.size(), length);

  const std::size_t size = rows.size() * length;
  Batch batch = {static_cast<std::uint32_t>(length), Ids(size, padding), Ids(size), std::vector<float>(size), {}};
  for (const Encoding &row : rows) {
    const std::size_t start =
        batch.lengths.size() * length + (options.padding_side == Side::LEFT ? length - row.ids.size() : 0);
    std::ranges::copy(row.ids, batch.ids.data() + start);
    std::ranges::copy(row.type_ids, batch.type_ids.data() + start);
    std::fill_n(batch.mask.data() + start, row.ids.size(), 1.0f);
    batch.lengths.push_back(row.ids.size());
  }
  return batch;
}

std::optional<Id> if_present(Id id) { return id != NO_ID ? std::optional(id) : std::nullopt; }

}  // namespace

struct Tokenizer::State {
  explicit State(const std::string &path) : files(path) {
    const Value settings = files.settings();
    io::naming_file("read", files.main_path(), [&] {
      const Value description = files.description(settings);
      const List added_tokens = added_tokens_of(description, settings);
      pipeline.emplace(description, added_tokens);
      special_tokens = special_tokens_of(settings, added_tokens);
    });
    // transformers writes 1e30 for a model that has no limit.
    const Value limit = settings["model_max_length"];
    if (limit.is_number() && limit.number() >= 1 && limit.number() < 1e9) max_length = limit.number();
    // A template that we cannot read must not keep the tokenizer from working.
    try {
      if (const auto source = files.chat_template(settings)) chat_template.emplace(*source, special_tokens);
    } catch (const Error &error) {
      template_failure = error.what();
    }
  }

  Encoding encode(std::string_view first, std::optional<std::string_view> second, const EncodeOptions &options) const {
    std::vector<Ids> texts;
    texts.push_back(pipeline->tokenize(first));
    if (second) texts.push_back(pipeline->tokenize(*second));
    return pipeline->post_processor().apply(std::move(texts), options);
  }

  Batch encode_rows(const std::vector<std::string> &firsts, const std::vector<std::string> *seconds,
                    const BatchOptions &options) const {
    const EncodeOptions each = {options.add_special_tokens, options.max_length, options.truncation_side};
    std::vector<Encoding> rows;
    try {
      for (std::size_t i = 0; i < firsts.size(); ++i)
        rows.push_back(seconds != nullptr ? encode(firsts[i], (*seconds)[i], each) : encode(firsts[i], {}, each));
    } catch (const Error &error) {
      PRIMITIV_FAIL("row {}: {}", rows.size(), error.what());
    }
    return pad(rows, options, special_id("pad_token").value_or(special_id("eos_token").value_or(0)));
  }

  std::optional<Id> special_id(const char *name) const {
    const auto found = special_tokens.find(name);
    return found != special_tokens.end() ? if_present(pipeline->find(found->second)) : std::nullopt;
  }

  TokenizerFiles files;
  std::optional<Pipeline> pipeline;
  std::map<std::string, std::string> special_tokens;
  std::optional<std::uint32_t> max_length;
  std::optional<ChatTemplate> chat_template;
  std::string template_failure;
};

Tokenizer::Tokenizer(const std::string &path) : state_(std::make_shared<State>(path)) {}

Ids Tokenizer::encode(std::string_view text, const EncodeOptions &options) const {
  return within("encode", [&] { return state_->encode(text, {}, options).ids; });
}

Encoding Tokenizer::encode_pair(std::string_view first, std::string_view second, const EncodeOptions &options) const {
  return within("encode_pair", [&] { return state_->encode(first, second, options); });
}

Batch Tokenizer::encode_batch(const std::vector<std::string> &texts, const BatchOptions &options) const {
  return within("encode_batch", [&] { return state_->encode_rows(texts, nullptr, options); });
}

Batch Tokenizer::encode_pairs(const std::vector<std::string> &firsts, const std::vector<std::string> &seconds,
                              const BatchOptions &options) const {
  PRIMITIV_REQUIRE(firsts.size() == seconds.size(), "encode_pairs: the lists must be equally long, got {} and {}",
                   firsts.size(), seconds.size());
  return within("encode_pairs", [&] { return state_->encode_rows(firsts, &seconds, options); });
}

ChatEncoding Tokenizer::encode_chat(const std::vector<Message> &messages, const ChatOptions &options) const {
  return text::encode_chat(*state_->pipeline, chat_template(), messages, options);
}

std::string Tokenizer::decode(const Ids &ids, bool skip_special_tokens) const {
  return within("decode", [&] { return state_->pipeline->decode(ids, skip_special_tokens); });
}

std::uint32_t Tokenizer::size() const { return state_->pipeline->size(); }

std::optional<std::uint32_t> Tokenizer::id_of(std::string_view token) const {
  return if_present(state_->pipeline->find(token));
}

std::optional<std::string> Tokenizer::token_of(std::uint32_t id) const {
  const std::string *token = state_->pipeline->token_of(id);
  return token != nullptr ? std::optional(*token) : std::nullopt;
}

bool Tokenizer::is_special(std::uint32_t id) const { return state_->pipeline->added_tokens().is_special(id); }

std::optional<std::uint32_t> Tokenizer::bos_id() const { return state_->special_id("bos_token"); }
std::optional<std::uint32_t> Tokenizer::eos_id() const { return state_->special_id("eos_token"); }
std::optional<std::uint32_t> Tokenizer::pad_id() const { return state_->special_id("pad_token"); }
std::optional<std::uint32_t> Tokenizer::model_max_length() const { return state_->max_length; }

bool Tokenizer::has_chat_template() const { return state_->chat_template || !state_->template_failure.empty(); }

ChatTemplate Tokenizer::chat_template() const {
  const std::string &path = state_->files.main_path();
  PRIMITIV_REQUIRE(has_chat_template(), "the tokenizer \"{}\" has no chat template", path);
  PRIMITIV_REQUIRE(state_->chat_template, "the tokenizer \"{}\": {}", path, state_->template_failure);
  return *state_->chat_template;
}

void Tokenizer::save(const std::string &folder) const { state_->files.save(folder); }

}  // namespace primitiv::text
