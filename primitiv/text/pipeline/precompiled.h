// SentencePiece's normalisation rules, in the compiled form that its models store.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace primitiv::text {

class PrecompiledRules {
 public:
  /// Takes `precompiled_charsmap`. Once decoded, that is the size of a trie in four bytes, the trie, and then the
  /// replacements, each with a zero byte after it.
  explicit PrecompiledRules(std::string_view base64);

  /// Throws before the result grows past `max_size` bytes.
  std::string apply(std::string_view text, std::size_t max_size) const;

 private:
  std::optional<std::string_view> replacement_of(std::string_view text) const;

  std::vector<std::uint32_t> trie_;  ///< A double array, in the layout of darts-clone.
  std::string replacements_;
};

}  // namespace primitiv::text
