#include "primitiv/data/csv_layout.h"

#include <map>
#include <span>
#include <tuple>

#include "primitiv/base/require.h"
#include "primitiv/data/csv_cells.h"

namespace primitiv::data {
namespace {

using Row = CsvRows::Row;

constexpr std::size_t SAMPLED_ROWS = 200, ROWS_TRIED_AS_HEADER = 10;

struct Mode {
  std::uint32_t value = 0, count = 0;
};

/// The commonest value of a member among the first rows, and of several the largest. Titles have one cell as a rule,
/// so 1 counts only if there is nothing else.
Mode mode_of(const CsvRows &rows, std::uint32_t Row::*member) {
  std::map<std::uint32_t, std::uint32_t> counts;
  for (const Row &row : std::span(rows.filled).first(std::min(rows.filled.size(), SAMPLED_ROWS))) ++counts[row.*member];
  if (counts.size() > 1) counts.erase(1);
  Mode mode;
  for (const auto &[value, count] : counts) {
    if (count >= mode.count) mode = {value, count};
  }
  return mode;
}

double share_of_numbers(const CsvRows &rows) {
  double numbers = 0, cells = 0;
  for (const Row &row : rows.filled) {
    for (std::size_t column = 0; column < row.filled; ++column) numbers += is_numeral(rows.cell(row, column)) ? 1 : 0;
    cells += row.filled;
  }
  return numbers / cells;
}

/// The index of the first row that is as full as most are.
std::size_t first_full_row(const CsvRows &rows) {
  const std::uint32_t usual = mode_of(rows, &Row::filled).value;
  return std::ranges::find_if(rows.filled, [&](const Row &row) { return row.filled >= usual; }) - rows.filled.begin();
}

template <typename Predicate>
std::size_t count_cells(const CsvRows &rows, const Row &row, const Predicate &predicate) {
  std::size_t count = 0;
  for (std::size_t column = 0; column < row.filled; ++column) count += predicate(rows.cell(row, column)) ? 1 : 0;
  return count;
}

bool has_only_numbers(const CsvRows &rows, const Row &row) {
  return count_cells(rows, row, [](std::string_view cell) { return !cell.empty() && !is_numeral(cell); }) == 0;
}

/// Whether the separator only happens to stand in the cells of one column: in few of them, or as a decimal comma, so
/// that the column looks like a title above two columns without names.
bool is_accidental(const CsvRows &rows, char separator, const Mode &width) {
  const std::size_t header = first_full_row(rows);
  if (header == 0) return false;
  if (width.count == 1 || 2 * std::size_t{width.count} <= rows.filled.size() - header) return true;
  const Row &row = rows.filled[header];
  return separator == ',' && width.value == 2 && rows.filled[0].cells == 1 &&
         parse_numeral(std::string(rows.cell(row, 0)).append(",").append(rows.cell(row, 1)), ',');
}

/// What the cells of a column tend to share: "0" for any number, "0-0-0" for a date, "img_0.png" for a file.
std::string pattern_of(std::string_view cell) {
  if (is_numeral(cell)) return "0";
  std::string pattern;
  for (const char c : trimmed(cell)) {
    if (!is_digit(c) || !pattern.ends_with('0')) pattern += is_digit(c) ? '0' : c;
  }
  return pattern;
}

enum class CellKind { UNKNOWN, NAME, DATA };

/// A cell is like data if its pattern recurs below it, and like a name if it is a word above mostly numbers or dates.
CellKind kind_of_cell(const CsvRows &rows, std::size_t index, std::size_t column) {
  const std::string_view top = rows.cell(rows.filled[index], column);
  if (is_missing(top)) return CellKind::UNKNOWN;
  const std::string pattern = pattern_of(top);
  std::size_t words = 0, values = 0;
  for (std::size_t i = index + 1; i < std::min(rows.filled.size(), index + SAMPLED_ROWS); ++i) {
    const std::string_view cell = rows.cell(rows.filled[i], column);
    if (is_missing(cell)) continue;
    if (pattern_of(cell) == pattern) return CellKind::DATA;
    ++(has_words(cell) ? words : values);
  }
  return has_words(top) && values > words ? CellKind::NAME : CellKind::UNKNOWN;
}

/// Numbers name columns where they are years in order, or any in order beside a cell that is clearly a name.
bool are_names(std::vector<double> numbers, bool is_beside_a_name) {
  if (numbers.size() < 2) return false;
  if (numbers.front() > numbers.back()) std::ranges::reverse(numbers);
  for (std::size_t i = 1; i < numbers.size(); ++i) {
    const double step = numbers[i] - numbers[i - 1];
    if (step <= 0 || (!is_beside_a_name && (step > 10 || step != static_cast<int>(step)))) return false;
  }
  return is_beside_a_name || (numbers.front() >= 1800 && numbers.back() <= 2200);
}

CellKind looks_of_row(const CsvRows &rows, std::size_t index) {
  const Row &row = rows.filled[index];
  if (has_only_numbers(rows, row)) return CellKind::DATA;
  std::size_t names = 0, data = 0;
  std::vector<double> numbers;
  for (std::size_t column = 0; column < row.filled; ++column) {
    const CellKind looks = kind_of_cell(rows, index, column);
    names += looks == CellKind::NAME ? 1 : 0;
    data += looks == CellKind::DATA ? 1 : 0;
    const std::optional<double> number = parse_numeral(rows.cell(row, column), '.');
    if (number && looks == CellKind::DATA) numbers.push_back(*number);
  }
  if (are_names(numbers, names > 0)) {
    names += numbers.size();
    data -= numbers.size();
  }
  return data > names ? CellKind::DATA : names > 0 ? CellKind::NAME : CellKind::UNKNOWN;
}

}  // namespace

char find_separator(std::string_view text, CsvOptions options) {
  char best = 0, rival = 0, absent = 0;
  std::tuple<std::uint32_t, std::ptrdiff_t, double> best_score = {0, 0, 0};
  for (const char separator : {',', ';', '\t', '|'}) {
    options.separator = separator;
    const CsvRows rows(text, options, SAMPLED_ROWS);
    const Mode width = mode_of(rows, &Row::cells);
    if (width.value < 2 && absent == 0) absent = separator;
    if (width.value < 2 || is_accidental(rows, separator, width)) continue;
    const std::tuple score = {width.count, -static_cast<std::ptrdiff_t>(rows.stray_quotes), share_of_numbers(rows)};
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
  const std::size_t full = first_full_row(rows), width = mode_of(rows, &Row::filled).value;
  std::size_t header = full;
  CellKind looks = looks_of_row(rows, header);
  // A header whose last names are blank is less full than the rows below it, as is a title that a spreadsheet has
  // padded.
  for (std::size_t i = full; i-- > 0 && full - i <= ROWS_TRIED_AS_HEADER && looks != CellKind::NAME;) {
    const Row &row = rows.filled[i];
    if (row.cells < width) break;
    const std::size_t names = count_cells(rows, row, [](std::string_view cell) { return !cell.empty(); });
    const bool is_header =
        looks == CellKind::DATA ? names > 1 || width == 2 : names > 1 && row.line + 1 == rows.filled[header].line;
    if (!is_header) continue;
    header = i;
    looks = looks_of_row(rows, header);
  }
  const Row &row = rows.filled[header];
  PRIMITIV_REQUIRE(
      looks != CellKind::DATA,
      "it seems to have no header: line {}, the first with {} cells, {}; set the option has_header to false "
      "if it is data, or header_line to the line with the names",
      row.line, row.filled, has_only_numbers(rows, row) ? "has only numbers" : "is like the rows below it");
  return header;
}

Row usual_row(const CsvRows &rows) {
  const std::uint32_t cells = mode_of(rows, &Row::cells).value;
  const std::uint32_t line = std::ranges::find(rows.filled, cells, &Row::cells)->line;
  return {line, 0, cells, std::min(cells, mode_of(rows, &Row::filled).value)};
}

std::uint32_t line_below_titles(const CsvRows &rows) {
  if (usual_row(rows).filled < 2) return 1;
  std::uint32_t line = 1;
  for (std::size_t i = 0; i + 1 < rows.filled.size(); ++i) {
    const Row &row = rows.filled[i], &next = rows.filled[i + 1];
    if (row.filled > 1 || !has_words(rows.cell(row, 0))) break;
    // A title that is padded with separators differs from a sample with missing values only by the gap below it.
    if (row.cells == 1 || next.line > row.line + 1) line = next.line;
  }
  return line;
}

}  // namespace primitiv::data
