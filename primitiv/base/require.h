// How the library checks its input. A message names the operation, the rule and the values.
#pragma once

#include <fmt/format.h>

#include "primitiv/base/error.h"
#include "primitiv/base/format_text.h"

namespace primitiv::detail {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args values);

template <typename... Values>
[[noreturn, gnu::cold]] void fail(fmt::format_string<const Values &...> format, const Values &...values) {
  throw_error(format_text(format), fmt::make_format_args(values...));
}

/// The text to show a user for any exception. That is `what()`, except for std::bad_alloc, which only gives its name.
std::string message_of(const std::exception &error);

}  // namespace primitiv::detail

#define PRIMITIV_FAIL(...) ::primitiv::detail::fail(__VA_ARGS__)

/// The message's arguments are evaluated only on failure.
#define PRIMITIV_REQUIRE(condition, ...) ((condition) ? void() : PRIMITIV_FAIL(__VA_ARGS__))
