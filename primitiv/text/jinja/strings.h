// Python's operations on strings, which filters and methods share.
#pragma once

#include "primitiv/text/common/unicode.h"
#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

/// Python counts four separators of ASCII as spaces too.
inline bool is_python_space(char32_t c) { return is_whitespace(c) || (c >= 0x1c && c <= 0x1f); }

/// As `text.find(part, start)`, but in linear time.
std::size_t find(std::string_view text, std::string_view part, std::size_t start = 0);
/// Strips the characters of a string, or spaces if `characters` is absent.
std::string strip(std::string_view text, const Value &characters, bool at_start, bool at_end);
/// Splits at a string, or at runs of spaces if `separator` is absent. A negative `max_splits` sets no limit.
List split(std::string_view text, const Value &separator, std::int64_t max_splits);
/// A negative `count` replaces all.
std::string replace(std::string_view text, std::string_view from, std::string_view to, std::int64_t count);
List split_lines(std::string_view text);
std::string capitalize(std::string_view text);
/// Capitalizes each stretch that follows a character for which `ends_word` holds.
std::string capitalize_words(std::string_view text, bool (*ends_word)(char32_t));

/// The number that the whole text spells, or else a value that is undefined.
Value parse_integer(std::string_view text);
Value parse_real(std::string_view text);

}  // namespace primitiv::text::jinja
