// Cutting CSV text into rows and cells. The caller adds the file's name to errors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "primitiv/data/csv.h"

namespace primitiv::data {

class CsvRows {
 public:
  struct Row {
    std::uint32_t line;        ///< Where it starts, counted from 1.
    std::uint32_t first_cell;  ///< Among all cells.
    std::uint32_t cells;
    std::uint32_t filled;  ///< The cells up to the last that is not empty.
  };

  /// Reads at most `most_rows` filled rows, as the options `separator`, `quoting`, `header_line` and `skip_lines` say.
  /// The last must be sorted. Malformed or ambiguous quotes set `failure`.
  CsvRows(std::string_view text, const CsvOptions &options, std::size_t most_rows = SIZE_MAX);

  /// Without its quotes, and without the spaces outside them.
  std::string_view cell(const Row &row, std::size_t column) const;

  std::vector<Row> filled;       ///< The rows with something in a cell.
  std::vector<Row> empty;        ///< The others, such as `,,` or `""`. A blank line is no row.
  std::size_t stray_quotes = 0;  ///< The cells with quotes that do not enclose them.
  std::string failure;

 private:
  class Parser;

  std::string characters_;
  std::vector<std::uint32_t> starts_ = {0};  ///< Of each row's `filled` cells in `characters_`, then the end.
};

/// Takes a line off the text, with its end in any of the three forms, and returns it without that.
std::string_view take_line(std::string_view &text);
std::size_t count_lines(std::string_view text);

}  // namespace primitiv::data
