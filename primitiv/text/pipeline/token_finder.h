// Finds many strings in a text at once, in time that is linear in the text and in the strings.
#pragma once

#include <map>

#include "primitiv/text/pipeline/pair_table.h"
#include "primitiv/text/pipeline/vocabulary.h"

namespace primitiv::text {

/// An Aho-Corasick automaton of the reversed tokens. Run backwards, it gives the longest that starts at each byte.
class TokenFinder {
 public:
  struct Match {
    std::size_t start = 0;
    std::uint32_t size = 0;
    Id id = 0;
  };

  /// Takes each token's text and id.
  explicit TokenFinder(const std::map<std::string, Id> &tokens = {});

  /// From left to right and without overlap. Of tokens that start at the same byte, the longest counts.
  std::vector<Match> find(std::string_view text) const;

 private:
  static constexpr std::uint32_t ROOT = 0;

  struct State {
    std::uint32_t fallback = ROOT;
    Match longest = {};
  };

  std::uint32_t advance(std::uint32_t state, unsigned char byte) const;

  PairTable children_;  ///< By state and byte.
  std::vector<State> states_ = std::vector<State>(1);
};

}  // namespace primitiv::text
