// Tables from CSV files as spreadsheets save them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace primitiv::data {

/// What is left at 0 is found from the file.
struct CsvOptions {
  char separator = 0;
  char decimal = 0;                             ///< '.' or ','.
  std::size_t header_line = 0;                  ///< The line with the names of the columns, counted from 1.
  std::string encoding = "UTF-8";               ///< A name that iconv knows, such as "WINDOWS-1252" or "UTF-16".
  std::optional<std::size_t> footer_rows = {};  ///< To leave out at the end. Without it, a row of totals is an error.
};

/// The rows below a header, without the empty ones. Copies are cheap. Asking for a column throws, listing the names,
/// unless exactly one has that name, or failing that has it in another case of A to Z.
class Table {
 public:
  const std::vector<std::string> &names() const;
  std::size_t rows() const;

  /// A column's cells, as UTF-8.
  std::vector<std::string> text(const std::string &name) const;
  /// Those columns' numbers, one row after another, as `Shape({names.size()}, rows())` has them. Throws, giving the
  /// line and the column, if a cell is no number or an ambiguous one, or if it is empty or NA and there is no `missing`
  /// to stand for that.
  std::vector<float> numbers(const std::vector<std::string> &names, std::optional<float> missing = std::nullopt) const;

 private:
  friend Table read_csv(const std::string &path, const CsvOptions &options);
  struct State;
  explicit Table(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Throws, naming the file and the line, if the text is not in its encoding, a quote is left open, there is no header,
/// or a row does not fit the header or seems to hold totals; and if the file is larger than 1 GiB.
Table read_csv(const std::string &path, const CsvOptions &options = {});

}  // namespace primitiv::data
