// Text is cut at the added tokens, then into words by patterns. A word starts as a token for each byte, and neighbours
// merge in the order of the file's list.
#include "tokenizer.h"

#include <algorithm>
#include <array>
#include <queue>
#include <unordered_map>

#include "../model_folder.h"
#include "pattern.h"
#include "token_finder.h"

namespace {

using Id = std::uint32_t;
using Ids = std::vector<Id>;

constexpr Id NONE = ~Id{0};
constexpr const char *GPT2_WORDS = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(const std::string &part, const Json &kind) {
  throw std::runtime_error("the tokenizer must be a byte-level BPE, and its " + part + " " + kind.dump() +
                           " is not supported");
}

// The steps of a part, which may be null, one step, or a Sequence with a list under `key`.
Json steps_of(const Json &file, const char *part, const char *key) {
  const Json step = setting(file, part, Json());
  return step.is_null() ? Json::array() : step.at("type") == "Sequence" ? step.at(key) : Json::array({step});
}

// The file spells each byte as a visible character: itself if it is one in Latin-1, or else the next from U+0100 on.
std::array<std::string, 256> spellings_of_bytes() {
  std::array<std::string, 256> spellings;
  for (unsigned byte = 0, spare = 256; byte < 256; ++byte) {
    const unsigned code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
    if (code >= 128) spellings[byte] += static_cast<char>(0xc0 | code >> 6);
    spellings[byte] += static_cast<char>(code >= 128 ? 0x80 | (code & 63) : code);
  }
  return spellings;
}

std::uint64_t key_of(Id left, Id right) { return std::uint64_t{left} << 32 | right; }

}  // namespace

struct Tokenizer::Rules {
  explicit Rules(const Json &file) {
    // Old files name no type.
    const Json &model = file.at("model");
    if (const Json type = setting<Json>(model, "type", "BPE"); type != "BPE") refuse("model", type);
    for (const Json &step : steps_of(file, "normalizer", "normalizers")) refuse("normalizer", step.at("type"));
    read_patterns(steps_of(file, "pre_tokenizer", "pretokenizers"));
    for (const Json &step : steps_of(file, "post_processor", "processors")) read_opening(step);
    for (const Json &step : steps_of(file, "decoder", "decoders")) {
      if (step.at("type") != "ByteLevel") refuse("decoder", step.at("type"));
    }
    read_model(model);
    read_added_tokens(setting(file, "added_tokens", Json::array()), model.at("vocab"));
  }

  void read_patterns(const Json &steps) {
    for (const Json &step : steps) {
      const Json &type = step.at("type");
      if (type == "ByteLevel" && &step == &steps.back()) {
        require_setting(step, "add_prefix_space", false);
        if (setting(step, "use_regex", true)) patterns.emplace_back(GPT2_WORDS);
        return;
      }
      if (type == "Digits") {
        patterns.emplace_back(setting(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
      } else if (type == "Split") {
        require_setting(step, "behavior", "Isolated");
        const bool is_literal = step.at("pattern").contains("String");
        patterns.emplace_back(step.at("pattern").at(is_literal ? "String" : "Regex").get<std::string>(), is_literal);
      } else {
        refuse("pre_tokenizer", type);
      }
    }
    refuse("pre_tokenizer", steps);
  }

  void read_opening(const Json &step) {
    if (step.at("type") == "ByteLevel") return;
    if (step.at("type") != "TemplateProcessing") refuse("post_processor", step.at("type"));
    const Json &parts = step.at("single");
    if (parts.empty() || !parts.back().contains("Sequence")) refuse("template", parts);
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      const std::string name = parts.at(i).at("SpecialToken").at("id");
      for (const Json &id : step.at("special_tokens").at(name).at("ids")) opening.push_back(id);
    }
  }

  void read_model(const Json &model) {
    for (const char *key : {"continuing_subword_prefix", "end_of_word_suffix"}) require_setting(model, key, "");
    require_settings(model, {{"byte_fallback", false}, {"dropout", 0}});
    const auto ids = model.at("vocab").get<std::unordered_map<std::string, Id>>();
    const auto id_of = [&](const std::string &token) {
      if (!ids.contains(token)) throw std::runtime_error("the tokenizer's vocab lacks " + Json(token).dump());
      return ids.at(token);
    };
    const Id unknown = setting(model, "unk_token", Json()).is_null() ? NONE : id_of(model.at("unk_token"));
    if (unknown != NONE) require_setting(model, "fuse_unk", false);
    const auto spellings = spellings_of_bytes();
    std::unordered_map<std::string, char> bytes;
    for (unsigned byte = 0; byte < 256; ++byte) {
      bytes[spellings[byte]] = static_cast<char>(byte);
      byte_ids[byte] = ids.contains(spellings[byte]) ? ids.at(spellings[byte]) : unknown;
    }
    const bool prefers_whole_words = setting(model, "ignore_merges", false);
    for (const auto &[token, id] : ids) {
      std::string &text = texts[id];
      bool is_spelt = true;  // Otherwise no word can equal it.
      for (std::size_t i = 0; i < token.size();) {
        const std::string unit = token.substr(i, (token[i] & 0x80) != 0 ? 2 : 1);
        text += bytes.contains(unit) ? std::string(1, bytes.at(unit)) : unit;
        is_spelt = is_spelt && bytes.contains(unit);
        i += unit.size();
      }
      if (prefers_whole_words && is_spelt) whole_words[text] = id;
    }
    Id rank = 0;
    for (const Json &merge : model.at("merges")) {
      const std::string first = merge.is_string() ? merge : merge.at(0), left = first.substr(0, first.find(' '));
      const std::string right = merge.is_string() ? first.substr(first.find(' ') + 1) : merge.at(1).get<std::string>();
      merges[key_of(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
    }
  }

  // As in tokenizers, an id comes from the vocabulary or else is the next after it, whatever the entry says.
  void read_added_tokens(const Json &tokens, const Json &vocabulary) {
    std::array<std::map<std::string, Id>, 2> passes;
    std::unordered_map<std::string, Id> ids;
    Id next = vocabulary.size();
    for (const Json &token : tokens) {
      for (const char *key : {"single_word", "lstrip", "rstrip"}) require_setting(token, key, false);
      const std::string text = token.at("content");
      if (text.empty()) continue;
      if (!ids.contains(text)) ids[text] = vocabulary.contains(text) ? vocabulary.at(text).get<Id>() : next++;
      texts[ids[text]] = text;
      for (auto &pass : passes) pass.erase(text);
      passes[setting(token, "normalized", !setting(token, "special", false)) ? 1 : 0][text] = ids[text];
    }
    added = {TokenFinder(passes[0]), TokenFinder(passes[1])};
  }

  void encode(std::string_view text, std::size_t pass, Ids &ids) const {
    if (pass == added.size()) return encode_words(text, ids);
    std::size_t done = 0;
    for (const TokenFinder::Match &match : added[pass].find(text)) {
      encode(text.substr(done, match.start - done), pass + 1, ids);
      ids.push_back(match.id);
      done = match.start + match.length;
    }
    encode(text.substr(done), pass + 1, ids);
  }

  void encode_words(std::string_view text, Ids &ids) const {
    std::vector<std::string_view> words = {text};
    for (const Pattern &pattern : patterns) {
      for (const std::string_view piece : std::exchange(words, {})) pattern.split(piece, words);
    }
    for (const std::string_view word : words) {
      const auto whole = whole_words.find(std::string(word));
      whole != whole_words.end() ? ids.push_back(whole->second) : encode_word(word, ids);
    }
  }

  // The tokens are a linked list, and the possible merges a queue, so that a long word takes n log n steps.
  void encode_word(std::string_view word, Ids &ids) const {
    struct Link {
      Id id, before, after;
    };
    std::vector<Link> links;
    for (const unsigned char byte : word) {
      const Id place = links.size();
      if (byte_ids[byte] != NONE) links.push_back({byte_ids[byte], place - 1, place + 1});
    }
    const auto merge_at = [&](Id place) {
      const bool has_pair = place < links.size() && links[place].after < links.size();
      return has_pair ? merges.find(key_of(links[place].id, links[links[place].after].id)) : merges.end();
    };
    std::priority_queue<std::pair<Id, Id>, std::vector<std::pair<Id, Id>>, std::greater<>> queue;
    const auto offer = [&](Id place) {
      if (const auto merge = merge_at(place); merge != merges.end()) queue.emplace(merge->second.rank, place);
    };
    for (Id place = 0; place < links.size(); ++place) offer(place);
    while (!queue.empty()) {
      const auto [rank, place] = queue.top();
      queue.pop();
      const auto merge = merge_at(place);
      if (merge == merges.end() || merge->second.rank != rank) continue;
      Link &link = links[place];
      link = {merge->second.result, link.before, std::exchange(links[link.after].after, NONE)};
      if (link.after < links.size()) links[link.after].before = place;
      offer(link.before);
      offer(place);
    }
    for (Id place = 0; place < links.size(); place = links[place].after) ids.push_back(links[place].id);
  }

  struct Merge {
    Id rank, result;
  };

  std::vector<Pattern> patterns;
  Ids opening;
  std::array<Id, 256> byte_ids = {};
  std::unordered_map<std::uint64_t, Merge> merges;
  std::unordered_map<std::string, Id> whole_words;
  // Tokens that are not `normalized`, as special ones usually are not, are cut out first, and the others from the rest.
  std::vector<TokenFinder> added;
  std::unordered_map<Id, std::string> texts;
};

Tokenizer::Tokenizer(const std::string &path)
    : rules_(read_json(path, [](const Json &file) { return std::make_shared<Rules>(file); })) {}

Ids Tokenizer::encode(std::string_view text) const {
  Ids ids = rules_->opening;
  rules_->encode(text, 0, ids);
  return ids;
}

std::string Tokenizer::decode(Id id) const { return rules_->texts.contains(id) ? rules_->texts.at(id) : ""; }
