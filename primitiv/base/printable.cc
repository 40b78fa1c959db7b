#include "primitiv/base/printable.h"

#include <fmt/format.h>

#include <algorithm>

namespace primitiv::detail {

std::string printable(std::string_view message) {
  std::string text;
  bool is_in_quotes = false;
  const auto stays = [&](char c) { return (c >= ' ' && c <= '~') || (!is_in_quotes && (c == '\n' || c == '\t')); };
  while (!message.empty()) {
    const std::string_view run(message.begin(), std::ranges::find_if(message, stays));
    if (run.empty()) {
      const bool is_quote = message[0] == '"' && !text.ends_with('\\');
      if (is_quote) is_in_quotes = !is_in_quotes && message.find('"', 1) != std::string_view::npos;
      text += message[0];
      message.remove_prefix(1);
    } else {
      std::string quoted;
      fmt::format_to(std::back_inserter(quoted), "{:?}", run);  // Not fmt::format: see throw_error.
      text.append(quoted, 1, quoted.size() - 2);
      message.remove_prefix(run.size());
    }
  }
  return text;
}

}  // namespace primitiv::detail
