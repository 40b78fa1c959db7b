// Numbers as spreadsheets write them.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace primitiv::data {

/// The number that a cell is with that decimal mark, if any. The other mark, an apostrophe or a space may stand between
/// groups of three digits.
inline std::optional<double> parse_numeral(std::string_view cell, char decimal) {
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
  if (leading >= 1 && leading <= 3 && plain[0] != '0') {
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

}  // namespace primitiv::data
