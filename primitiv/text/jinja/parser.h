// Reads the subset of Jinja that chat templates use.
#pragma once

#include "primitiv/text/jinja/syntax.h"

namespace primitiv::text::jinja {

inline constexpr std::size_t MAX_SOURCE_SIZE = 1 << 20;

/// The template as a BLOCK. Errors in the syntax begin with the line.
Node parse(std::string_view source);

}  // namespace primitiv::text::jinja
