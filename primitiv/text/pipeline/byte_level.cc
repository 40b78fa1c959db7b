#include "primitiv/text/pipeline/byte_level.h"

#include <array>

#include "primitiv/text/common/unicode.h"

namespace primitiv::text {

namespace {

constexpr int NO_BYTE = -1;

struct Alphabet {
  constexpr Alphabet() {
    bytes.fill(NO_BYTE);
    for (int byte = 0, spare = 256; byte < 256; ++byte) {
      const bool is_visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      characters[byte] = is_visible ? byte : spare++;
      bytes[characters[byte]] = byte;
    }
  }

  std::array<char32_t, 256> characters = {};
  std::array<int, 512> bytes = {};
};
constexpr Alphabet ALPHABET;

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) append_character(text, ALPHABET.characters[byte]);
  return text;
}

void append_spelt_bytes(std::string &bytes, std::string_view token) {
  const std::size_t start = bytes.size();
  for (std::size_t place = 0; place < token.size();) {
    const char32_t character = next_character(token, place);
    if (character >= ALPHABET.bytes.size() || ALPHABET.bytes[character] == NO_BYTE) {
      bytes.replace(start, std::string::npos, token);
      return;
    }
    bytes += static_cast<char>(ALPHABET.bytes[character]);
  }
}

}  // namespace primitiv::text
