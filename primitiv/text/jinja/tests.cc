// Jinja's tests, such as `x is defined`.
#include "primitiv/base/require.h"
#include "primitiv/text/jinja/builtins.h"
#include "primitiv/text/jinja/operators.h"

namespace primitiv::text::jinja {

bool apply_test(const std::string &name, const Value &operand, const Arguments &arguments) {
  using Kind = Value::Kind;
  static constexpr std::pair<std::string_view, std::string_view> COMPARISONS[] = {
      {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
      {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};
  for (const auto &[word, symbol] : COMPARISONS) {
    if (name == word || name == symbol) return apply_operator(symbol, operand, arguments.bind({"other"})[0]).boolean();
  }
  const auto is_multiple_of = [&](const Value &divisor) { return !is_true(apply_operator("%", operand, divisor)); };
  if (name == "divisibleby") return is_multiple_of(arguments.bind({"num"})[0]);

  const bool is_iterable =
      operand.is(Kind::STRING) || operand.is(Kind::LIST) || operand.is(Kind::DICT) || operand.is(Kind::UNDEFINED);
  const std::pair<std::string_view, bool> properties[] = {
      {"defined", !operand.is(Kind::UNDEFINED)},
      {"undefined", operand.is(Kind::UNDEFINED)},
      {"none", operand.is(Kind::NONE)},
      {"boolean", operand.is(Kind::BOOLEAN)},
      {"true", operand.is(Kind::BOOLEAN) && operand.boolean()},
      {"false", operand.is(Kind::BOOLEAN) && !operand.boolean()},
      {"integer", operand.is(Kind::INTEGER)},
      {"float", operand.is(Kind::REAL)},
      {"number", operand.is_number()},
      {"string", operand.is(Kind::STRING)},
      {"mapping", operand.is(Kind::DICT)},
      {"iterable", is_iterable},
      {"sequence", is_iterable && operand.variant() != Value::Variant::GENERATOR},
      {"even", name == "even" && is_multiple_of(Value::count(2))},
      {"odd", name == "odd" && !is_multiple_of(Value::count(2))}};
  for (const auto &[word, holds] : properties) {
    if (name != word) continue;
    arguments.bind({});
    return holds;
  }
  PRIMITIV_FAIL("the test \"{}\" is not supported", name);
}

}  // namespace primitiv::text::jinja
