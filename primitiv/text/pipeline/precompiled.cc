// This follows `tokenizers`, which differs from SentencePiece itself: it looks up each short grapheme cluster, and
// replaces all of it by the rule of its shortest prefix that has one.
#include "primitiv/text/pipeline/precompiled.h"

#include "primitiv/base/require.h"
#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

constexpr std::size_t MAX_CLUSTER_SIZE = 5;

std::string decode_base64(std::string_view text) {
  constexpr std::string_view DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  while (text.ends_with('=')) text.remove_suffix(1);
  std::string bytes;
  std::uint32_t bits = 0, bit_count = 0;
  for (const char digit : text) {
    const std::size_t value = DIGITS.find(digit);
    PRIMITIV_REQUIRE(value != DIGITS.npos, "the rules are not in base64");
    bits = bits << 6 | value;
    bit_count += 6;
    if (bit_count < 8) continue;
    bit_count -= 8;
    bytes += static_cast<char>(bits >> bit_count);
  }
  return bytes;
}

std::uint32_t little_endian_at(std::string_view bytes, std::size_t place) {
  std::uint32_t word = 0;
  for (std::size_t i = 4; i-- > 0;) word = word << 8 | static_cast<unsigned char>(bytes[place + i]);
  return word;
}

bool has_leaf(std::uint32_t unit) { return (unit >> 8 & 1) != 0; }
std::uint32_t value_of(std::uint32_t unit) { return unit & 0x7fffffff; }
std::uint32_t label_of(std::uint32_t unit) { return unit & 0x800000ff; }
std::uint32_t offset_of(std::uint32_t unit) { return unit >> 10 << ((unit & 0x200) >> 6); }

std::string_view first_cluster(std::string_view text) {
  std::size_t end = 0;
  auto last = static_cast<utf8proc_int32_t>(next_character(text, end));
  utf8proc_int32_t state = 0;
  for (std::size_t next = end; next < text.size(); end = next) {
    const auto character = static_cast<utf8proc_int32_t>(next_character(text, next));
    if (utf8proc_grapheme_break_stateful(last, character, &state)) break;
    last = character;
  }
  return text.substr(0, end);
}

}  // namespace

PrecompiledRules::PrecompiledRules(std::string_view base64) {
  const std::string bytes = decode_base64(base64);
  if (bytes.empty()) return;
  PRIMITIV_REQUIRE(bytes.size() >= 4 && little_endian_at(bytes, 0) <= bytes.size() - 4, "the rules are cut short");
  trie_.resize(little_endian_at(bytes, 0) / 4);
  for (std::size_t i = 0; i < trie_.size(); ++i) trie_[i] = little_endian_at(bytes, 4 + 4 * i);
  replacements_ = bytes.substr(4 + 4 * trie_.size());
  require_utf8(replacements_, "the text of the rules");
}

std::optional<std::string_view> PrecompiledRules::replacement_of(std::string_view text) const {
  if (trie_.empty()) return std::nullopt;
  std::size_t node = offset_of(trie_[0]);
  for (const unsigned char byte : text) {
    node ^= byte;
    if (byte == 0 || node >= trie_.size() || label_of(trie_[node]) != byte) break;
    const std::uint32_t unit = trie_[node];
    node ^= offset_of(unit);
    if (!has_leaf(unit)) continue;
    const std::size_t start = node < trie_.size() ? value_of(trie_[node]) : replacements_.size();
    PRIMITIV_REQUIRE(start < replacements_.size() && !is_continuation(replacements_[start]),
                     "the tokenizer's precompiled rules are damaged");
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

std::string PrecompiledRules::apply(std::string_view text, std::size_t max_size) const {
  std::string result;
  while (!text.empty()) {
    const std::string_view cluster = first_cluster(text);
    const bool is_short = cluster.size() <= MAX_CLUSTER_SIZE && cluster.size() > character_size(cluster[0]);
    const std::optional<std::string_view> whole = is_short ? replacement_of(cluster) : std::nullopt;
    for (std::string_view rest = cluster; !rest.empty();) {
      const std::string_view part = whole ? cluster : rest.substr(0, character_size(rest[0]));
      result += whole ? *whole : replacement_of(part).value_or(part);
      PRIMITIV_REQUIRE(result.size() <= max_size, "the precompiled rules make the text grow past {} bytes", max_size);
      rest.remove_prefix(part.size());
    }
    text.remove_prefix(cluster.size());
  }
  return result;
}

}  // namespace primitiv::text
