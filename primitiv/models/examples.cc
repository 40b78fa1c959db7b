#include "primitiv/models/examples.h"

#include <algorithm>

#include "primitiv/base/require.h"
#include "primitiv/models/generation_config.h"
#include "primitiv/models/records.h"

namespace primitiv::models {
namespace {

using u32 = std::uint32_t;
using text::Ids;

constexpr u32 USUAL_WINDOW = 128, USUAL_RECORD_CONTEXT = 2048;

/// Windows of `length` inputs and one more token. The last ends with the text, so it may overlap the one before it.
std::vector<Example> windows_of(const Ids &ids, std::size_t length) {
  const std::size_t last = ids.size() - 1;
  length = std::min(length, last);
  std::vector<Example> windows;
  for (std::size_t start = 0; start < last; start += length) {
    const auto first = ids.begin() + std::min(start, last - length);
    windows.push_back({Ids(first, first + length + 1)});
  }
  return windows;
}

std::size_t common_length(const Ids &a, const Ids &b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

class RecordEncoder {
 public:
  RecordEncoder(const LanguageModel &model, const text::Tokenizer &tokenizer)
      : tokenizer_(tokenizer), endings_(token_ids(read_generation_config(model.folder())["eos_token_id"])) {
    // `generate` stops only at the tokens of the generation settings, so one of those is the one to add.
    if (const std::optional<u32> own = tokenizer.eos_id())
      endings_.insert(is_ending(*own) ? endings_.begin() : endings_.end(), *own);
    PRIMITIV_REQUIRE(!endings_.empty(), "read_examples: \"{}\" names no end token; set eos_token_id in its {}",
                     model.folder(), "generation_config.json");
  }

  Example operator()(const TrainingRecord &record) const {
    Example example = record.messages.empty() ? encode_text(record) : encode_conversation(record);
    while (!example.ids.empty() && !example.is_scored.back() && !record.messages.empty()) {
      example.ids.pop_back();
      example.is_scored.pop_back();
    }
    if (!example.ids.empty() && !(example.is_scored.back() && is_ending(example.ids.back()))) {
      example.ids.push_back(endings_[0]);
      example.is_scored.push_back(true);
    }
    return example;
  }

 private:
  bool is_ending(u32 id) const { return std::ranges::count(endings_, id) > 0; }

  /// The two are tokenized together, since a token may span their border. Such a token is scored.
  Example encode_text(const TrainingRecord &record) const {
    Example example = {tokenizer_.encode(record.prompt + record.completion)};
    example.is_scored.resize(record.prompt.empty() ? 0 : common_length(example.ids, tokenizer_.encode(record.prompt)));
    example.is_scored.resize(example.ids.size(), true);
    return example;
  }

  Example encode_conversation(const TrainingRecord &record) const {
    auto [ids, is_scored] = tokenizer_.encode_chat(record.messages, {.variables = record.variables});
    if (record.prompt_messages > 0) {
      const std::vector<text::Message> prompt(record.messages.begin(),
                                              record.messages.begin() + record.prompt_messages);
      std::fill_n(is_scored.begin(),
                  common_length(ids, tokenizer_.encode_chat(prompt, {.variables = record.variables}).ids), false);
    }
    // What a template writes after the end token of an answer, such as a line end, is never the model's to write.
    for (std::size_t end = ids.size(); end > 0; --end) {
      if (!is_scored[end - 1] || (end < ids.size() && is_scored[end])) continue;
      std::size_t kept = end;
      while (kept > 0 && is_scored[kept - 1] && !is_ending(ids[kept - 1])) --kept;
      if (kept > 0 && is_scored[kept - 1]) std::fill(is_scored.begin() + kept, is_scored.begin() + end, false);
    }
    return {std::move(ids), std::move(is_scored)};
  }

  const text::Tokenizer &tokenizer_;
  Ids endings_;
};

/// Adds the example, or as much of it as has `context` inputs.
void add_within(ExampleFile &file, Example example, std::size_t context) {
  std::size_t length = std::min(example.ids.size(), context + 1);
  while (length > 0 && !example.is_scored[length - 1]) --length;
  if (length < 2) {
    ++file.left_out;
    return;
  }
  if (length < example.ids.size()) ++file.cut;
  file.examples.push_back({{example.ids.begin(), example.ids.begin() + length},
                           {example.is_scored.begin(), example.is_scored.begin() + length}});
}

}  // namespace

std::string read_text(const std::string &path) { return read_text_file(path); }

ExampleFile read_examples(const std::string &path, const LanguageModel &model, const text::Tokenizer &tokenizer,
                          const ExampleOptions &options) {
  const std::string text = read_text_file(path);
  const bool is_plain =
      options.format == TextFormat::AUTO ? !is_jsonl(path, text) : options.format == TextFormat::PLAIN;
  const u32 usual_context = is_plain ? USUAL_WINDOW : USUAL_RECORD_CONTEXT;
  const u32 context = std::min(options.context > 0 ? options.context : usual_context, model.context());
  const auto require_known = [&](const Ids &ids, const std::string &place) {
    PRIMITIV_REQUIRE(ids.empty() || std::ranges::max(ids) < model.vocabulary(),
                     "{} has the token {}, but the model knows only {} tokens", place, std::ranges::max(ids),
                     model.vocabulary());
  };
  if (is_plain) {
    const Ids ids = tokenizer.encode(text);
    PRIMITIV_REQUIRE(ids.size() >= 2, "{} is too short: it needs at least 2 tokens", path);
    require_known(ids, path);
    return {windows_of(ids, context), TextFormat::PLAIN};
  }

  ExampleFile file = {{}, TextFormat::JSONL};
  const RecordEncoder encode(model, tokenizer);
  for_each_line(text, path, [&](std::string_view line, const std::string &place) {
    const TrainingRecord record = parse_training_record(line, place);
    Example example;
    try {
      example = encode(record);
    } catch (const Error &error) {
      PRIMITIV_FAIL("{}: {}", place, error.what());
    }
    require_known(example.ids, place);
    add_within(file, std::move(example), context);
  });
  PRIMITIV_REQUIRE(!file.examples.empty(), "{} has no example with an answer within its first {} tokens", path,
                   context);
  return file;
}

}  // namespace primitiv::models
