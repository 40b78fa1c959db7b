#include "primitiv/base/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "primitiv/base/printable.h"

namespace primitiv::detail {

std::string to_text(Table rows, std::string_view sides) {
  // One long cell must not widen every row.
  constexpr std::size_t WIDEST = 80;
  std::vector<std::size_t> widths(sides.size());
  for (auto &row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto is_control = [](unsigned char c) { return c < ' '; };
      row[i] = printable(std::ranges::any_of(row[i], is_control) ? '"' + row[i] + '"' : row[i]);
      widths[i] = std::max(widths[i], std::min(row[i].size(), WIDEST));
    }
  }
  std::string text;
  for (const auto &row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += fmt::format(fmt::runtime(sides[i] == '<' ? "{:<{}}  " : "{:>{}}  "), row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace primitiv::detail
