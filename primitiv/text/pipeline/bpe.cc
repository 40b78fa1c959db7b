// Byte-pair encoding starts with a token for each character, and merges neighbours in the order of the file's list.
#include <algorithm>
#include <queue>

#include "primitiv/base/require.h"
#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/model.h"
#include "primitiv/text/pipeline/pair_table.h"

namespace primitiv::text {

namespace {

/// A merge is written as "left right" or, in newer files, as a list of the two.
std::pair<std::string_view, std::string_view> read_merge(const Value &merge) {
  if (merge.is(Value::Kind::LIST)) {
    PRIMITIV_REQUIRE(merge.list().size() == 2, "a merge must have two tokens, got {}", merge.list().size());
    return {merge.list()[0].string(), merge.list()[1].string()};
  }
  const std::string_view text = merge.string();
  PRIMITIV_REQUIRE(std::ranges::count(text, ' ') == 1, "a merge must have two tokens, got \"{}\"", text);
  return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
}

class Bpe {
 public:
  Bpe(const Value &settings, const Vocabulary &vocabulary)
      : vocabulary_(vocabulary),
        prefix_(settings.get("continuing_subword_prefix", "").string()),
        suffix_(settings.get("end_of_word_suffix", "").string()),
        unknown_(settings["unk_token"]),
        fuses_unknown_(settings.get("fuse_unk", false).boolean()),
        falls_back_to_bytes_(settings.get("byte_fallback", false).boolean()),
        prefers_whole_words_(settings.get("ignore_merges", false).boolean()) {
    PRIMITIV_REQUIRE(settings.get("dropout", 0.0).number() == 0, "dropout is not supported");
    const Value merges = settings["merges"];
    for (const Value &merge : merges.list()) {
      const auto [left, right] = read_merge(merge);
      ranks_.set(vocabulary.at(left), vocabulary.at(right), results_.size());
      results_.push_back(vocabulary.at(std::string(left).append(right.substr(std::min(prefix_.size(), right.size())))));
    }
  }

  void operator()(std::string_view word, Ids &ids) const {
    if (const Id whole = prefers_whole_words_ ? vocabulary_.find(word) : NO_ID; whole != NO_ID)
      return ids.push_back(whole);
    const std::size_t first = ids.size();
    append_characters(word, ids);
    if (ids.size() - first > 1) merge(ids, first);
  }

 private:
  void append_characters(std::string_view word, Ids &ids) const {
    // As in tokenizers, an unknown token is held back until a known character follows, even past fallback bytes.
    bool has_unknown = false;
    const auto append_unknown = [&] {
      if (std::exchange(has_unknown, false)) ids.push_back(vocabulary_.at(unknown_.string()));
    };
    std::string affixed;
    for (std::size_t start = 0, end = 0; start < word.size(); start = end) {
      end += character_size(word[start]);
      std::string_view token = word.substr(start, end - start);
      if (!prefix_.empty() || !suffix_.empty())
        token = affixed.assign(start > 0 ? prefix_ : "").append(token).append(end == word.size() ? suffix_ : "");
      if (const Id id = vocabulary_.find(token); id != NO_ID) {
        append_unknown();
        ids.push_back(id);
      } else if (!(falls_back_to_bytes_ && vocabulary_.append_byte_tokens(token, ids)) && !unknown_.is_absent()) {
        if (!fuses_unknown_) append_unknown();
        has_unknown = true;
      }
    }
    append_unknown();
  }

  /// Merges the ids from `first` on. They become a linked list with a queue of possible merges, so that a long word
  /// takes n log n steps.
  void merge(Ids &ids, std::size_t first) const {
    struct Link {
      Id id;
      std::uint32_t before, after;
      std::uint32_t rank;  ///< Of merging it with the next.
    };
    const std::uint32_t size = ids.size() - first;
    std::vector<Link> links(size);
    for (std::uint32_t i = 0; i < size; ++i) links[i] = {ids[first + i], i - 1, i + 1, PairTable::MISSING};

    // An entry is a rank and then a place. One whose rank is no longer that of its link is skipped.
    std::vector<std::uint64_t> entries;
    entries.reserve(2 * std::size_t{size});
    std::priority_queue queue(std::greater<>(), std::move(entries));
    const auto offer = [&](std::uint32_t place) {
      Link &link = links[place];
      link.rank = link.after < size ? ranks_.find(link.id, links[link.after].id) : PairTable::MISSING;
      if (link.rank != PairTable::MISSING) queue.push(std::uint64_t{link.rank} << 32 | place);
    };
    for (std::uint32_t place = 0; place < size; ++place) offer(place);
    while (!queue.empty()) {
      const std::uint32_t rank = queue.top() >> 32, place = static_cast<std::uint32_t>(queue.top());
      queue.pop();
      Link &link = links[place];
      if (link.rank != rank) continue;
      Link &absorbed = links[link.after];
      absorbed.rank = PairTable::MISSING;
      link.id = results_[rank];
      link.after = absorbed.after;
      if (link.after < size) links[link.after].before = place;
      if (link.before < size) offer(link.before);
      offer(place);
    }

    ids.resize(first);
    for (std::uint32_t place = 0; place < size; place = links[place].after) ids.push_back(links[place].id);
  }

  const Vocabulary &vocabulary_;
  std::string prefix_, suffix_;
  Value unknown_;
  bool fuses_unknown_, falls_back_to_bytes_, prefers_whole_words_;
  PairTable ranks_;  ///< By the ids that merge.
  Ids results_;      ///< By rank.
};

}  // namespace

WordModel read_bpe(const Value &settings, const Vocabulary &vocabulary) { return Bpe(settings, vocabulary); }

}  // namespace primitiv::text
