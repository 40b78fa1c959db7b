#include "primitiv/text/tokenizer_files.h"

#include <algorithm>
#include <set>

#include "primitiv/io/input_file.h"
#include "primitiv/io/output_file.h"
#include "primitiv/text/common/json.h"
#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

namespace fs = std::filesystem;

constexpr const char *TOKENIZER = "tokenizer.json", *BERT_VOCABULARY = "vocab.txt", *SETTINGS = "tokenizer_config.json",
                     *SPECIAL_TOKENS = "special_tokens_map.json", *CHAT_TEMPLATE = "chat_template.jinja";
constexpr std::size_t MAX_FILE_SIZE = std::size_t{128} << 20;

constexpr const char *BERT_DESCRIPTION = R"({{
  "added_tokens": [{{"content": "[PAD]", "special": true}}, {{"content": "[UNK]", "special": true}},
    {{"content": "[CLS]", "special": true}}, {{"content": "[SEP]", "special": true}},
    {{"content": "[MASK]", "special": true}}],
  "pre_tokenizer": {{"type": "BertPreTokenizer"}},
  "post_processor": {{"type": "BertProcessing", "cls": ["[CLS]", {}], "sep": ["[SEP]", {}]}},
  "decoder": {{"type": "WordPiece"}}
}})";

/// Where the files name no such token, transformers takes that of the tokenizer's class, which is one of these.
constexpr std::pair<const char *, const char *> CONVENTIONAL_TOKENS[] = {
    {"bos_token", "<s>"},   {"bos_token", "<|endoftext|>"}, {"eos_token", "</s>"},  {"eos_token", "<|endoftext|>"},
    {"pad_token", "<pad>"}, {"pad_token", "[PAD]"},         {"unk_token", "<unk>"}, {"unk_token", "[UNK]"}};

std::string read_file(const fs::path &path) {
  return io::naming_file("read", path, [&] { return io::InputFile(path).read_rest(MAX_FILE_SIZE); });
}

/// A file that cannot be examined, or a link that leads nowhere, counts as present, so that it is reported.
bool is_present(const fs::path &path) {
  std::error_code unknown;
  return fs::symlink_status(path, unknown).type() != fs::file_type::not_found;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

Value describe_bert(std::string_view lines, const Value &settings) {
  const std::string kind = settings.get("tokenizer_class", "BertTokenizer").string();
  PRIMITIV_REQUIRE(
      kind.ends_with("BertTokenizer") || kind.ends_with("BertTokenizerFast") || kind.starts_with("ElectraTokenizer"),
      "the class \"{}\" needs a tokenizer.json", kind);
  for (const char *key : {"do_basic_tokenize", "never_split"}) {
    const Value setting = settings[key];
    PRIMITIV_REQUIRE(setting.is_absent() || (setting.is_integer() && setting.integer() == 1),
                     "the setting {} needs a tokenizer.json", key);
  }
  require_utf8(lines, "it");
  Dict vocabulary;
  for (std::int64_t id = 0; !lines.empty(); ++id) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    vocabulary.set(std::string(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0))), id);
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  }
  const Value tokens = std::move(vocabulary);

  Dict model, normalizer;
  model.set("vocab", tokens);
  model.set("unk_token", "[UNK]");
  model.set("continuing_subword_prefix", "##");
  model.set("max_input_chars_per_word", Value::count(100));
  normalizer.set("type", "BertNormalizer");
  normalizer.set("lowercase", settings["do_lower_case"]);
  normalizer.set("strip_accents", settings["strip_accents"]);
  normalizer.set("handle_chinese_chars", settings["tokenize_chinese_chars"]);
  Dict description =
      parse_json(fmt::format(BERT_DESCRIPTION, tokens["[CLS]"].integer(), tokens["[SEP]"].integer())).dict();
  description.set("model", std::move(model));
  description.set("normalizer", std::move(normalizer));
  return description;
}

}  // namespace

TokenizerFiles::TokenizerFiles(const std::string &path) {
  std::error_code unknown;
  const bool is_folder = fs::is_directory(path, unknown);
  folder_ = is_folder ? fs::path(path) : fs::path(path).parent_path();
  const bool is_older_bert = is_folder && !is_present(folder_ / TOKENIZER) && is_present(folder_ / BERT_VOCABULARY);
  const char *main_name = is_older_bert ? BERT_VOCABULARY : TOKENIZER;
  main_path_ = is_folder ? (folder_ / main_name).string() : path;
  contents_[main_name] = read_file(main_path_);
  for (const char *name : {SETTINGS, SPECIAL_TOKENS, CHAT_TEMPLATE}) {
    if (is_present(folder_ / name)) contents_[name] = read_file(folder_ / name);
  }
}

Value TokenizerFiles::read_settings(const char *name) const {
  if (!contents_.contains(name)) return Dict();
  return io::naming_file("read", folder_ / name, [&]() -> Value { return parse_json(contents_.at(name)).dict(); });
}

Value TokenizerFiles::settings() const {
  Dict all = read_settings(SETTINGS).dict();
  // As in transformers, the older file wins unless the newer one lists the added tokens.
  const bool is_complete = all.find("added_tokens_decoder") != nullptr;
  const Value special_tokens = read_settings(SPECIAL_TOKENS);
  for (const auto &[key, value] : special_tokens.dict()) {
    if (!is_complete || all.find(key) == nullptr) all.set(key, value);
  }
  return all;
}

Value TokenizerFiles::description(const Value &settings) const {
  if (contents_.contains(TOKENIZER)) return parse_json(contents_.at(TOKENIZER));
  return describe_bert(without_byte_order_mark(contents_.at(BERT_VOCABULARY)), settings);
}

std::optional<std::string> TokenizerFiles::chat_template(const Value &settings) const {
  if (contents_.contains(CHAT_TEMPLATE)) return std::string(without_byte_order_mark(contents_.at(CHAT_TEMPLATE)));
  const Value templates = settings["chat_template"];
  if (templates.is_absent()) return std::nullopt;
  if (!templates.is(Value::Kind::LIST)) return templates.string();
  for (const Value &entry : templates.list()) {
    if (entry["name"].string() == "default") return entry["template"].string();
  }
  return std::nullopt;
}

void TokenizerFiles::save(const fs::path &folder) const {
  io::naming_file("save a tokenizer in", folder, [&] {
    for (const char *name : {TOKENIZER, SETTINGS, SPECIAL_TOKENS, CHAT_TEMPLATE}) {
      PRIMITIV_REQUIRE(contents_.contains(name) || !is_present(folder / name),
                       "it holds the {} of another tokenizer, which would be read with this one", name);
    }
    fs::create_directories(folder);
  });
  for (const auto &file : contents_) {
    const std::span bytes(reinterpret_cast<const std::uint8_t *>(file.second.data()), file.second.size());
    // A downloaded model's files are links into a cache, which must not change.
    io::naming_file("save", folder / file.first, [&] {
      io::write_atomically(
          folder / file.first, [&](const io::Sink &write) { write(bytes); }, io::Link::REPLACE);
    });
  }
}

List added_tokens_of(const Value &description, const Value &settings) {
  List tokens = description.get("added_tokens", List()).list();
  std::set<std::string> texts;
  for (const Value &token : tokens) texts.insert(token["content"].string());
  const Value listed = settings.get("added_tokens_decoder", Dict());
  for (const auto &[id, token] : listed.dict()) {
    if (texts.insert(token["content"].string()).second) tokens.push_back(token);
  }
  return tokens;
}

std::map<std::string, std::string> special_tokens_of(const Value &settings, const List &added_tokens) {
  std::map<std::string, std::string> tokens;
  for (const auto &[name, value] : settings.dict()) {
    const Value text = value.is(Value::Kind::DICT) ? value["content"] : value;
    if (name.ends_with("_token") && text.is(Value::Kind::STRING)) tokens[name] = text.string();
  }
  for (const auto &convention : CONVENTIONAL_TOKENS) {
    const auto is_it = [&](const Value &token) { return token["content"].string() == convention.second; };
    if (settings.dict().find(convention.first) == nullptr && std::ranges::any_of(added_tokens, is_it))
      tokens.emplace(convention);
  }
  return tokens;
}

}  // namespace primitiv::text
