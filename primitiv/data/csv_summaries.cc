// At the end of a table, a label such as "Total" is enough. Elsewhere it may be a name, so the numbers must add up too.
#include "primitiv/data/csv_summaries.h"

#include <cmath>
#include <set>

#include "primitiv/data/csv_cells.h"
#include "primitiv/data/lower_case.h"

namespace primitiv::data {
namespace {

using Row = CsvRows::Row;
using Rows = std::span<const Row>;

constexpr std::size_t LONGEST_LABEL = 40, LONGEST_FOOTER = 12;

enum class Label { NONE, POSSIBLE, CLEAR };

Label label_of(std::string_view cell) {
  static const std::set<std::string_view> CLEAR = {
      "total",   "totals",  "grand total", "subtotal", "sum",   "average", "avg",    "mean",       "median",
      "minimum", "maximum", "count",       "std",      "stdev", "summe",   "gesamt", "mittelwert", "durchschnitt",
      "totale",  "totaal",  "moyenne",     "Итого",    "Всего", "合計",    "合计",   "总计",       "平均"};
  static const std::set<std::string_view> ALSO_NAMES = {"min", "max", "all", "overall", "summary"};
  if (cell.size() > LONGEST_LABEL) return Label::NONE;
  std::string text = lower_case(trimmed(cell));
  if (text.ends_with(':') || text.ends_with('.')) text.pop_back();
  if (CLEAR.contains(text)) return Label::CLEAR;
  const std::string_view words = text;
  const bool is_possible = ALSO_NAMES.contains(words) || CLEAR.contains(words.substr(0, words.find_first_of(" _-:"))) ||
                           CLEAR.contains(words.substr(words.find_last_of(" _-") + 1));
  return is_possible ? Label::POSSIBLE : Label::NONE;
}

/// Some numbers of one column.
struct Tally {
  void add(double number) {
    sum += number;
    least = std::min(least, number);
    most = std::max(most, number);
    ++count;
    if (number != 0) ++nonzero;
  }
  /// A sum of fewer than two numbers would match by chance.
  bool has_sum(double number, double rounding) const {
    return nonzero >= 2 && std::abs(number - sum) <= rounding + 1e-9 * std::abs(sum);
  }
  bool has_statistic(double number, double rounding) const {
    return has_sum(number, rounding) ||
           (count >= 2 && (number == least || number == most || std::abs(number - sum / count) <= rounding));
  }

  double sum = 0, least = HUGE_VAL, most = -HUGE_VAL, count = 0, nonzero = 0;
};

class SummaryFinder {
 public:
  SummaryFinder(const CsvRows &rows, Rows body, char decimal) : rows_(rows), body_(body), decimal_(decimal) {}

  std::vector<std::uint32_t> find() {
    find_in_footer();
    if (lines_.empty() && is_unlabelled_total()) lines_.insert(body_.back().line);
    const std::size_t labels =
        std::ranges::count_if(body_, [&](const Row &row) { return label_in(row) != Label::NONE; });
    if (labels > 0 && 2 * labels <= body_.size()) {
      find_totals(body_.begin(), body_.end());
      find_totals(body_.rbegin(), body_.rend());
    }
    return {lines_.begin(), lines_.end()};
  }

 private:
  /// The rows with labels at the end, between and below which there may be notes.
  void find_in_footer() {
    std::size_t data_rows = body_.size();
    while (data_rows > 1 && body_.size() - data_rows < LONGEST_FOOTER &&
           (label_in(body_[data_rows - 1]) != Label::NONE || !has_number(body_[data_rows - 1])))
      --data_rows;
    const Rows data = body_.first(data_rows);
    for (const Row &row : body_.subspan(data_rows)) {
      if (!has_number(row)) continue;
      const std::size_t column = label_column(row);
      const auto has_same_label = [&](const Row &other) {
        return rows_.cell(other, column) == rows_.cell(row, column);
      };
      if (std::ranges::any_of(data, has_same_label)) continue;
      const std::vector<Tally> tallies = tallies_of(data, row.filled);
      const auto is_statistic = [&](std::size_t at, double number, double rounding) {
        return tallies[at].has_statistic(number, rounding);
      };
      if (label_in(row) == Label::CLEAR || share_of_numbers(row, is_statistic) == 1) lines_.insert(row.line);
    }
  }

  /// Whether each number of the last row is the sum of its column. One alone counts only beside an empty first cell.
  bool is_unlabelled_total() const {
    constexpr std::size_t FEWEST_ROWS = 3;
    if (body_.size() < FEWEST_ROWS) return false;
    const Row &last = body_.back();
    const Rows above = body_.first(body_.size() - 1);
    std::vector<Tally> tallies;
    std::size_t sums = 0;
    for (std::size_t column = 0; column < last.filled; ++column) {
      const std::string_view cell = rows_.cell(last, column);
      const std::optional<double> number = number_in(cell);
      if (!number) continue;
      // The first number nearly always differs, which saves reading the other columns.
      if (column >= tallies.size()) tallies = tallies_of(above, sums == 0 ? column + 1 : last.filled);
      if (!tallies[column].has_sum(*number, 0)) return false;
      ++sums;
    }
    const bool lacks_key = rows_.cell(last, 0).empty() && !rows_.cell(above.back(), 0).empty();
    return lacks_key ? sums >= 1 : sums >= 2 && above.size() >= FEWEST_ROWS;
  }

  /// The rows with labels that sum up all rows before them in this order, or those since the last total.
  template <typename Iterator>
  void find_totals(Iterator first, const Iterator &end) {
    std::vector<Tally> all, group;
    for (; first != end; ++first) {
      const Row &row = *first;
      all.resize(std::max<std::size_t>(all.size(), row.filled));
      group.resize(std::max<std::size_t>(group.size(), row.filled));
      const auto is_sum = [&](std::size_t column, double number, double rounding) {
        return all[column].has_sum(number, rounding) || group[column].has_sum(number, rounding);
      };
      const Label label = label_in(row);
      const bool is_total = label != Label::NONE && share_of_numbers(row, is_sum) >= 0.5;
      if (is_total) lines_.insert(row.line);
      if (is_total || label == Label::CLEAR) {
        group.clear();
      } else {
        add(row, all);
        add(row, group);
      }
    }
  }

  /// The first column with words, or `filled`.
  std::size_t label_column(const Row &row) const {
    std::size_t column = 0;
    while (column < row.filled && !has_words(rows_.cell(row, column))) ++column;
    return column;
  }

  /// After a number, a word is more likely a value, as in a table of settings and their results.
  Label label_in(const Row &row) const {
    const std::size_t column = label_column(row);
    const Label label = label_of(rows_.cell(row, column));
    for (std::size_t before = 0; label == Label::CLEAR && before < column; ++before) {
      if (!rows_.cell(row, before).empty()) return Label::POSSIBLE;
    }
    return label;
  }

  /// Beside its first words, and with any unit.
  bool has_number(const Row &row) const {
    const std::size_t label = label_column(row);
    for (std::size_t column = 0; column < row.filled; ++column) {
      const std::string_view cell = rows_.cell(row, column);
      if (std::ranges::any_of(cell, is_digit) && column != label) return true;
    }
    return false;
  }

  /// The share of the row's numbers for which `holds(column, number, rounding)`, or 0 if it has none.
  template <typename Predicate>
  double share_of_numbers(const Row &row, const Predicate &holds) const {
    double numbers = 0, matches = 0;
    for (std::size_t column = 0; column < row.filled; ++column) {
      const std::string_view cell = rows_.cell(row, column);
      const std::optional<double> number = number_in(cell);
      if (!number) continue;
      // A spreadsheet may save a result with the few decimals that it shows.
      const std::size_t mark = cell.rfind(decimal_);
      const double rounding = mark == std::string_view::npos ? 0 : std::pow(0.1, cell.size() - mark - 1);
      ++numbers;
      if (holds(column, *number, rounding)) ++matches;
    }
    return numbers > 0 ? matches / numbers : 0;
  }

  /// Adds the numbers of a row to those tallies that there are.
  void add(const Row &row, std::vector<Tally> &tallies) const {
    for (std::size_t column = 0; column < std::min<std::size_t>(row.filled, tallies.size()); ++column) {
      if (const std::optional<double> number = number_in(rows_.cell(row, column))) tallies[column].add(*number);
    }
  }

  /// Of the first few columns.
  std::vector<Tally> tallies_of(Rows rows, std::size_t columns) const {
    std::vector<Tally> tallies(columns);
    for (const Row &row : rows) add(row, tallies);
    return tallies;
  }

  std::optional<double> number_in(std::string_view cell) const {
    const std::optional<double> number = parse_numeral(cell, decimal_);
    return number ? number : parse_numeral(cell, decimal_ == '.' ? ',' : '.');
  }

  const CsvRows &rows_;
  const Rows body_;
  const char decimal_;
  std::set<std::uint32_t> lines_;
};

}  // namespace

std::vector<std::uint32_t> find_summaries(const CsvRows &rows, std::span<const CsvRows::Row> body, char decimal) {
  return SummaryFinder(rows, body, decimal).find();
}

}  // namespace primitiv::data
