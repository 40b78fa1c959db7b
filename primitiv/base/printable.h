// Making a message safe to show on a terminal, whatever file names or file contents it quotes.
#pragma once

#include <string>
#include <string_view>

namespace primitiv::detail {

/// The message with an escape such as \x1b for each control character, invisible character and byte that is not UTF-8.
/// Line ends and tabs stay, except between double quotes, where names stand. A second call changes nothing.
std::string printable(std::string_view message);

}  // namespace primitiv::detail
