// Finds a table's summary rows, such as totals and averages, which must not be read as samples.
#pragma once

#include <span>

#include "primitiv/data/csv_rows.h"

namespace primitiv::data {

/// The sorted lines of those rows of `body`, which must be filled. `decimal` is the likelier decimal mark.
std::vector<std::uint32_t> find_summaries(const CsvRows &rows, std::span<const CsvRows::Row> body, char decimal);

}  // namespace primitiv::data
