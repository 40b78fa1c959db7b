// Tables from CSV files as spreadsheets save them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace primitiv::data {

/// What is left at 0 or empty is found from the file. Lines are counted from 1.
struct CsvOptions {
  char separator = 0;
  char decimal = 0;                ///< '.' or ','.
  std::size_t header_line = 0;     ///< The line with the names of the columns.
  std::string encoding = "UTF-8";  ///< A name that iconv knows, such as "WINDOWS-1252" or "UTF-16".
  /// To leave out at the end. Any other summary row, such as a total, is an error, unless this is 0.
  std::optional<std::size_t> footer_rows = {};
  bool has_header = true;                    ///< If false, the first row is data, and the names are "0", "1" and so on.
  std::vector<std::size_t> skip_lines = {};  ///< To leave out, wherever they stand.
  bool skip_empty_rows = false;              ///< Whether a line of bare separators is a gap, and not missing values.
  std::optional<bool> quoting = {};  ///< Whether quotes may enclose a cell. In some TSV files they are only text.
};

/// The rows of data in a file. Copies are cheap. Asking for a column by name throws, listing the names, unless exactly
/// one has that name, or failing that has it in another case of A to Z or with spaces around it.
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

  /// The same by index, counted from 0. They also throw if an index is not below `names().size()`.
  std::vector<std::string> text_at(std::size_t column) const;
  std::vector<float> numbers_at(const std::vector<std::size_t> &columns,
                                std::optional<float> missing = std::nullopt) const;

 private:
  friend Table read_csv(const std::string &path, const CsvOptions &options);
  struct State;
  explicit Table(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Throws, naming the file and the line, if the text is not in its encoding, a quote is left open, the header seems to
/// be data, or a row does not fit the others or seems to sum them up; and if the file is larger than 1 GiB.
Table read_csv(const std::string &path, const CsvOptions &options = {});

}  // namespace primitiv::data
