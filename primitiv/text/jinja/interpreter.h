// Runs a template's syntax tree.
#pragma once

#include "primitiv/text/jinja/syntax.h"

namespace primitiv::text::jinja {

/// The output of the template. Errors begin with the line.
std::string render(const Node &program, Dict variables);

}  // namespace primitiv::text::jinja
