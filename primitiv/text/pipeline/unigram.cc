// Unigram gives each token a log-probability, and finds the likeliest way to spell a word with Viterbi's algorithm.
#include <algorithm>

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/model.h"
#include "primitiv/text/pipeline/trie.h"

namespace primitiv::text {

namespace {

/// How much less likely than the rarest token SentencePiece takes an unknown character to be.
constexpr double UNKNOWN_PENALTY = 10;

class Unigram {
 public:
  Unigram(const Value &settings, const Vocabulary &vocabulary)
      : vocabulary_(vocabulary), falls_back_to_bytes_(settings.get("byte_fallback", false).boolean()) {
    const Value entries = settings["vocab"];
    for (const Value &entry : entries.list()) {
      tokens_.add(entry.list()[0].string(), scores_.size());
      scores_.push_back(entry.list()[1].number());
    }
    PRIMITIV_REQUIRE(!scores_.empty(), "the vocab is empty");
    unknown_score_ = std::ranges::min(scores_) - UNKNOWN_PENALTY;
    if (!settings["unk_id"].is_absent()) unknown_ = read_id(settings["unk_id"]);
    PRIMITIV_REQUIRE(unknown_ == NO_ID || unknown_ < scores_.size(), "the vocab lacks the unk_id {}", unknown_);
  }

  void operator()(std::string_view word, Ids &ids) const {
    const std::vector<Path> best = best_paths(word);
    const std::size_t first = ids.size();
    for (std::size_t end = word.size(); end > 0;) {
      std::size_t start = best[end].last_start;
      if (best[end].last_id != unknown_) {
        ids.push_back(best[end].last_id);
      } else {
        while (start > 0 && best[start].last_id == unknown_) start = best[start].last_start;
        const Ids spelling = spell_unknown(word.substr(start, end - start));
        ids.insert(ids.end(), spelling.rbegin(), spelling.rend());
      }
      end = start;
    }
    std::reverse(ids.begin() + static_cast<std::ptrdiff_t>(first), ids.end());
  }

 private:
  struct Path {
    double score = 0;
    std::size_t last_start = 0;
    Id last_id = NO_ID;
  };

  /// For each place in the word, the best sequence of tokens that ends there. Of equal ones, the first found stays.
  std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> best(word.size() + 1);
    for (std::size_t start = 0; start < word.size(); start += character_size(word[start])) {
      const auto offer = [&](std::size_t size, Id id, double score) {
        Path &path = best[start + size];
        score += best[start].score;
        if (path.last_id == NO_ID || score > path.score) path = {score, start, id};
      };
      bool is_known = false;
      tokens_.for_each_prefix(word.substr(start), [&](std::size_t size, Id id) {
        offer(size, id, scores_[id]);
        is_known = is_known || size == character_size(word[start]);
      });
      if (is_known) continue;
      PRIMITIV_REQUIRE(unknown_ != NO_ID, "the tokenizer has no token for \"{}\", and no unk_id",
                       word.substr(start, character_size(word[start])));
      offer(character_size(word[start]), unknown_, unknown_score_);
    }
    return best;
  }

  /// A whole run of unknown characters is one token, unless it can be spelt in bytes.
  Ids spell_unknown(std::string_view text) const {
    if (const Id id = vocabulary_.find(text); id != NO_ID) return {id};
    Ids bytes;
    return falls_back_to_bytes_ && vocabulary_.append_byte_tokens(text, bytes) ? bytes : Ids{unknown_};
  }

  const Vocabulary &vocabulary_;
  bool falls_back_to_bytes_;
  Trie tokens_;
  std::vector<double> scores_;  ///< By id.
  Id unknown_ = NO_ID;
  double unknown_score_;
};

}  // namespace

WordModel read_unigram(const Value &settings, const Vocabulary &vocabulary) { return Unigram(settings, vocabulary); }

}  // namespace primitiv::text
