// Finding a string or a regular expression in UTF-8. Oniguruma runs the expressions, as it does for `tokenizers`.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "primitiv/text/common/value.h"

struct re_pattern_buffer;

namespace primitiv::text {

/// The bytes from `start` up to `end`.
struct Span {
  std::size_t start, end;
};
using Spans = std::vector<Span>;

class Pattern {
 public:
  /// As tokenizer.json has it: {"String": ...} or {"Regex": ...}.
  static Pattern read(const Value &description);
  static Pattern literal(std::string text);
  static Pattern regex(std::string_view source);

  /// From left to right and without overlap. Throws if an expression backtracks far more than the text is long.
  Spans find_all(std::string_view text) const;
  /// Throws before the result grows past `max_size` bytes.
  std::string replace_all(std::string_view text, std::string_view replacement, std::size_t max_size) const;

 private:
  Spans search(std::string_view text) const;

  std::string literal_;
  std::shared_ptr<re_pattern_buffer> regex_;
};

}  // namespace primitiv::text
