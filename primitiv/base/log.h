// Messages on standard error. PRIMITIV_LOG sets the level: trace, debug, info, warn (the default), error or off.
#pragma once

#include <fmt/format.h>

#include <string_view>

#include "primitiv/base/format_text.h"

namespace primitiv::logging {

enum class Level { TRACE, DEBUG, INFO, WARN };

bool enabled(Level level);
void write(Level level, std::string_view message);

template <typename... Values>
void print(Level level, fmt::format_string<const Values &...> format, const Values &...values) {
  if (enabled(level)) write(level, fmt::vformat(detail::format_text(format), fmt::make_format_args(values...)));
}

}  // namespace primitiv::logging

#define PRIMITIV_LOG(level, ...) ::primitiv::logging::print(::primitiv::logging::Level::level, __VA_ARGS__)
