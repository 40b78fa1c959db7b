#include "primitiv/base/error.h"

#include "primitiv/base/printable.h"
#include "primitiv/base/require.h"

namespace primitiv {

Error::Error(const std::string &file, std::uint32_t line, const std::string &message)
    : text_(fmt::format("{}: {}: {}", file, line, detail::printable(message))) {}

NotImplementedError::NotImplementedError(const std::string &file, std::uint32_t line, const std::string &message)
    : Error(file, line, "Not implemented: " + message) {}

void detail::throw_error(const char *file, std::uint32_t line, fmt::string_view format, fmt::format_args values) {
  // fmt::vformat would run in the shared fmt library. On Debian 12, spdlog's library overrides parts of that with an
  // older
  // version, which aborts where {:?} meets a byte that is not UTF-8.
  std::string message;
  fmt::vformat_to(std::back_inserter(message), format, values);
  throw Error(file, line, message);
}

std::string detail::message_of(const std::exception &error) {
  if (dynamic_cast<const std::bad_alloc *>(&error) != nullptr) return "out of memory on the host";
  const std::string text = error.what();
  if (dynamic_cast<const Error *>(&error) == nullptr) return text;
  return text.substr(text.find(": ", text.find(": ") + 2) + 2);
}

}  // namespace primitiv
