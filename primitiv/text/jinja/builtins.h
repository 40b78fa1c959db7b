// The filters, tests, methods and functions that a template may use. Any other is refused by name.
#pragma once

#include <initializer_list>

#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

struct Arguments {
  /// A value for each parameter, which is undefined if it was not given. Throws for an argument that fits none.
  List bind(std::initializer_list<std::string_view> parameters) const;

  List positional;
  Dict named;
};

/// The argument if it was given and is not none, and otherwise the default.
inline Value or_default(const Value &argument, const Value &otherwise) {
  return argument.is_absent() ? otherwise : argument;
}

Value apply_filter(const std::string &name, const Value &operand, const Arguments &arguments);
bool apply_test(const std::string &name, const Value &operand, const Arguments &arguments);
Value call_method(const Value &object, const std::string &name, const Arguments &arguments);

bool is_builtin_function(std::string_view name);
Value call_function(const std::string &name, const Arguments &arguments);

}  // namespace primitiv::text::jinja
