#include "primitiv/data/csv_layout.h"

#include <map>
#include <span>

#include "primitiv/base/require.h"
#include "primitiv/data/numerals.h"

namespace primitiv::data {
namespace {

constexpr std::size_t SAMPLED_ROWS = 200;

struct Mode {
  std::uint32_t value = 0, count = 0;
};

/// The commonest value of a member among the first rows, and of several the largest. Titles have one cell as a rule,
/// so 1 counts only if there is nothing else.
Mode mode_of(const CsvRows &rows, std::uint32_t CsvRows::Row::*member) {
  std::map<std::uint32_t, std::uint32_t> counts;
  for (const CsvRows::Row &row : std::span(rows.all).first(std::min(rows.all.size(), SAMPLED_ROWS)))
    ++counts[row.*member];
  if (counts.size() > 1) counts.erase(1);
  Mode mode;
  for (const auto &[value, count] : counts) {
    if (count >= mode.count) mode = {value, count};
  }
  return mode;
}

double share_of_numbers(const CsvRows &rows) {
  double numbers = 0, cells = 0;
  for (const CsvRows::Row &row : rows.all) {
    for (std::size_t column = 0; column < row.filled; ++column) numbers += is_numeral(rows.cell(row, column)) ? 1 : 0;
    cells += row.filled;
  }
  return numbers / cells;
}

/// Whether the separator only happens to stand in the cells of one column: in few of them, or as a decimal comma, so
/// that the column looks like a title above two columns without names.
bool is_accidental(const CsvRows &rows, char separator, const Mode &width) {
  const std::size_t header = find_header(rows);
  if (header == 0) return false;
  return width.count == 1 || 2 * std::size_t{width.count} <= rows.all.size() - header ||
         (separator == ',' && width.value == 2 && has_only_numbers(rows, rows.all[header]));
}

}  // namespace

char find_separator(std::string_view text, std::size_t first_line) {
  char best = 0, rival = 0, absent = 0;
  std::pair<std::uint32_t, double> best_score = {0, 0};
  for (const char separator : {',', ';', '\t', '|'}) {
    const CsvRows rows(text, separator, first_line, SAMPLED_ROWS);
    const Mode width = mode_of(rows, &CsvRows::Row::cells);
    if (width.value < 2 && absent == 0) absent = separator;
    if (width.value < 2 || is_accidental(rows, separator, width)) continue;
    const std::pair score = {width.count, share_of_numbers(rows)};
    if (score == best_score) rival = separator;
    if (score <= best_score) continue;
    best = separator;
    best_score = score;
    rival = 0;
  }
  PRIMITIV_REQUIRE(rival == 0, "both {:?} and {:?} could separate its cells; set the option separator", best, rival);
  return best != 0 ? best : absent != 0 ? absent : ',';
}

std::size_t find_header(const CsvRows &rows) {
  const std::uint32_t usual = mode_of(rows, &CsvRows::Row::filled).value;
  return std::ranges::find_if(rows.all, [&](const CsvRows::Row &row) { return row.filled >= usual; }) -
         rows.all.begin();
}

bool has_only_numbers(const CsvRows &rows, const CsvRows::Row &row) {
  for (std::size_t column = 0; column < row.filled; ++column) {
    const std::string_view cell = rows.cell(row, column);
    if (!cell.empty() && !is_numeral(cell)) return false;
  }
  return true;
}

}  // namespace primitiv::data
