// Lower-cases ASCII text, for comparing names whatever their case.
#pragma once

#include <string>
#include <string_view>

namespace primitiv::data {

/// Changes A to Z alone, in any locale.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char &c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace primitiv::data
