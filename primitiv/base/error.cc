#include "primitiv/base/error.h"

#include "primitiv/base/printable.h"

namespace primitiv {

Error::Error(const std::string &message) : text_(detail::printable(message)) {}

Error::Error(const std::string &file, std::uint32_t line, const std::string &message)
    : Error(file + ": " + std::to_string(line) + ": " + message) {}

// Defined here, so that the class's type information is in this library alone, and a catch in any other finds it.
const char *Error::what() const noexcept { return text_.c_str(); }

NotImplementedError::NotImplementedError(const std::string &file, std::uint32_t line, const std::string &message)
    : Error(file, line, "Not implemented: " + message) {}

}  // namespace primitiv
