// libcsv does the quoting. It is fed a line at a time, so that each row knows its line.
#include "primitiv/data/csv_rows.h"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <memory>

namespace primitiv::data {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view SPACES[] = {" ", "\t", "\u00a0"};
  for (std::size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : SPACES) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace

std::string_view take_line(std::string_view &text) {
  const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
  const std::string_view line(text.begin(), end);
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

CsvRows::CsvRows(std::string_view text, char separator, std::size_t first_line, std::size_t most_rows) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT);
  const std::unique_ptr<csv_parser, void (*)(csv_parser *)> freeing(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_space_func(&parser, [](unsigned char c) -> int { return c == ' '; });
  const auto on_cell = [](void *cell, std::size_t size, void *rows) {
    static_cast<CsvRows *>(rows)->add_cell({static_cast<const char *>(cell), size});
  };
  const auto on_row = [](int, void *rows) { static_cast<CsvRows *>(rows)->end_row(); };
  const auto parse = [&](std::string_view part) {
    // The parser's buffer grows by this much at a time, so a fixed amount would make long cells slow.
    csv_set_blk_size(&parser, std::max(csv_get_buffer_size(&parser), part.size()));
    const bool is_whole = csv_parse(&parser, part.data(), part.size(), on_cell, on_row, this) == part.size();
    if (!is_whole && csv_error(&parser) != CSV_EPARSE) throw std::bad_alloc();
    return is_whole;
  };
  for (std::uint32_t number = 1; !text.empty() && all.size() < most_rows; ++number) {
    const std::string_view line = take_line(text);
    if (number < first_line || (!is_within_row_ && trimmed(line).empty())) continue;
    if (!is_within_row_) current_ = {number, static_cast<std::uint32_t>(starts_.size() - 1), 0, 0};
    is_within_row_ = true;
    if (parse(line) && parse("\n")) continue;
    failure = fmt::format("line {} has a stray quote; a cell with one must stand in quotes, and double it", number);
    if (number > current_.line) failure += fmt::format(", or line {} leaves a quote open", current_.line);
    return;
  }
  if (is_within_row_) failure = fmt::format("a quote in the row of line {} is never closed", current_.line);
}

std::string_view CsvRows::cell(const Row &row, std::size_t column) const {
  if (column >= row.filled) return {};
  const std::size_t index = row.first_cell + column;
  return std::string_view(characters_).substr(starts_[index], starts_[index + 1] - starts_[index]);
}

void CsvRows::add_cell(std::string_view cell) {
  ++current_.cells;
  cell = trimmed(cell);
  if (cell.empty()) return;
  starts_.resize(current_.first_cell + current_.cells, characters_.size());
  characters_ += cell;
  starts_.push_back(characters_.size());
  current_.filled = current_.cells;
}

void CsvRows::end_row() {
  if (current_.filled > 0) all.push_back(current_);
  is_within_row_ = false;
}

}  // namespace primitiv::data
