// Writing a value as Python does.
#pragma once

#include <optional>

#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

/// As `str`. What is undefined is empty.
std::string to_text(const Value &value);

/// The options of `json.dumps`.
struct JsonStyle {
  bool escapes_non_ascii = false, sorts_keys = false;
  std::optional<std::string> indent = {};
  std::string item_separator = ", ", key_separator = ": ";
};
std::string to_json(const Value &value, const JsonStyle &style);

}  // namespace primitiv::text::jinja
