// The exceptions that the library throws.
#pragma once

#if __cplusplus < 202002L
#error "primitiv needs C++20 or later: compile with -std=c++20"
#endif

#include <cstdint>
#include <exception>
#include <sstream>
#include <string>

#include "primitiv/base/api.h"

/// Shapes, tensors, devices, graphs, parameters and models: the classes that every program uses.
namespace primitiv {

/// The exception for every failure of the library. Its message names the operation, the rule that was broken and the
/// values, as in "matmul: inner sizes must agree, got [3,4]x1 and [5,2]x1".
class PRIMITIV_API Error : public std::exception {
 public:
  /// An error whose `what()` is the message. Control characters are escaped, so that it is safe to print.
  explicit Error(const std::string &message);
  /// An error that names a place in your own program: `what()` is "file: line: message".
  Error(const std::string &file, std::uint32_t line, const std::string &message);
  /// The message, which is valid for as long as the error lives.
  const char *what() const noexcept override;

 private:
  std::string text_;
};

/// For your own operators and other classes to throw when they do not support an operation.
class PRIMITIV_API NotImplementedError : public Error {
 public:
  /// An error whose `what()` is "file: line: Not implemented: message".
  NotImplementedError(const std::string &file, std::uint32_t line, const std::string &message);
};

}  // namespace primitiv

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a chain of << operands.
/// Throws an Error that begins with your file and line. The message is streamed: `PRIMITIV_THROW_ERROR("got " << n)`.
#define PRIMITIV_THROW_ERROR(streamed)                                   \
  {                                                                      \
    std::ostringstream primitiv_message;                                 \
    primitiv_message << streamed;                                        \
    throw ::primitiv::Error(__FILE__, __LINE__, primitiv_message.str()); \
  }
// NOLINTEND(bugprone-macro-parentheses)
