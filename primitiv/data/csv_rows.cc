// A cell is quoted as RFC 4180 says, and any other quote is text. libcsv cannot do that: it either refuses every other
// quote, or lets an open one swallow the rows after it.
#include "primitiv/data/csv_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "primitiv/data/csv_cells.h"

namespace primitiv::data {
namespace {

constexpr std::size_t NOWHERE = std::string_view::npos;

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// The place of the quote that matches the one at the start, or NOWHERE.
std::size_t closing_quote(std::string_view text) {
  std::size_t place = text.find('"', 1);
  while (place != NOWHERE && text.substr(place).starts_with("\"\"")) place = text.find('"', place + 2);
  return place;
}

}  // namespace

std::string_view take_line(std::string_view &text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, is_line_end));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

std::size_t count_lines(std::string_view text) {
  std::size_t count = 0;
  for (; !text.empty(); take_line(text)) ++count;
  return count;
}

class CsvRows::Parser {
 public:
  Parser(CsvRows &rows, std::string_view text, const CsvOptions &options, bool quoting)
      : rows_(rows), rest_(text), options_(options), quoting_(quoting) {}

  void read(std::size_t most_rows) {
    while (!rest_.empty() && rows_.filled.size() < most_rows && rows_.failure.empty()) {
      std::string_view after = rest_;
      const std::string_view line = take_line(after);
      const bool is_blank =
          trimmed(line).empty() && (options_.separator == ' ' || line.find(options_.separator) == NOWHERE);
      if (!is_blank && line_ >= options_.header_line && !std::ranges::binary_search(options_.skip_lines, line_))
        read_row();
      take_line(rest_);
      ++line_;
    }
  }

  /// Whether the quotes are more likely all text. Many TSV files have no quoting, since their cells need none.
  bool doubts_quoting() const { return open_quotes_ + (ambiguous_line_ != 0 ? rows_.stray_quotes : 0) > sure_quotes_; }
  /// The first row that would be several whole rows if its quotes were text, where no other row tells; or 0.
  std::uint32_t ambiguous_line() const { return sure_quotes_ == 0 ? ambiguous_line_ : 0; }

 private:
  /// Leaves the line end.
  void read_row() {
    const char *start = rest_.data();
    row_ = {line_, static_cast<std::uint32_t>(rows_.starts_.size() - 1), 0, 0};
    encloses_more_ = false;
    read_cell();
    while (rest_.starts_with(options_.separator) && rows_.failure.empty()) {
      rest_.remove_prefix(1);
      read_cell();
    }
    if (!rows_.failure.empty()) return;
    if (encloses_more_) weigh_quotes({start, rest_.data()});
    (row_.filled > 0 ? rows_.filled : rows_.empty).push_back(row_);
  }

  void read_cell() {
    const std::string_view plain = up_to_cell_end(rest_), text = trimmed(plain);
    if (quoting_ && text.starts_with('"')) {
      if (read_quoted(rest_.substr(text.data() - rest_.data()))) return;
      ++open_quotes_;
      // "Weird Al" Yankovic is a cell, but where the cell `"a, b` should end is not known.
      if (options_.separator != '\t' && closing_quote(text) == NOWHERE) fail_on_open_quote();
    }
    if (text.find('"') != NOWHERE) ++rows_.stray_quotes;
    add_cell(text);
    rest_.remove_prefix(plain.size());
  }

  /// Does nothing unless `text` begins with a cell that quotes enclose.
  bool read_quoted(std::string_view text) {
    const std::size_t end = closing_quote(text);
    if (end == NOWHERE) return false;
    const std::string_view inside = text.substr(1, end - 1), after = up_to_cell_end(text.substr(end + 1));
    if (!trimmed(after).empty()) return false;
    if (inside.find('"') != NOWHERE || rows_.filled.empty()) ++sure_quotes_;
    std::string cell;
    for (std::size_t i = 0; i < inside.size(); ++i) {
      const bool is_break = is_line_end(inside[i]);
      if (inside[i] == '"' || inside.substr(i).starts_with("\r\n")) ++i;
      cell += is_break ? '\n' : inside[i];
      line_ += is_break ? 1 : 0;
      encloses_more_ |= is_break || inside[i] == options_.separator;
    }
    add_cell(cell);
    rest_ = text.substr(end + 1 + after.size());
    return true;
  }

  /// For a row whose quotes enclose separators or line ends: they may be two strays if each line is a whole row as it
  /// is.
  void weigh_quotes(std::string_view lines) {
    const std::size_t width = rows_.filled.empty() ? 0 : rows_.filled.back().cells;
    bool are_whole_rows = width > 1;
    while (are_whole_rows && !lines.empty())
      are_whole_rows = std::size_t(std::ranges::count(take_line(lines), options_.separator)) + 1 == width;
    if (!are_whole_rows) {
      ++sure_quotes_;
    } else if (row_.cells != width) {
      ++open_quotes_;
    } else if (ambiguous_line_ == 0) {
      ambiguous_line_ = row_.line;
    }
  }

  void fail_on_open_quote() {
    rows_.failure = fmt::format(
        "a quote in line {} is never closed at the end of a cell; double the quotes within a quoted "
        "cell, or set the option quoting to false if quotes are only text",
        line_);
  }

  std::string_view up_to_cell_end(std::string_view text) const {
    return {text.begin(),
            std::ranges::find_if(text, [&](char c) { return c == options_.separator || is_line_end(c); })};
  }

  void add_cell(std::string_view cell) {
    ++row_.cells;
    if (cell.empty()) return;
    rows_.starts_.resize(row_.first_cell + row_.cells, rows_.characters_.size());
    rows_.characters_ += cell;
    rows_.starts_.push_back(rows_.characters_.size());
    row_.filled = row_.cells;
  }

  CsvRows &rows_;
  std::string_view rest_;
  const CsvOptions &options_;
  const bool quoting_;
  std::uint32_t line_ = 1, ambiguous_line_ = 0;
  Row row_ = {};
  bool encloses_more_ = false;
  std::size_t sure_quotes_ = 0;  ///< Signs of a writer that quotes: doubled quotes, quoted names, needed quotes.
  std::size_t open_quotes_ = 0;  ///< Signs of one that does not: cells that only begin with a quote.
};

CsvRows::CsvRows(std::string_view text, const CsvOptions &options, std::size_t most_rows) {
  Parser parser(*this, text, options, options.quoting.value_or(true));
  parser.read(most_rows);
  if (options.quoting.has_value() || options.separator != '\t') return;
  if (parser.doubts_quoting()) {
    CsvOptions plain = options;
    plain.quoting = false;
    *this = CsvRows(text, plain, most_rows);
  } else if (parser.ambiguous_line() != 0) {
    failure =
        fmt::format("a quote in line {} may open a cell of several lines, or be only text; set the option quoting",
                    parser.ambiguous_line());
  }
}

std::string_view CsvRows::cell(const Row &row, std::size_t column) const {
  if (column >= row.filled) return {};
  const std::size_t index = row.first_cell + column;
  return std::string_view(characters_).substr(starts_[index], starts_[index + 1] - starts_[index]);
}

}  // namespace primitiv::data
