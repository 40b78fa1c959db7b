// Makes a Table from a CSV file: finds which rows are its data, and which column a name means.
#include "primitiv/data/csv.h"

#include <fmt/ranges.h>
#include <iconv.h>

#include <array>
#include <map>
#include <span>

#include "primitiv/data/csv_cells.h"
#include "primitiv/data/csv_layout.h"
#include "primitiv/data/csv_numbers.h"
#include "primitiv/data/csv_summaries.h"
#include "primitiv/data/lower_case.h"
#include "primitiv/io/input_file.h"

namespace primitiv::data {
namespace {

using Row = CsvRows::Row;

constexpr std::size_t MAX_FILE_BYTES = std::size_t{1} << 30;
constexpr std::size_t MOST_LISTED = 50, ROWS_SEARCHED_FOR_A_NAME = 50;

template <typename Item>
std::span<const Item> first_of(const std::vector<Item> &items, std::size_t most) {
  return std::span(items).first(std::min(items.size(), most));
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

/// The options with the separator filled in and `skip_lines` sorted.
CsvOptions settled_for(std::string_view text, CsvOptions options) {
  // Excel takes the separator from a first line such as sep=;
  constexpr std::string_view HINT = "sep=";
  std::string_view rest = text;
  if (const std::string_view line = take_line(rest); line.starts_with(HINT) && line.size() == HINT.size() + 1) {
    if (options.separator == 0 && line.back() != '"') options.separator = line.back();
    options.skip_lines.push_back(1);
  }
  std::ranges::sort(options.skip_lines);
  if (options.separator == 0) options.separator = find_separator(text, options);
  return options;
}

}  // namespace

struct Table::State {
  State(std::string file, std::string_view text, const CsvOptions &given)
      : path(std::move(file)), options(settled_for(text, given)), rows(text, options) {
    PRIMITIV_REQUIRE(rows.failure.empty(), "{}", rows.failure);
    PRIMITIV_REQUIRE(!rows.filled.empty(), "it has no {}: there is nothing from line {} on",
                     options.has_header ? "header" : "rows", std::max<std::size_t>(options.header_line, 1));
    const std::uint32_t first_line = options.has_header ? skip_header() : skip_titles();
    body.assign(std::ranges::lower_bound(rows.filled, first_line, {}, &Row::line), rows.filled.end());
    body.resize(body.size() - std::min(body.size(), options.footer_rows.value_or(0)));
    if (options.footer_rows != 0U) refuse_summaries();
    name_columns(checked_width());
    if (!options.skip_empty_rows) add_empty_rows(first_line);
  }

  /// These two set `reference_row`, and return the first line that may be data.
  std::uint32_t skip_header() {
    reference_row = rows.filled[options.header_line > 0 ? 0 : find_header(rows)];
    return reference_row.line + 1;
  }
  std::uint32_t skip_titles() {
    reference_row = usual_row(rows);
    return line_below_titles(rows);
  }

  void refuse_summaries() const {
    const char decimal = options.decimal != 0 ? options.decimal : options.separator == ';' ? ',' : '.';
    const std::vector<std::uint32_t> lines = find_summaries(rows, body, decimal);
    if (lines.empty()) return;
    const std::size_t from_first = body.end() - std::ranges::find(body, lines[0], &Row::line);
    const std::string remedy = from_first == lines.size()
                                   ? fmt::format("footer_rows to {}", from_first + options.footer_rows.value_or(0))
                                   : fmt::format("skip_lines to {{{}}}", fmt::join(first_of(lines, MOST_LISTED), ", "));
    PRIMITIV_FAIL(
        "line {} seems to hold totals or another summary; set the option {} to leave such rows out, or "
        "footer_rows to 0 to keep them",
        lines[0], remedy);
  }

  /// The blank cells at the end of `reference_row` are columns too if a row has something there. A separator too many
  /// would put it there as well, but that makes the row longer.
  std::size_t checked_width() const {
    std::uint32_t width = reference_row.filled;
    for (const Row &row : body) {
      const bool is_short =
          row.cells<reference_row.filled, is_long = row.filled> reference_row.filled && row.cells > reference_row.cells;
      PRIMITIV_REQUIRE(!is_short && !is_long,
                       "a row needs a cell for each of the {} {} in line {}, but line {} has {} between {:?}; "
                       "mend it, or add it to the option skip_lines",
                       is_short ? reference_row.filled : reference_row.cells, options.has_header ? "names" : "columns",
                       reference_row.line, row.line, row.cells, options.separator);
      width = std::max(width, row.filled);
    }
    return width;
  }

  void name_columns(std::size_t width) {
    for (std::size_t column = 0; column < width; ++column) {
      names.push_back(options.has_header ? std::string(rows.cell(reference_row, column)) : std::to_string(column));
      columns.emplace(lower_case(trimmed(names.back())), column);
    }
  }

  /// Bare separators are a row of missing values, except after the last value, where spreadsheets leave them. In a
  /// single column such a row is `""`, which none leaves.
  void add_empty_rows(std::uint32_t first_line) {
    const std::size_t filled_rows = body.size();
    const std::uint32_t last_line = body.empty() ? 0 : body.back().line;
    const bool has_footer = options.footer_rows > 0U;
    for (const Row &row : rows.empty) {
      const bool is_within = row.line < last_line || (row.cells == 1 && !has_footer);
      if (row.line >= first_line && is_within && row.cells >= reference_row.filled) body.push_back(row);
    }
    std::ranges::inplace_merge(body, body.begin() + filled_rows, {}, &Row::line);
  }

  std::size_t column_named(const std::string &name) const {
    const auto [first, end] = columns.equal_range(lower_case(trimmed(name)));
    std::vector<std::size_t> alike, exact;
    for (auto entry = first; entry != end; ++entry)
      (names[entry->second] == name ? exact : alike).push_back(entry->second);
    const std::vector<std::size_t> &found = exact.empty() ? alike : exact;
    PRIMITIV_REQUIRE(found.size() == 1, "exactly one column must be named {:?}, but {} are; the names {} are {}{}",
                     name, found.size(),
                     options.has_header ? fmt::format("in line {}", reference_row.line) : "without a header",
                     first_of(names, MOST_LISTED), found.empty() ? advice_on(name) : "");
    return found[0];
  }

  /// For a file whose title or first sample has been taken for its header, or the reverse.
  std::string advice_on(const std::string &name) const {
    for (const Row &row : first_of(rows.filled, ROWS_SEARCHED_FOR_A_NAME)) {
      for (std::size_t column = 0; column < row.filled; ++column) {
        if (rows.cell(row, column) != name) continue;
        return fmt::format("; line {} has that name, so set the option header_line if it is the header", row.line);
      }
    }
    return options.has_header ? "; if those are data, set the option has_header to false" : "";
  }

  void check_index(std::size_t column) const {
    PRIMITIV_REQUIRE(column < names.size(), "the index of a column must be below {}, got {}", names.size(), column);
  }

  std::string path;
  CsvOptions options;
  CsvRows rows;
  Row reference_row = {};  ///< The header, or else a usual row: what each row must fit.
  std::vector<Row> body;
  std::vector<std::string> names;
  std::multimap<std::string, std::size_t> columns;  ///< By their trimmed names in lower case.
};

const std::vector<std::string> &Table::names() const { return state_->names; }

std::size_t Table::rows() const { return state_->body.size(); }

std::vector<std::string> Table::text(const std::string &name) const {
  return text_at(io::naming_file("read text from", state_->path, [&] { return state_->column_named(name); }));
}

std::vector<float> Table::numbers(const std::vector<std::string> &names, std::optional<float> missing) const {
  std::vector<std::size_t> columns;
  io::naming_file("read numbers from", state_->path, [&] {
    for (const std::string &name : names) columns.push_back(state_->column_named(name));
  });
  return numbers_at(columns, missing);
}

std::vector<std::string> Table::text_at(std::size_t column) const {
  return io::naming_file("read text from", state_->path, [&] {
    state_->check_index(column);
    std::vector<std::string> cells;
    cells.reserve(rows());
    for (const Row &row : state_->body) cells.emplace_back(state_->rows.cell(row, column));
    return cells;
  });
}

std::vector<float> Table::numbers_at(const std::vector<std::size_t> &columns, std::optional<float> missing) const {
  return io::naming_file("read numbers from", state_->path, [&] {
    for (const std::size_t column : columns) state_->check_index(column);
    return read_numbers(state_->rows, state_->body, state_->names, state_->options, columns, missing);
  });
}

Table read_csv(const std::string &path, const CsvOptions &options) {
  PRIMITIV_REQUIRE(options.decimal == 0 || options.decimal == '.' || options.decimal == ',',
                   "read_csv: the decimal mark must be '.' or ',', got {:?}", options.decimal);
  PRIMITIV_REQUIRE(std::string_view("\"\r\n").find(options.separator) == std::string_view::npos,
                   "read_csv: the separator must be no quote or line end, got {:?}", options.separator);
  PRIMITIV_REQUIRE(options.has_header || options.header_line == 0,
                   "read_csv: without a header there is no header_line, got {}; skip_lines leaves lines out",
                   options.header_line);
  return io::naming_file("read", path, [&] {
    io::InputFile file(path);
    if (file.head().starts_with("PK\x03\x04") || file.head().starts_with("\x1f\x8b")) file.refuse("a CSV file");
    const std::string contents = to_utf8(file.read_rest(MAX_FILE_BYTES), options.encoding);
    constexpr std::string_view BYTE_ORDER_MARK = "\ufeff";
    std::string_view text = contents;
    if (text.starts_with(BYTE_ORDER_MARK)) text.remove_prefix(BYTE_ORDER_MARK.size());
    return Table(std::make_shared<const Table::State>(path, text, options));
  });
}

}  // namespace primitiv::data
