// Cuts a template into text and the words of its tags, with Jinja's options trim_blocks and lstrip_blocks.
#pragma once

#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

struct Token {
  enum class Kind { TEXT, OUTPUT_START, STATEMENT_START, TAG_END, NAME, SYMBOL, LITERAL, END };

  Kind kind;
  unsigned line;
  std::string text;
  Value value = {};  ///< Of a literal string or number.
};

/// The last token is END. Comments are dropped. Errors begin with the line.
std::vector<Token> tokenize(std::string_view source);

}  // namespace primitiv::text::jinja
