// What a cell holds: a number as spreadsheets write them, a missing value, or words.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace primitiv::data {

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view SPACES[] = {" ", "\t", "\u00a0"};
  for (std::size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : SPACES) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

inline bool is_missing(std::string_view cell) {
  constexpr std::string_view WORDS[] = {"",     "?",   "NA",  "<NA>", "N/A",  "n/a",
                                        "#N/A", "NaN", "nan", "None", "NULL", "null"};
  return std::ranges::find(WORDS, trimmed(cell)) != std::end(WORDS);
}

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
/// Each byte of a character beyond ASCII counts as one.
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c & 0x80) != 0; }

/// The number that a cell is with that decimal mark, if any. The other mark, an apostrophe or a space may stand between
/// groups of three digits, unless there is an exponent.
inline std::optional<double> parse_numeral(std::string_view cell, char decimal) {
  cell = trimmed(cell);
  const auto skip = [&](std::string_view prefix) {
    const bool is_there = cell.starts_with(prefix);
    if (is_there) cell.remove_prefix(prefix.size());
    return is_there;
  };
  std::string plain;
  const auto copy_digits = [&] {
    const std::size_t count = std::min(cell.find_first_not_of("0123456789"), cell.size());
    plain += cell.substr(0, count);
    cell.remove_prefix(count);
    return count;
  };
  const bool is_negative = !skip("+") && (skip("-") || skip("\u2212"));
  const std::size_t leading = copy_digits();
  if (leading >= 1 && leading <= 3 && plain[0] != '0' && !cell.empty() && cell.find_first_of("eE") == cell.npos) {
    for (const char *mark : {decimal == '.' ? "," : ".", "'", "\u2019", " ", "\u00a0", "\u202f"}) {
      if (!cell.starts_with(mark)) continue;
      while (skip(mark)) {
        if (copy_digits() != 3) return std::nullopt;
      }
      break;
    }
  }
  if (skip({&decimal, 1})) {
    plain += '.';
    copy_digits();
  }
  if (!cell.empty() && (plain.empty() || (cell[0] != 'e' && cell[0] != 'E'))) return std::nullopt;
  plain += cell;
  double number = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (error != std::errc() || end != plain.data() + plain.size()) return std::nullopt;
  return is_negative ? -number : number;
}

inline bool is_numeral(std::string_view cell) { return parse_numeral(cell, '.') || parse_numeral(cell, ','); }

/// Whether it is neither a number, a date or the like, nor missing.
inline bool has_words(std::string_view cell) {
  return std::ranges::any_of(cell, is_letter) && !is_missing(cell) && !is_numeral(cell);
}

}  // namespace primitiv::data
