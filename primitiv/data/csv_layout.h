// Finding a table's separator, header and width from its first rows. The caller adds the file's name to errors.
#pragma once

#include "primitiv/data/csv_rows.h"

namespace primitiv::data {

/// The separator that gives the most rows of one width, and of equals the fewest stray quotes and the most numbers.
/// Throws on a tie. For a single column it is one that does not occur.
char find_separator(std::string_view text, CsvOptions options);

/// The index of the header among the filled rows, of which there must be one. Those before it are titles. Throws if it
/// looks like data.
std::size_t find_header(const CsvRows &rows);

/// For a table without a header: the `cells` and `filled` that most rows have, and the `line` of the first with them.
CsvRows::Row usual_row(const CsvRows &rows);
/// For a table without a header: the line of the first row after its titles, or 1 if it has none.
std::uint32_t line_below_titles(const CsvRows &rows);

}  // namespace primitiv::data
