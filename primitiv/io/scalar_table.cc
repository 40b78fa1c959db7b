#include "primitiv/io/scalar_table.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "primitiv/io/input_file.h"

namespace primitiv::io {

namespace {

/// That is some 20 million rows.
constexpr std::size_t MAX_FILE_SIZE = std::size_t{1} << 30;
constexpr std::size_t COLUMNS = 4;

/// At most one cell more than a row should have.
std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (std::size_t i = 0; i < line.size() && cells.size() <= COLUMNS; ++i) {
    if (is_quoted && line.substr(i).starts_with("\"\"")) {
      cells.back() += line[i++];
    } else if (line[i] == '"') {
      is_quoted = !is_quoted;
    } else if (line[i] == ',' && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
    }
  }
  return cells;
}

template <typename Number>
bool parse(const std::string &cell, Number &number) {
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  return error == std::errc() && end == cell.data() + cell.size();
}

std::optional<Scalar> scalar_of(const std::vector<std::string> &cells) {
  if (cells.size() != COLUMNS) return std::nullopt;
  Scalar scalar = {0, cells[1], 0, 0};
  if (!parse(cells[0], scalar.step) || !parse(cells[2], scalar.value) || !parse(cells[3], scalar.time)) return {};
  return scalar;
}

}  // namespace

std::string row_of(const Scalar &scalar) {
  std::string name;
  for (const char c : scalar.name) name.append(c == '"' ? 2 : 1, c);
  // Some spreadsheets split at semicolons.
  const char *quote = name.find_first_of(",;\"") != name.npos ? "\"" : "";
  return fmt::format("{},{}{}{},{},{:.3f}\n", scalar.step, quote, name, quote, scalar.value, scalar.time);
}

void read_scalars(const std::string &path, const std::function<void(const Scalar &)> &visit) {
  const std::string contents = InputFile(path).read_rest(MAX_FILE_SIZE);
  std::string_view rest = contents;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line =
        rest.substr(0, std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin());
    const bool is_whole = line.size() < rest.size();
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : is_whole ? 1 : 0);
    const std::vector<std::string> cells = cells_of(line);
    if (number == 1) {
      PRIMITIV_REQUIRE(cells == cells_of(SCALARS_HEADER), "it is not a log, whose first line is {}", SCALARS_HEADER);
    } else if (const std::optional<Scalar> scalar = scalar_of(cells)) {
      visit(*scalar);
    } else {
      PRIMITIV_REQUIRE(!is_whole || line.find_first_not_of(", \t") == line.npos,
                       "line {} must be a step, a name, a value and a time, with commas between, got \"{}\"", number,
                       line.substr(0, 80));
    }
  }
}

}  // namespace primitiv::io
