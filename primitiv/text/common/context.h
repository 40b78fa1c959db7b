// Saying where an error arose.
#pragma once

#include <string_view>

#include "primitiv/base/require.h"

namespace primitiv::text {

/// Returns `action()`. An Error that it throws is thrown again as "context: cause".
template <typename Action>
auto within(std::string_view context, const Action &action) {
  try {
    return action();
  } catch (const Error &error) {
    PRIMITIV_FAIL("{}: {}", context, error.what());
  }
}

}  // namespace primitiv::text
