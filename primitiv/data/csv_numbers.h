// Reading a table's columns as numbers, each with its own decimal mark. The caller adds the file's name to errors.
#pragma once

#include <span>

#include "primitiv/data/csv_rows.h"

namespace primitiv::data {

/// The cells of `body` in those columns, one row after another. `options` must have the separator.
std::vector<float> read_numbers(const CsvRows &rows, std::span<const CsvRows::Row> body,
                                const std::vector<std::string> &names, const CsvOptions &options,
                                const std::vector<std::size_t> &columns, std::optional<float> missing);

}  // namespace primitiv::data
