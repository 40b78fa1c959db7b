#include "primitiv/text/pipeline/model.h"

#include "primitiv/base/require.h"

namespace primitiv::text {

namespace {

/// Older files name no type, so their fields must tell.
std::string type_of(const Value &settings) {
  if (const Value type = settings["type"]; !type.is_absent()) return type.string();
  if (!settings["merges"].is_absent()) return "BPE";
  if (settings["vocab"].is(Value::Kind::LIST)) return "Unigram";
  return settings["max_input_chars_per_word"].is_absent() ? "WordLevel" : "WordPiece";
}

WordModel read_word_level(const Value &settings, const Vocabulary &vocabulary) {
  return [&vocabulary, unknown = settings["unk_token"].string()](std::string_view word, Ids &ids) {
    const Id id = vocabulary.find(word);
    ids.push_back(id != NO_ID ? id : vocabulary.at(unknown));
  };
}

}  // namespace

WordModel read_model(const Value &settings, const Vocabulary &vocabulary) {
  const std::string type = type_of(settings);
  if (type == "BPE") return read_bpe(settings, vocabulary);
  if (type == "Unigram") return read_unigram(settings, vocabulary);
  if (type == "WordPiece") return read_wordpiece(settings, vocabulary);
  if (type == "WordLevel") return read_word_level(settings, vocabulary);
  PRIMITIV_FAIL("the type \"{}\" is not supported", type);
}

}  // namespace primitiv::text
