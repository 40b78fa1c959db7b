#include "primitiv/text/pipeline/pipeline.h"

#include "primitiv/text/common/context.h"
#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

template <typename Stage>
Stage read_stage(const Value &file, const char *name) {
  return within(name, [&] { return Stage(file[name]); });
}

}  // namespace

Pipeline::Pipeline(const Value &file, const List &added_tokens)
    : vocabulary_(within("model", [&] { return Vocabulary(file["model"]["vocab"]); })),
      normalizer_(read_stage<Normalizer>(file, "normalizer")),
      added_tokens_(within("added_tokens", [&] { return AddedTokens(added_tokens, vocabulary_, normalizer_); })),
      pre_tokenizer_(read_stage<PreTokenizer>(file, "pre_tokenizer")),
      model_(within("model", [&] { return read_model(file["model"], vocabulary_); })),
      post_processor_(read_stage<PostProcessor>(file, "post_processor")),
      decoder_(read_stage<Decoder>(file, "decoder")) {}

Ids Pipeline::tokenize(std::string_view text) const {
  require_utf8(text, "the text");
  Ids ids;
  for (const AddedTokens::Segment &segment : added_tokens_.split(text, AddedTokens::Pass::RAW))
    tokenize(text, segment, ids);
  return ids;
}

void Pipeline::tokenize(std::string_view text, const AddedTokens::Segment &segment, Ids &ids) const {
  if (segment.id != NO_ID) return ids.push_back(segment.id);
  const std::string normalized = normalizer_.apply(text.substr(segment.start, segment.end - segment.start));
  for (const auto &[start, end, id] : added_tokens_.split(normalized, AddedTokens::Pass::NORMALIZED)) {
    if (id != NO_ID) {
      ids.push_back(id);
    } else {
      pre_tokenizer_.split({std::string_view(normalized).substr(start, end - start), segment.start == 0 && start == 0},
                           [&](Word word) { model_(word.text, ids); });
    }
  }
}

std::string Pipeline::decode(const Ids &ids, bool skips_special_tokens) const {
  Decoder::Tokens tokens;
  tokens.reserve(ids.size());
  for (const Id id : ids) {
    if (skips_special_tokens && added_tokens_.is_special(id)) continue;
    const std::string *added = added_tokens_.text_of(id), *token = added != nullptr ? added : vocabulary_.token_of(id);
    if (token != nullptr) tokens.push_back(*token);
  }
  return decoder_.apply(std::move(tokens));
}

Id Pipeline::find(std::string_view token) const {
  const Id added = added_tokens_.vocabulary().find(token);
  return added != NO_ID ? added : vocabulary_.find(token);
}

const std::string *Pipeline::token_of(Id id) const {
  const std::string *added = added_tokens_.vocabulary().token_of(id);
  return added != nullptr ? added : vocabulary_.token_of(id);
}

}  // namespace primitiv::text
