// WordPiece takes the longest token that fits, again and again. If none fits, the whole word is unknown.
#include <algorithm>

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/pipeline/model.h"
#include "primitiv/text/pipeline/trie.h"

namespace primitiv::text {

namespace {

class WordPiece {
 public:
  WordPiece(const Value &settings, const Vocabulary &vocabulary)
      : unknown_(vocabulary.at(settings["unk_token"].string())),
        max_characters_(settings["max_input_chars_per_word"].integer()) {
    const std::string prefix = settings["continuing_subword_prefix"].string();
    for (const auto &[token, id] : vocabulary.ids()) {
      first_pieces_.add(token, id);
      if (token.starts_with(prefix)) later_pieces_.add(std::string_view(token).substr(prefix.size()), id);
    }
  }

  void operator()(std::string_view word, Ids &ids) const {
    const std::size_t start = ids.size();
    const bool is_too_long = std::ssize(word) - std::ranges::count_if(word, is_continuation) > max_characters_;
    if (!is_too_long && append_pieces(word, ids)) return;
    ids.resize(start);
    ids.push_back(unknown_);
  }

 private:
  bool append_pieces(std::string_view word, Ids &ids) const {
    for (const Trie *pieces = &first_pieces_; !word.empty(); pieces = &later_pieces_) {
      std::pair<std::size_t, Id> longest = {0, NO_ID};
      pieces->for_each_prefix(word, [&](std::size_t size, Id id) { longest = {size, id}; });
      if (longest.second == NO_ID) return false;
      ids.push_back(longest.second);
      word.remove_prefix(longest.first);
    }
    return true;
  }

  Id unknown_;
  std::int64_t max_characters_;
  Trie first_pieces_, later_pieces_;
};

}  // namespace

WordModel read_wordpiece(const Value &settings, const Vocabulary &vocabulary) {
  return WordPiece(settings, vocabulary);
}

}  // namespace primitiv::text
