// GPT-2's way of spelling every byte as a visible character, so that a vocabulary of strings covers all bytes.
#pragma once

#include <string>
#include <string_view>

namespace primitiv::text {

/// A byte stands for itself if it is a visible character of Latin-1, and the others take U+0100 and on, in order.
std::string spell_bytes(std::string_view bytes);
/// Appends the bytes that the token spells. One with other characters, as an added token may have, is appended as it
/// is.
void append_spelt_bytes(std::string &bytes, std::string_view token);

}  // namespace primitiv::text
