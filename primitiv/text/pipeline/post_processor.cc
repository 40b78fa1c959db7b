#include "primitiv/text/pipeline/post_processor.h"

#include <algorithm>
#include <utility>

#include "primitiv/text/pipeline/steps.h"

namespace primitiv::text {

namespace {

constexpr std::size_t MAX_PIECES = 64, MAX_IDS_OF_A_PIECE = 1024;

/// BERT's and RoBERTa's processors write a token as its text and its id.
Id id_of_pair(const Value &token) {
  PRIMITIV_REQUIRE(token.list().size() == 2, "expected a token with its id");
  return read_id(token.list()[1]);
}

void shorten(Ids &ids, std::size_t length, Side side) {
  if (ids.size() <= length) return;
  if (side == Side::LEFT) ids.erase(ids.begin(), ids.end() - static_cast<std::ptrdiff_t>(length));
  ids.resize(length);
}

/// The shorter text of a pair keeps up to half of the room, and the longer one gets the rest.
void truncate(std::vector<Ids> &texts, std::size_t room, Side side) {
  const std::size_t longer = texts.size() == 2 && texts[0].size() <= texts[1].size() ? 1 : 0;
  if (texts.size() == 2) {
    shorten(texts[1 - longer], room / 2, side);
    room -= texts[1 - longer].size();
  }
  shorten(texts[longer], room, side);
}

}  // namespace

PostProcessor::PostProcessor(const Value &stage) {
  bool has_template = false;
  read_steps(stage, "processors", [&](const std::string &type, const Value &settings) {
    if (type == "ByteLevel") return;  // It changes only offsets.
    PRIMITIV_REQUIRE(!std::exchange(has_template, true), "a second step that adds tokens is not supported");
    if (type == "TemplateProcessing") {
      single_ = read_template(settings["single"], settings["special_tokens"], 1);
      pair_ = read_template(settings["pair"], settings["special_tokens"], 2);
      return;
    }
    PRIMITIV_REQUIRE(type == "BertProcessing" || type == "RobertaProcessing", "this type is not supported");
    const Ids first = {id_of_pair(settings["cls"])}, separator = {id_of_pair(settings["sep"])};
    pair_ = single_ = {{{}, first, 0}, {0, {}, 0}, {{}, separator, 0}};
    const std::uint32_t second_type = type == "BertProcessing" ? 1 : 0;
    if (type == "RobertaProcessing") pair_.push_back({{}, separator, 0});
    pair_.push_back({1, {}, second_type});
    pair_.push_back({{}, separator, second_type});
  });
}

PostProcessor::Template PostProcessor::read_template(const Value &pieces, const Value &special_tokens,
                                                     std::size_t text_count) {
  PRIMITIV_REQUIRE(pieces.list().size() <= MAX_PIECES, "a template may have at most {} pieces", MAX_PIECES);
  Template result;
  for (const Value &piece : pieces.list()) {
    if (const Value text = piece["Sequence"]; !text.is_absent()) {
      const std::string name = text["id"].string();
      PRIMITIV_REQUIRE(name == "A" || (name == "B" && text_count == 2), "a template names the sequence \"{}\"", name);
      result.push_back({name == "A" ? 0 : 1, {}, read_id(text["type_id"])});
      continue;
    }
    const Value token = piece["SpecialToken"], ids = special_tokens[token["id"].string()]["ids"];
    PRIMITIV_REQUIRE(ids.list().size() <= MAX_IDS_OF_A_PIECE, "a special token may have at most {} ids",
                     MAX_IDS_OF_A_PIECE);
    result.push_back({{}, {}, read_id(token["type_id"])});
    for (const Value &id : ids.list()) result.back().special_tokens.push_back(read_id(id));
  }
  return result;
}

Encoding PostProcessor::apply(std::vector<Ids> texts, const EncodeOptions &options) const {
  const Template &pieces = texts.size() == 1 ? single_ : pair_;
  if (options.max_length > 0) {
    std::size_t added = 0;
    for (const Piece &piece : pieces) added += options.add_special_tokens ? piece.special_tokens.size() : 0;
    PRIMITIV_REQUIRE(options.max_length >= added, "max_length must leave room for {} special tokens, got {}", added,
                     options.max_length);
    truncate(texts, options.max_length - added, options.truncation_side);
  }
  Encoding encoding;
  for (const Piece &piece : pieces) {
    if (!piece.text && !options.add_special_tokens) continue;
    const Ids &ids = piece.text ? texts[*piece.text] : piece.special_tokens;
    encoding.ids.insert(encoding.ids.end(), ids.begin(), ids.end());
    encoding.type_ids.resize(encoding.ids.size(), piece.type_id);
  }
  return encoding;
}

}  // namespace primitiv::text
