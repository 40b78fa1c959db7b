// Finding all tokens with which a text begins.
#pragma once

#include "primitiv/base/require.h"
#include "primitiv/text/pipeline/pair_table.h"
#include "primitiv/text/pipeline/vocabulary.h"

namespace primitiv::text {

class Trie {
 public:
  /// It bounds the work for each byte of a text.
  static constexpr std::size_t MAX_TOKEN_SIZE = 1024;

  void add(std::string_view token, Id id) {
    PRIMITIV_REQUIRE(token.size() <= MAX_TOKEN_SIZE, "a token may have at most {} bytes, got {}", MAX_TOKEN_SIZE,
                     token.size());
    std::uint32_t node = 0;
    for (const unsigned char byte : token) {
      std::uint32_t child = children_.find(node, byte);
      if (child == PairTable::MISSING) {
        child = ids_.size();
        children_.set(node, byte, child);
        ids_.push_back(NO_ID);
      }
      node = child;
    }
    ids_[node] = id;
  }

  /// Calls `visit(size, id)` for each token, from the shortest to the longest.
  template <typename Visit>
  void for_each_prefix(std::string_view text, const Visit &visit) const {
    std::uint32_t node = 0;
    for (std::size_t size = 1; size <= text.size(); ++size) {
      node = children_.find(node, static_cast<unsigned char>(text[size - 1]));
      if (node == PairTable::MISSING) return;
      if (ids_[node] != NO_ID) visit(size, ids_[node]);
    }
  }

 private:
  PairTable children_;  ///< By node and byte.
  Ids ids_ = {NO_ID};   ///< By node. The first is the root.
};

}  // namespace primitiv::text
