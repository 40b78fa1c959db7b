// Text is cut at the added tokens, then into words by patterns. A word starts as a token for each byte, and neighbours
// merge in the order of the file's list.
#include "tokenizer.h"

#include <algorithm>
#include <array>
#include <queue>
#include <unordered_map>

#include "../model_folder.h"
#include "pattern.h"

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
    read_model(model);
    read_added_tokens(setting(file, "added_tokens", Json::array()));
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
        patterns.emplace_back(step.at("pattern").at("Regex").get<std::string>());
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
    require_setting(model, "byte_fallback", false);
    const auto ids = model.at("vocab").get<std::unordered_map<std::string, Id>>();
    const auto id_of = [&](const std::string &token) {
      if (!ids.contains(token)) throw std::runtime_error("the tokenizer's vocab lacks " + Json(token).dump());
      return ids.at(token);
    };
    const Id unknown = setting(model, "unk_token", Json()).is_null() ? NONE : id_of(model.at("unk_token"));
    const auto spellings = spellings_of_bytes();
    std::unordered_map<std::string, char> bytes;
    for (unsigned byte = 0; byte < 256; ++byte) {
      bytes[spellings[byte]] = static_cast<char>(byte);
      byte_ids[byte] = ids.contains(spellings[byte]) ? ids.at(spellings[byte]) : unknown;
    }
    const bool prefers_whole_words = setting(model, "ignore_merges", false);
    for (const auto &[token, id] : ids) {
      std::string &text = texts[id];
      for (std::size_t i = 0; i < token.size();) {
        const std::string unit = token.substr(i, (token[i] & 0x80) != 0 ? 2 : 1);
        text += bytes.contains(unit) ? std::string(1, bytes.at(unit)) : unit;
        i += unit.size();
      }
      if (prefers_whole_words) whole_words[text] = id;
    }
    Id rank = 0;
    for (const Json &merge : model.at("merges")) {
      const std::string first = merge.is_string() ? merge : merge.at(0), left = first.substr(0, first.find(' '));
      const std::string right = merge.is_string() ? first.substr(first.find(' ') + 1) : merge.at(1).get<std::string>();
      merges[key_of(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
    }
  }

  void read_added_tokens(const Json &tokens) {
    for (const Json &token : tokens) {
      for (const char *key : {"single_word", "lstrip", "rstrip"}) require_setting(token, key, false);
      const std::string text = texts[token.at("id")] = token.at("content");
      if (!text.empty()) added[static_cast<unsigned char>(text[0])].emplace_back(text, token.at("id"));
    }
    // Of tokens that begin alike, the longest is tried first.
    for (auto &alike : added) std::sort(alike.rbegin(), alike.rend());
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
  std::array<std::vector<std::pair<std::string, Id>>, 256> added;  // By their first byte.
  std::unordered_map<Id, std::string> texts;
};

Tokenizer::Tokenizer(const std::string &path)
    : rules_(read_json(path, [](const Json &file) { return std::make_shared<Rules>(file); })) {}

Ids Tokenizer::encode(std::string_view text) const {
  Ids ids = rules_->opening;
  std::size_t done = 0;
  for (std::size_t i = 0; i < text.size(); i = std::max(i + 1, done)) {
    for (const auto &[token, id] : rules_->added[static_cast<unsigned char>(text[i])]) {
      if (!text.substr(i).starts_with(token)) continue;
      rules_->encode_words(text.substr(done, i - done), ids);
      ids.push_back(id);
      done = i + token.size();
      break;
    }
  }
  rules_->encode_words(text.substr(done), ids);
  return ids;
}

std::string Tokenizer::decode(Id id) const { return rules_->texts.contains(id) ? rules_->texts.at(id) : ""; }
