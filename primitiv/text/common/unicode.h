// Reading and writing UTF-8, and the properties of characters. All but the checks expect valid UTF-8.
#pragma once

#include <utf8proc.h>

#include <string>
#include <string_view>

namespace primitiv::text {

inline constexpr std::string_view REPLACEMENT_CHARACTER = "\xef\xbf\xbd";

/// The number of bytes at the start that are valid UTF-8.
std::size_t valid_utf8_length(std::string_view bytes);
inline bool is_utf8(std::string_view bytes) { return valid_utf8_length(bytes) == bytes.size(); }
/// Throws, naming `what` and the place, unless the bytes are UTF-8.
void require_utf8(std::string_view bytes, std::string_view what);
/// With U+FFFD for each maximal subpart of a sequence that is not valid, as Unicode recommends.
std::string repair_utf8(std::string_view bytes);

inline bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }
/// The number of bytes of the character that begins with this one.
inline std::size_t character_size(char first) {
  const auto byte = static_cast<unsigned char>(first);
  return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

/// The character that begins at `place`, which moves past it.
inline char32_t next_character(std::string_view text, std::size_t &place) {
  const std::size_t size = character_size(text[place]);
  char32_t character = static_cast<unsigned char>(text[place]) & (size == 1 ? 0x7f : 0x7f >> size);
  for (std::size_t i = 1; i < size; ++i) character = character << 6 | (text[place + i] & 0x3f);
  place += size;
  return character;
}

/// The character that ends at `place`, which moves to its start.
inline char32_t previous_character(std::string_view text, std::size_t &place) {
  while (is_continuation(text[--place])) continue;
  std::size_t start = place;
  return next_character(text, start);
}

inline void append_character(std::string &text, char32_t character) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  utf8proc_uint8_t bytes[4];
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes);
  text.append(reinterpret_cast<const char *>(bytes), size);
}

std::u32string characters_of(std::string_view text);
std::string utf8_of(std::u32string_view characters);

/// The text without the characters at its start, or at its end, for which `is_dropped` holds.
template <typename Predicate>
std::string_view strip_start(std::string_view text, const Predicate &is_dropped) {
  std::size_t start = 0;
  for (std::size_t next = 0; next < text.size() && is_dropped(next_character(text, next));) start = next;
  return text.substr(start);
}
template <typename Predicate>
std::string_view strip_end(std::string_view text, const Predicate &is_dropped) {
  std::size_t end = text.size();
  for (std::size_t next = end; next > 0 && is_dropped(previous_character(text, next));) end = next;
  return text.substr(0, end);
}

inline utf8proc_category_t category_of(char32_t character) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(character));
}
/// Whether the general category lies between these two, in utf8proc's order, which keeps each major class together.
inline bool has_category(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = category_of(character);
  return category >= first && category <= last;
}

/// Unicode's property White_Space.
inline bool is_whitespace(char32_t character) {
  if (character < 0x80) return character == ' ' || (character >= '\t' && character <= '\r');
  return character == 0x85 || has_category(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

/// These map each character by itself, without regard to its neighbours or the language.
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

enum class NormalForm { NFC, NFD, NFKC, NFKD };
std::string normalize(std::string_view text, NormalForm form);

}  // namespace primitiv::text
