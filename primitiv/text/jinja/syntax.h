// The syntax tree of a template.
#pragma once

#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

/// The deepest tree, and the deepest nesting of its evaluation through macros. Each `+` of a sum is one level.
inline constexpr unsigned MAX_DEPTH = 400;

struct Node {
  /// The comments say what `children` holds. A part that is left out is a LITERAL that is undefined.
  enum class Kind {
    LITERAL,      ///< Nothing; it is `value`.
    VARIABLE,     ///< Nothing; it is `name`.
    LIST,         ///< The items.
    TUPLE,        ///< The items.
    DICT,         ///< Keys and values in turn.
    ATTRIBUTE,    ///< The object, whose attribute is `name`.
    ITEM,         ///< The object and the key.
    SLICE,        ///< The object, the start, the stop and the step.
    CALL,         ///< The function and the arguments.
    KEYWORD,      ///< The value of the argument or the default of the parameter `name`.
    KEYWORDS,     ///< A dict of arguments, as in `f(**options)`.
    FILTER,       ///< The operand and the arguments of the filter `name`.
    TEST,         ///< The operand and the arguments of the test `name`.
    NOT,          ///< The operand.
    AND,          ///< Both operands.
    OR,           ///< Both operands.
    BINARY,       ///< Both operands of the operator `name`.
    COMPARISON,   ///< Operands with a literal operator between each two, as in `0 <= i < n`.
    CONDITIONAL,  ///< The condition, and the values if it holds and if not.
    CAPTURE,      ///< A block, whose output is the value.

    BLOCK,     ///< The statements.
    OUTPUT,    ///< The expression.
    IF,        ///< Conditions and their blocks in turn.
    FOR,       ///< The target, the sequence, the condition, the body, and the block for no items.
    SET,       ///< The target and the value.
    MACRO,     ///< The body and the parameters of the macro `name`.
    BREAK,     ///< Nothing.
    CONTINUE,  ///< Nothing.
  };

  Kind kind;
  unsigned line, depth;
  std::string name;
  std::vector<Node> children;
  Value value;
};

}  // namespace primitiv::text::jinja
