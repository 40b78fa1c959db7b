// From a file to a table, and from its cells to numbers.
#include "primitiv/data/csv.h"

#include <fmt/ranges.h>
#include <iconv.h>

#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <span>

#include "primitiv/data/csv_layout.h"
#include "primitiv/data/lower_case.h"
#include "primitiv/data/numerals.h"
#include "primitiv/io/input_file.h"

namespace primitiv::data {
namespace {

using Row = CsvRows::Row;

constexpr std::size_t MAX_FILE_BYTES = std::size_t{1} << 30;
constexpr std::size_t QUOTED_BYTES = 60, LISTED_NAMES = 50, ROWS_SEARCHED_FOR_A_NAME = 50;

std::size_t count_lines(std::string_view text) {
  std::size_t count = 0;
  for (; !text.empty(); take_line(text)) ++count;
  return count;
}

std::string to_utf8(std::string bytes, const std::string &encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  PRIMITIV_REQUIRE(converter != reinterpret_cast<iconv_t>(-1), "iconv knows no encoding {:?}", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> closing(converter, iconv_close);
  std::string text;
  text.reserve(bytes.size());
  char *from = bytes.data();
  for (std::size_t left = bytes.size(); left > 0;) {
    std::array<char, 4096> block;
    char *to = block.data();
    std::size_t room = block.size();
    const bool is_valid = iconv(converter, &from, &left, &to, &room) != SIZE_MAX || errno == E2BIG;
    text.append(block.data(), to);
    PRIMITIV_REQUIRE(is_valid && std::find(block.data(), to, '\0') == to,
                     "line {} is not {} text; save it as CSV in UTF-8, or set the option encoding, as to "
                     "\"WINDOWS-1252\" or \"UTF-16\"",
                     count_lines(text.substr(0, text.find('\0')) + '?'), encoding);
  }
  return text;
}

bool is_missing(std::string_view cell) {
  constexpr std::string_view WORDS[] = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"};
  return std::ranges::find(WORDS, cell) != std::end(WORDS);
}

bool is_labelled_as_totals(const CsvRows &rows, const Row &row) {
  constexpr std::string_view LABELS[] = {"total",  "totals", "grand total", "sum",  "summe", "gesamt",
                                         "totale", "totaal", "Итого",       "合計", "合计"};
  std::string_view label;
  for (std::size_t column = 0; label.empty(); ++column) label = rows.cell(row, column);
  if (label.ends_with(':')) label.remove_suffix(1);
  return std::ranges::find(LABELS, lower_case(label)) != std::end(LABELS);
}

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

}  // namespace

struct Table::State {
  State(std::string file, std::string_view text, const CsvOptions &options, std::size_t first_line)
      : path(std::move(file)),
        separator(options.separator != 0 ? options.separator : find_separator(text, first_line)),
        decimal(options.decimal),
        rows(text, separator, first_line) {
    PRIMITIV_REQUIRE(rows.failure.empty(), "{}", rows.failure);
    PRIMITIV_REQUIRE(!rows.all.empty(), "it has no header: there is nothing from line {} on", first_line);
    const std::size_t index = options.header_line > 0 ? 0 : find_header(rows);
    header = rows.all[index];
    body = std::span(rows.all).subspan(index + 1);
    body = body.first(body.size() - std::min(body.size(), options.footer_rows.value_or(0)));
    PRIMITIV_REQUIRE(
        options.footer_rows || body.size() < 2 || !is_labelled_as_totals(rows, body.back()),
        "line {} seems to hold totals; set the option footer_rows to 1 to leave it out, or to 0 to keep it",
        body.back().line);
    PRIMITIV_REQUIRE(options.header_line > 0 || !has_only_numbers(rows, header),
                     "its header must name the columns, but line {}, the first with {} cells, has only numbers; if "
                     "those are the names, set the option header_line",
                     header.line, header.filled);
    for (std::size_t column = 0; column < header.filled; ++column)
      columns.emplace(lower_case(names.emplace_back(rows.cell(header, column))), column);
    for (const Row &row : body) {
      PRIMITIV_REQUIRE(row.cells >= header.filled && row.filled <= header.filled,
                       "a row needs a cell for each of the {} names in line {}, but line {} has {} between {:?}",
                       header.filled, header.line, row.line, row.filled > header.filled ? row.filled : row.cells,
                       separator);
    }
  }

  std::size_t column_named(const std::string &name) const {
    const auto [first, end] = columns.equal_range(lower_case(name));
    std::vector<std::size_t> alike, exact;
    for (auto entry = first; entry != end; ++entry)
      (names[entry->second] == name ? exact : alike).push_back(entry->second);
    const std::vector<std::size_t> &found = exact.empty() ? alike : exact;
    PRIMITIV_REQUIRE(found.size() == 1,
                     "exactly one column must be named {:?}, but {} are; the names in line {} are {}{}", name,
                     found.size(), header.line, std::span(names).first(std::min(names.size(), LISTED_NAMES)),
                     found.empty() ? advice_on(name) : "");
    return found[0];
  }

  /// For a file whose title has been taken for its header, or the reverse.
  std::string advice_on(const std::string &name) const {
    for (const Row &row : std::span(rows.all).first(std::min(rows.all.size(), ROWS_SEARCHED_FOR_A_NAME))) {
      for (std::size_t column = 0; column < row.filled; ++column) {
        if (rows.cell(row, column) != name) continue;
        return fmt::format("; line {} has that name, so set the option header_line if it is the header", row.line);
      }
    }
    return "";
  }

  Marks marks_in(std::size_t first_column, std::size_t end_column) const {
    Marks marks;
    for (const Row &row : body) {
      for (std::size_t column = first_column; column < end_column; ++column) marks.note(rows.cell(row, column));
    }
    return marks;
  }

  /// A cell such as 1,234 follows the rest of its column, or else of the table, whose marks `in_table` keeps.
  std::vector<float> numbers_in(std::size_t column, std::optional<float> missing,
                                std::optional<Marks> &in_table) const {
    const Marks own = decimal != 0 ? Marks() : marks_in(column, column + 1);
    const char mark = decimal != 0 ? decimal : own.only();
    Marks seen;
    std::vector<float> numbers;
    numbers.reserve(body.size());
    for (const Row &row : body) {
      const std::string_view cell = rows.cell(row, column);
      const auto require = [&](bool holds, const char *fault) {
        PRIMITIV_REQUIRE(holds, "line {}, column {} ({:?}): {:?} {}", row.line, column + 1, names[column],
                         cell.substr(0, QUOTED_BYTES), fault);
      };
      if (is_missing(cell)) {
        require(missing.has_value(), "is no number; give a value for missing cells to stand for it");
        numbers.push_back(*missing);
        continue;
      }
      if (own.has_point && own.has_comma) seen.note(cell);
      require(!seen.has_point || !seen.has_comma, "has another decimal mark than a cell above it");
      std::optional<double> number = parse_numeral(cell, mark != 0 ? mark : '.');
      if (const auto other = mark != 0 ? std::nullopt : parse_numeral(cell, ','); other && number && other != number) {
        if (!in_table) in_table = marks_in(0, names.size());
        const bool is_plain = separator == ',' && !in_table->has_comma && cell.find(',') == cell.npos;
        require(is_plain || in_table->only() != 0, "may have decimals or thousands; set the option decimal");
        if (in_table->only() == ',') number = other;
      } else if (!number) {
        number = other;
      }
      require(number.has_value(), "is no number");
      require(std::abs(*number) <= FLT_MAX, "is too large for a float");
      numbers.push_back(static_cast<float>(*number));
    }
    return numbers;
  }

  std::string path;
  char separator, decimal;
  CsvRows rows;
  Row header = {};
  std::span<const Row> body;
  std::vector<std::string> names;
  std::multimap<std::string, std::size_t> columns;  ///< By their names in lower case.
};

const std::vector<std::string> &Table::names() const { return state_->names; }

std::size_t Table::rows() const { return state_->body.size(); }

std::vector<std::string> Table::text(const std::string &name) const {
  return io::naming_file("read text from", state_->path, [&] {
    const std::size_t column = state_->column_named(name);
    std::vector<std::string> cells;
    cells.reserve(rows());
    for (const Row &row : state_->body) cells.emplace_back(state_->rows.cell(row, column));
    return cells;
  });
}

std::vector<float> Table::numbers(const std::vector<std::string> &names, std::optional<float> missing) const {
  return io::naming_file("read numbers from", state_->path, [&] {
    std::vector<float> all(rows() * names.size());
    std::optional<Marks> in_table;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::vector<float> column = state_->numbers_in(state_->column_named(names[i]), missing, in_table);
      for (std::size_t row = 0; row < column.size(); ++row) all[row * names.size() + i] = column[row];
    }
    return all;
  });
}

Table read_csv(const std::string &path, const CsvOptions &options) {
  PRIMITIV_REQUIRE(options.decimal == 0 || options.decimal == '.' || options.decimal == ',',
                   "read_csv: the decimal mark must be '.' or ',', got {:?}", options.decimal);
  PRIMITIV_REQUIRE(std::string_view("\"\r\n").find(options.separator) == std::string_view::npos,
                   "read_csv: the separator must be no quote or line end, got {:?}", options.separator);
  return io::naming_file("read", path, [&] {
    io::InputFile file(path);
    if (file.head().starts_with("PK\x03\x04") || file.head().starts_with("\x1f\x8b")) file.refuse("a CSV file");
    const std::string contents = to_utf8(file.read_rest(MAX_FILE_BYTES), options.encoding);
    constexpr std::string_view BYTE_ORDER_MARK = "\ufeff", SEPARATOR_HINT = "sep=";
    std::string_view text = contents;
    if (text.starts_with(BYTE_ORDER_MARK)) text.remove_prefix(BYTE_ORDER_MARK.size());

    // Excel takes the separator from a first line such as sep=;
    std::string_view rest = text;
    const std::string_view line = take_line(rest);
    const bool has_hint = line.starts_with(SEPARATOR_HINT) && line.size() == SEPARATOR_HINT.size() + 1;
    CsvOptions settled = options;
    if (has_hint && options.separator == 0) settled.separator = line.back();
    const std::size_t first_line = std::max<std::size_t>(options.header_line, has_hint ? 2 : 1);
    return Table(std::make_shared<const Table::State>(path, text, settled, first_line));
  });
}

}  // namespace primitiv::data
