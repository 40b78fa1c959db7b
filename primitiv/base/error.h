// The exceptions that the library throws.
#pragma once

#if __cplusplus < 202002L
#error "primitiv needs C++20 or later: compile with -std=c++20"
#endif

#include <cstdint>
#include <exception>
#include <sstream>
#include <string>

namespace primitiv {

/// Any failure of the library. `what()` is "file: line: message".
class Error : public std::exception {
 public:
  Error(const std::string &file, std::uint32_t line, const std::string &message);
  const char *what() const noexcept override { return text_.c_str(); }

 private:
  std::string text_;
};

/// An operation that the object does not offer.
class NotImplementedError : public Error {
 public:
  NotImplementedError(const std::string &file, std::uint32_t line, const std::string &message);
};

}  // namespace primitiv

/// Throws an Error whose message is streamed: `PRIMITIV_THROW_ERROR("got " << n)`.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a chain of << operands.
#define PRIMITIV_THROW_ERROR(streamed)                                   \
  {                                                                      \
    std::ostringstream primitiv_message;                                 \
    primitiv_message << streamed;                                        \
    throw ::primitiv::Error(__FILE__, __LINE__, primitiv_message.str()); \
  }
// NOLINTEND(bugprone-macro-parentheses)
