#include "primitiv/data/csv_numbers.h"

#include <cfloat>
#include <cmath>
#include <utility>

#include "primitiv/base/require.h"
#include "primitiv/data/csv_cells.h"

namespace primitiv::data {
namespace {

using Row = CsvRows::Row;

constexpr std::size_t QUOTED_BYTES = 60;

/// Which decimal marks some cells can only be read with.
struct Marks {
  void note(std::string_view cell) {
    if (cell.find_first_of(".,") == cell.npos) return;
    const bool with_point = parse_numeral(cell, '.').has_value(), with_comma = parse_numeral(cell, ',').has_value();
    has_point |= with_point && !with_comma;
    has_comma |= with_comma && !with_point;
  }
  /// 0 unless there is exactly one.
  char only() const { return has_point == has_comma ? '\0' : has_point ? '.' : ','; }

  bool has_point = false, has_comma = false;
};

/// The decimal mark of a cell such as 1.250 or 1,250 whose column shows none, or 0 if that stays open. The marks of
/// other columns may belong to lists or versions, so they only confirm the reading that is usual with the separator.
char usual_mark(std::string_view cell, char separator, const Marks &in_table) {
  if (cell.find('.') != cell.npos) return !in_table.has_comma && (separator == ',' || in_table.has_point) ? '.' : '\0';
  const char usual = separator == ',' ? '.' : separator == ';' ? ',' : '\0';
  return in_table.only() == usual ? usual : '\0';
}

struct ColumnReader {
  Marks marks_in(std::size_t first_column, std::size_t end_column) const {
    Marks marks;
    for (const Row &row : body) {
      for (std::size_t column = first_column; column < std::min<std::size_t>(end_column, row.filled); ++column)
        marks.note(rows.cell(row, column));
    }
    return marks;
  }

  std::vector<float> read(std::size_t column, std::string_view name) {
    const Marks own = options.decimal != 0 ? Marks() : marks_in(column, column + 1);
    const char mark = options.decimal != 0 ? options.decimal : own.only();
    Marks seen;
    std::vector<float> numbers;
    numbers.reserve(body.size());
    for (const Row &row : body) {
      const std::string_view cell = rows.cell(row, column);
      const auto require = [&](bool holds, const char *fault) {
        PRIMITIV_REQUIRE(holds, "line {}, column {} ({:?}): {:?} {}", row.line, column + 1, name,
                         cell.substr(0, QUOTED_BYTES), fault);
      };
      if (is_missing(cell)) {
        require(missing || row.filled > 0,
                "is in a row without values; give a value for missing cells, or set the option skip_empty_rows");
        require(missing.has_value(), "is no number; give a value for missing cells to stand for it");
        numbers.push_back(*missing);
        continue;
      }
      if (own.has_point && own.has_comma) seen.note(cell);
      require(!seen.has_point || !seen.has_comma, "has another decimal mark than a cell above it");
      std::optional<double> number = parse_numeral(cell, mark != 0 ? mark : '.');
      if (const auto other = mark != 0 ? std::nullopt : parse_numeral(cell, ','); other && number && other != number) {
        if (!std::exchange(knows_table, true)) in_table = marks_in(0, SIZE_MAX);
        const char usual = usual_mark(cell, options.separator, in_table);
        require(usual != 0, "may have decimals or thousands; set the option decimal");
        if (usual == ',') number = other;
      } else if (!number) {
        number = other;
      }
      require(number.has_value(), "is no number");
      require(std::abs(*number) <= FLT_MAX, "is too large for a float");
      numbers.push_back(static_cast<float>(*number));
    }
    return numbers;
  }

  const CsvRows &rows;
  std::span<const Row> body;
  const CsvOptions &options;
  std::optional<float> missing;
  Marks in_table = {};  ///< Found when first needed.
  bool knows_table = false;
};

}  // namespace

std::vector<float> read_numbers(const CsvRows &rows, std::span<const Row> body, const std::vector<std::string> &names,
                                const CsvOptions &options, const std::vector<std::size_t> &columns,
                                std::optional<float> missing) {
  ColumnReader reader = {rows, body, options, missing};
  std::vector<float> all(body.size() * columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::vector<float> numbers = reader.read(columns[i], names[columns[i]]);
    for (std::size_t row = 0; row < numbers.size(); ++row) all[row * columns.size() + i] = numbers[row];
  }
  return all;
}

}  // namespace primitiv::data
