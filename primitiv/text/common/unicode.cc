#include "primitiv/text/common/unicode.h"

#include <algorithm>
#include <array>
#include <vector>

#include "primitiv/base/require.h"

namespace primitiv::text {

namespace {

struct Sequence {
  std::size_t size;
  bool is_valid;
};

/// The first character, or the longest start of one. The ranges are those of table 3-7 of the Unicode standard.
Sequence first_sequence(std::string_view bytes) {
  const auto first = static_cast<unsigned char>(bytes[0]);
  if (first < 0xc2 || first > 0xf4) return {1, first < 0x80};
  unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  const std::size_t size = character_size(bytes[0]);
  for (std::size_t i = 1; i < size; ++i, low = 0x80, high = 0xbf) {
    const unsigned byte = i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : 0;
    if (byte < low || byte > high) return {i, false};
  }
  return {size, true};
}

int combining_class(utf8proc_int32_t character) {
  return character < 0x300 ? 0 : utf8proc_get_property(character)->combining_class;
}

/// Puts each run of marks in canonical order. utf8proc's own sort takes quadratic time on a long run.
void sort_marks(std::vector<utf8proc_int32_t> &characters) {
  const auto is_mark = [](utf8proc_int32_t character) { return combining_class(character) != 0; };
  for (auto end = characters.begin(); end != characters.end();) {
    const auto start = std::find_if(end, characters.end(), is_mark);
    end = std::find_if_not(start, characters.end(), is_mark);
    if (end - start > 1)
      std::stable_sort(start, end, [](auto a, auto b) { return combining_class(a) < combining_class(b); });
  }
}

}  // namespace

std::size_t valid_utf8_length(std::string_view bytes) {
  std::size_t length = 0;
  while (length < bytes.size()) {
    const Sequence sequence = first_sequence(bytes.substr(length));
    if (!sequence.is_valid) break;
    length += sequence.size;
  }
  return length;
}

void require_utf8(std::string_view bytes, std::string_view what) {
  const std::size_t length = valid_utf8_length(bytes);
  PRIMITIV_REQUIRE(length == bytes.size(), "{} must be UTF-8, but has the byte 0x{:02x} at offset {}", what,
                   static_cast<unsigned char>(bytes[length]), length);
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const std::size_t length = valid_utf8_length(bytes);
    text += bytes.substr(0, length);
    if (length == bytes.size()) return text;
    text += REPLACEMENT_CHARACTER;
    bytes.remove_prefix(length + first_sequence(bytes.substr(length)).size);
  }
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  for (std::size_t place = 0; place < text.size();) characters += next_character(text, place);
  return characters;
}

std::string utf8_of(std::u32string_view characters) {
  std::string text;
  for (const char32_t character : characters) append_character(text, character);
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lower;
  for (std::size_t place = 0; place < text.size();) {
    const char32_t character = next_character(text, place);
    append_character(lower, utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
    if (character == U'İ') append_character(lower, 0x307);  // The only one that becomes two: it keeps its dot.
  }
  return lower;
}

std::string to_upper(std::string_view text) {
  std::string upper;
  for (const char32_t character : characters_of(text)) {
    if (character == U'ß') {
      upper += "SS";
    } else {
      append_character(upper, utf8proc_toupper(static_cast<utf8proc_int32_t>(character)));
    }
  }
  return upper;
}

std::string normalize(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; })) return std::string(text);
  const bool is_compatible = form == NormalForm::NFKC || form == NormalForm::NFKD;
  const auto decomposing = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  std::vector<utf8proc_int32_t> characters;
  std::array<utf8proc_int32_t, 32> parts{};  // Unicode promises at most 18.
  for (std::size_t place = 0; place < text.size();) {
    const auto character = static_cast<utf8proc_int32_t>(next_character(text, place));
    const auto count = utf8proc_decompose_char(character, parts.data(), parts.size(), decomposing, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  sort_marks(characters);
  if (form == NormalForm::NFC || form == NormalForm::NFKC) {
    const auto composing = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), composing));
  }
  std::string normal;
  for (const utf8proc_int32_t character : characters) append_character(normal, character);
  return normal;
}

}  // namespace primitiv::text
