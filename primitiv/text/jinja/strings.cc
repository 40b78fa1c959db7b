#include "primitiv/text/jinja/strings.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "primitiv/text/jinja/limits.h"

namespace primitiv::text::jinja {

namespace {

void append(List &parts, std::string_view part) {
  require_weight(parts.size());
  parts.emplace_back(part);
}

List split_at_spaces(std::string_view text, std::int64_t max_splits) {
  List parts;
  for (text = strip_start(text, is_python_space); !text.empty(); text = strip_start(text, is_python_space)) {
    const bool is_last = std::ssize(parts) == max_splits;
    const std::string_view rest = strip_start(text, [&](char32_t c) { return is_last || !is_python_space(c); });
    append(parts, text.substr(0, text.size() - rest.size()));
    text = rest;
  }
  return parts;
}

template <typename Number>
Value parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? Value(number) : Value();
}

bool ends_line(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 || c == 0x2029;
}

}  // namespace

std::size_t find(std::string_view text, std::string_view part, std::size_t start) {
  if (part.empty()) return start;
  const void *found = memmem(text.data() + start, text.size() - start, part.data(), part.size());
  return found != nullptr ? static_cast<const char *>(found) - text.data() : text.npos;
}

std::string strip(std::string_view text, const Value &characters, bool at_start, bool at_end) {
  std::u32string dropped = characters_of(characters.is_absent() ? "" : characters.string());
  std::ranges::sort(dropped);
  const auto is_dropped = [&](char32_t c) {
    return characters.is_absent() ? is_python_space(c) : std::ranges::binary_search(dropped, c);
  };
  if (at_start) text = strip_start(text, is_dropped);
  return std::string(at_end ? strip_end(text, is_dropped) : text);
}

List split(std::string_view text, const Value &separator, std::int64_t max_splits) {
  if (separator.is_absent()) return split_at_spaces(text, max_splits);
  const std::string &mark = separator.string();
  PRIMITIV_REQUIRE(!mark.empty(), "the separator is empty");
  List parts;
  for (std::size_t end = 0; std::ssize(parts) != max_splits && (end = find(text, mark)) != text.npos;) {
    append(parts, text.substr(0, end));
    text.remove_prefix(end + mark.size());
  }
  append(parts, text);
  return parts;
}

std::string replace(std::string_view text, std::string_view from, std::string_view to, std::int64_t count) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t next = 0; count != 0 && next <= text.size(); count -= count > 0 ? 1 : 0) {
    const std::size_t start = find(text, from, next);
    if (start == text.npos) break;
    require_size(result.append(text.substr(done, start - done)).append(to).size());
    next = done = start + from.size();
    if (from.empty()) next += next < text.size() ? character_size(text[next]) : 1;
  }
  return result.append(text.substr(done));
}

List split_lines(std::string_view text) {
  List lines;
  while (!text.empty()) {
    const std::string_view rest = strip_start(text, [](char32_t c) { return !ends_line(c); });
    append(lines, text.substr(0, text.size() - rest.size()));
    text = rest.substr(rest.empty() ? 0 : rest.starts_with("\r\n") ? 2 : character_size(rest[0]));
  }
  return lines;
}

std::string capitalize(std::string_view text) {
  const std::size_t first = text.empty() ? 0 : character_size(text[0]);
  return to_upper(text.substr(0, first)) + to_lower(text.substr(first));
}

std::string capitalize_words(std::string_view text, bool (*ends_word)(char32_t)) {
  std::string result;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
    while (end < text.size() && !ends_word(next_character(text, end))) continue;
    result += capitalize(text.substr(start, end - start));
  }
  return result;
}

Value parse_integer(std::string_view text) { return parse_number<std::int64_t>(text); }
Value parse_real(std::string_view text) { return parse_number<double>(text); }

}  // namespace primitiv::text::jinja
