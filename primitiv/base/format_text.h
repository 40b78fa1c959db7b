// The text of a checked format string, in every release of fmt that the project accepts.
#pragma once

#include <fmt/format.h>

namespace primitiv::detail {

/// fmt 9 has only the conversion, and fmt 12.2 deprecates that.
template <typename FormatString>
fmt::string_view format_text(const FormatString &format) {
  if constexpr (requires { format.get(); }) {
    return format.get();
  } else {
    return format;
  }
}

}  // namespace primitiv::detail
