// A text file as the ids of its characters.
#pragma once

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/checksum.h"
#include "common/files.h"

// Training takes over 10 bytes of memory for each byte of the text. enwik8 has 95 MiB.
constexpr std::size_t MOST_TEXT_MEBIBYTES = 256;

using Ids = std::vector<unsigned>;

struct Text {
  // As UTF-8.
  std::string spell(const Ids &ids) const {
    std::wstring characters;
    for (const unsigned id : ids) characters += alphabet[id];
    std::string bytes(MB_CUR_MAX * characters.size(), 0);
    bytes.resize(std::wcstombs(bytes.data(), characters.c_str(), bytes.size()));
    return bytes;
  }

  std::uint32_t checksum() const {
    Checksum sum;
    sum.add(alphabet.data(), alphabet.size() * sizeof(wchar_t));
    for (const Ids *part : {&training, &held_out}) sum.add(part->data(), part->size() * sizeof(unsigned));
    return sum.value();
  }

  std::wstring alphabet;  // An id is a position here.
  Ids training, held_out;
};

// Also sets the locale that `spell` needs.
inline std::wstring read_utf8(const std::string &path) {
  const std::string bytes = read_file(path, MOST_TEXT_MEBIBYTES);
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) throw std::runtime_error("the locale C.UTF-8 is missing");
  std::wstring characters(bytes.size(), 0);
  const std::size_t count = std::mbstowcs(characters.data(), bytes.c_str(), bytes.size());
  if (count > bytes.size()) throw std::runtime_error(path + " is not UTF-8 text; save it as UTF-8");
  if (bytes.find('\0') != std::string::npos) throw std::runtime_error(path + " has a NUL byte, so is not UTF-8 text");
  characters.resize(count);
  return characters;
}

// Holds out the last tenth. A byte-order mark and the kind of line ends make no difference.
inline Text read_text(const std::string &path, unsigned context) {
  std::wstring characters = read_utf8(path);
  std::size_t kept = 0;
  wchar_t before = 0;
  for (const wchar_t c : characters) {
    if (c != L'\uFEFF' && !(c == L'\n' && before == L'\r')) characters[kept++] = c == L'\r' ? L'\n' : c;
    before = c;
  }
  characters.resize(kept);
  const std::size_t needed = 10 * (std::size_t{context} + 1);
  if (characters.size() < needed) {
    throw std::runtime_error(path + " is too short: a context of " + std::to_string(context) + " needs " +
                             std::to_string(needed) + " characters, and it has " + std::to_string(characters.size()));
  }
  const std::set<wchar_t> distinct(characters.begin(), characters.end());
  Text text = {{distinct.begin(), distinct.end()}, {}, {}};
  text.training.reserve(characters.size() * 9 / 10);
  for (const wchar_t c : characters) {
    Ids &part = text.training.size() < characters.size() * 9 / 10 ? text.training : text.held_out;
    part.push_back(std::lower_bound(text.alphabet.begin(), text.alphabet.end(), c) - text.alphabet.begin());
  }
  return text;
}
