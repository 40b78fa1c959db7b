// Switches that users set through environment variables.
#pragma once

#include <cstdlib>

#include "primitiv/base/require.h"

namespace primitiv::detail {

/// Whether the variable is 1 rather than 0, or `otherwise` if it is empty or unset. Throws for any other value.
inline bool environment_switch(const char *name, bool otherwise) {
  const char *variable = std::getenv(name);
  const std::string_view value = variable != nullptr ? variable : "";
  PRIMITIV_REQUIRE(value.empty() || value == "0" || value == "1", "{} must be 0 or 1, got '{}'", name, value);
  return value.empty() ? otherwise : value == "1";
}

}  // namespace primitiv::detail
