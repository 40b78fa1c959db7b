// Finding a table's separator and header from its first rows. Errors give only the cause.
#pragma once

#include "primitiv/data/csv_rows.h"

namespace primitiv::data {

/// The separator that gives the most rows of one width, and of equals the most numbers. Throws on a tie.
/// For a single column it is one that does not occur.
char find_separator(std::string_view text, std::size_t first_line);
/// The index of the first row that is as full as most are. Those before it are titles. There must be a row.
std::size_t find_header(const CsvRows &rows);
bool has_only_numbers(const CsvRows &rows, const CsvRows::Row &row);

}  // namespace primitiv::data
