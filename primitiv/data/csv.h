// Tables from CSV files as spreadsheets save them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "primitiv/base/api.h"

/// Reading and preparing images, tables and NumPy archives, in the library primitiv::data.
namespace primitiv::data {

/// How to read a CSV file. A setting that is left at 0 or empty is detected from the file. Lines are counted from 1.
struct CsvOptions {
  char separator = 0;              ///< The character between cells, such as ',', ';' or a tab.
  char decimal = 0;                ///< The decimal mark: '.' or ','.
  std::size_t header_line = 0;     ///< The line with the names of the columns.
  std::string encoding = "UTF-8";  ///< A name that iconv knows, such as "WINDOWS-1252" or "UTF-16".
  /// How many rows to leave out at the end. Any other summary row, such as a total, is an error, unless this is 0.
  std::optional<std::size_t> footer_rows = {};
  bool has_header = true;                    ///< If false, the first row is data, and the names are "0", "1" and so on.
  std::vector<std::size_t> skip_lines = {};  ///< Lines to leave out, wherever they stand.
  bool skip_empty_rows = false;              ///< Whether a line of bare separators is a gap, and not missing values.
  std::optional<bool> quoting = {};  ///< Whether quotes may enclose a cell. In some TSV files they are only text.
};

/// The rows of data in a file. Copies are cheap. Asking for a column by name throws, listing the names, unless exactly
/// one has that name, or failing that has it in another case of A to Z or with spaces around it.
class PRIMITIV_DATA_API Table {
 public:
  /// The names of the columns, in order.
  const std::vector<std::string> &names() const;
  /// The number of rows of data, without the header.
  std::size_t rows() const;

  /// A column's cells, as UTF-8.
  std::vector<std::string> text(const std::string &name) const;
  /// The numbers of the named columns, one row after another, which fits `Shape({names.size()}, rows())`. An empty or
  /// NA cell gives `missing`. Throws, giving the line and the column, if a cell is no number or an ambiguous one, or if
  /// it is empty or NA and `missing` is not given.
  std::vector<float> numbers(const std::vector<std::string> &names, std::optional<float> missing = std::nullopt) const;

  /// As `text`, for the column at an index from 0. Throws unless the index is below `names().size()`.
  std::vector<std::string> text_at(std::size_t column) const;
  /// As `numbers`, for the columns at indices from 0. Also throws unless each is below `names().size()`.
  std::vector<float> numbers_at(const std::vector<std::size_t> &columns,
                                std::optional<float> missing = std::nullopt) const;

 private:
  friend PRIMITIV_DATA_API Table read_csv(const std::string &path, const CsvOptions &options);
  struct State;
  explicit Table(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Reads a CSV or TSV file. Throws, naming the file and the line, if the text is not in its encoding, a quote is left
/// open, the header seems to be data, or a row does not fit the others or seems to sum them up. Also throws if the file
/// is larger than 1 GiB.
PRIMITIV_DATA_API Table read_csv(const std::string &path, const CsvOptions &options = {});

}  // namespace primitiv::data
