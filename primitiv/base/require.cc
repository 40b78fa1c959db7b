#include "primitiv/base/require.h"

namespace primitiv::detail {

void throw_error(fmt::string_view format, fmt::format_args values) {
  // fmt::vformat would run in the shared fmt library. On Debian 12, spdlog's library overrides parts of that with an
  // older version, which aborts where {:?} meets a byte that is not UTF-8.
  std::string message;
  fmt::vformat_to(std::back_inserter(message), format, values);
  throw Error(message);
}

std::string message_of(const std::exception &error) {
  return dynamic_cast<const std::bad_alloc *>(&error) != nullptr ? "out of memory on the host" : error.what();
}

}  // namespace primitiv::detail
