// Cutting CSV text into rows and cells. Errors give only the cause.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace primitiv::data {

/// The rows that have a cell with something in it.
class CsvRows {
 public:
  struct Row {
    std::uint32_t line;        ///< Where it starts, counted from 1.
    std::uint32_t first_cell;  ///< Among all cells.
    std::uint32_t cells;
    std::uint32_t filled;  ///< The cells up to the last that is not empty.
  };

  /// Reads from `first_line` on, and at most `most_rows`. Malformed quotes end the reading, and set `failure`.
  CsvRows(std::string_view text, char separator, std::size_t first_line, std::size_t most_rows = SIZE_MAX);

  /// Without the spaces around it.
  std::string_view cell(const Row &row, std::size_t column) const;

  std::vector<Row> all;
  std::string failure;

 private:
  void add_cell(std::string_view cell);
  void end_row();

  std::string characters_;
  std::vector<std::uint32_t> starts_ = {0};  ///< Of each row's `filled` cells in `characters_`, then the end.
  Row current_ = {};
  bool is_within_row_ = false;
};

/// Takes a line off the text, with its end in any of the three forms, and returns it without that.
std::string_view take_line(std::string_view &text);

}  // namespace primitiv::data
