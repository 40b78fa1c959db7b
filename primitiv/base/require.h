// How the library checks its input. A message names the operation, the rule and the values.
#pragma once

#include <fmt/format.h>

#include "primitiv/base/error.h"

namespace primitiv::detail {

[[noreturn]] void throw_error(const char *file, std::uint32_t line, fmt::string_view format, fmt::format_args values);

template <typename... Values>
[[noreturn, gnu::cold]] void fail(const char *file, std::uint32_t line, fmt::format_string<const Values &...> format,
                                  const Values &...values) {
  throw_error(file, line, format, fmt::make_format_args(values...));
}

/// `what()` without an Error's file and line, to be quoted in another message.
std::string message_of(const std::exception &error);

}  // namespace primitiv::detail

#define PRIMITIV_FAIL(...) ::primitiv::detail::fail(__FILE__, __LINE__, __VA_ARGS__)

/// The message's arguments are evaluated only on failure.
#define PRIMITIV_REQUIRE(condition, ...) ((condition) ? void() : PRIMITIV_FAIL(__VA_ARGS__))
