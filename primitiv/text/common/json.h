// Reading JSON as a Value.
#pragma once

#include "primitiv/text/common/value.h"

namespace primitiv::text {

/// Throws, with the line and the column, unless the text is JSON. Objects keep the order of their keys.
Value parse_json(std::string_view text);

}  // namespace primitiv::text
