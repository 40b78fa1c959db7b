// A text file as the ids of its characters.
#pragma once

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

using Ids = std::vector<unsigned>;

struct Text {
  std::wstring spell(const Ids &ids) const {
    std::wstring characters;
    for (const unsigned id : ids) characters += alphabet[id];
    return characters;
  }

  std::wstring alphabet;  // An id is a position here.
  Ids training, held_out;
};

// Also makes the program print wide characters as UTF-8.
inline std::wstring read_utf8(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) throw std::runtime_error("cannot read the file " + path);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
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
  std::wstring characters;
  wchar_t before = 0;
  for (const wchar_t c : read_utf8(path)) {
    if (c != L'\uFEFF' && !(c == L'\n' && before == L'\r')) characters += c == L'\r' ? L'\n' : c;
    before = c;
  }
  const std::size_t needed = 10 * (std::size_t{context} + 1);
  if (characters.size() < needed) {
    throw std::runtime_error(path + " is too short: a context of " + std::to_string(context) + " needs " +
                             std::to_string(needed) + " characters, and it has " + std::to_string(characters.size()));
  }
  const std::set<wchar_t> distinct(characters.begin(), characters.end());
  Text text = {{distinct.begin(), distinct.end()}, {}, {}};
  for (const wchar_t c : characters) {
    Ids &part = text.training.size() < characters.size() * 9 / 10 ? text.training : text.held_out;
    part.push_back(std::lower_bound(text.alphabet.begin(), text.alphabet.end(), c) - text.alphabet.begin());
  }
  return text;
}
