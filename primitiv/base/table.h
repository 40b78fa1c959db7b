// Formats text in aligned columns, for printed models and for the command.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace primitiv::detail {

using Table = std::vector<std::vector<std::string>>;

/// A line for each row. `sides` has a '<' or '>' for each column. A cell with control characters is quoted.
std::string to_text(Table rows, std::string_view sides);

}  // namespace primitiv::detail
