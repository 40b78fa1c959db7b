#include "primitiv/text/pipeline/token_finder.h"

namespace primitiv::text {

TokenFinder::TokenFinder(const std::map<std::string, Id> &tokens) {
  // All tokens advance together, a byte at a time, since a state falls back to a shorter one.
  struct Cursor {
    std::string_view text;
    Id id;
    std::uint32_t state;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(tokens.size());
  for (const auto &[text, id] : tokens) cursors.push_back({text, id, ROOT});
  for (std::uint32_t size = 1; !cursors.empty(); ++size) {
    std::erase_if(cursors, [size](const Cursor &cursor) { return cursor.text.size() < size; });
    for (Cursor &cursor : cursors) {
      const unsigned char byte = cursor.text[cursor.text.size() - size];
      if (children_.find(cursor.state, byte) == PairTable::MISSING) {
        const std::uint32_t fallback = cursor.state == ROOT ? ROOT : advance(states_[cursor.state].fallback, byte);
        children_.set(cursor.state, byte, states_.size());
        states_.push_back({fallback, states_[fallback].longest});
      }
      cursor.state = children_.find(cursor.state, byte);
      if (size == cursor.text.size()) states_[cursor.state].longest = {0, size, cursor.id};
    }
  }
}

std::uint32_t TokenFinder::advance(std::uint32_t state, unsigned char byte) const {
  for (;; state = states_[state].fallback) {
    if (const std::uint32_t child = children_.find(state, byte); child != PairTable::MISSING) return child;
    if (state == ROOT) return ROOT;
  }
}

std::vector<TokenFinder::Match> TokenFinder::find(std::string_view text) const {
  if (states_.size() == 1) return {};
  std::vector<Match> candidates, matches;
  std::uint32_t state = ROOT;
  for (std::size_t start = text.size(); start-- > 0;) {
    state = advance(state, text[start]);
    const Match &longest = states_[state].longest;
    if (longest.size > 0) candidates.push_back({start, longest.size, longest.id});
  }
  for (; !candidates.empty(); candidates.pop_back()) {
    if (matches.empty() || candidates.back().start >= matches.back().start + matches.back().size)
      matches.push_back(candidates.back());
  }
  return matches;
}

}  // namespace primitiv::text
