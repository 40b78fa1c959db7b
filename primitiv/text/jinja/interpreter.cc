// A template comes with a downloaded model, so it is not trusted. It can reach nothing but its variables, and each node
// pays for its work from a budget.
#include "primitiv/text/jinja/interpreter.h"

#include <algorithm>
#include <utility>

#include "primitiv/text/jinja/builtins.h"
#include "primitiv/text/jinja/limits.h"
#include "primitiv/text/jinja/operators.h"
#include "primitiv/text/jinja/printing.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Node::Kind;

/// A node costs 1, and an operation the weights of what it reads and makes.
constexpr std::size_t BUDGET = 5'000'000, BUDGET_PER_WEIGHT_OF_VARIABLES = 200;

/// The variables of the template, of one pass of a loop, or of one call of a macro.
struct Scope {
  const Scope *outer;
  Dict variables = {};
};

enum class Flow { NEXT, BREAK, CONTINUE };

Value loop_variable(const List &items, std::size_t index) {
  Dict loop;
  loop.set("index0", Value::count(index));
  loop.set("index", Value::count(index + 1));
  loop.set("first", index == 0);
  loop.set("last", index + 1 == items.size());
  loop.set("length", Value::count(items.size()));
  loop.set("revindex", Value::count(items.size() - index));
  loop.set("revindex0", Value::count(items.size() - index - 1));
  if (index > 0) loop.set("previtem", items[index - 1]);
  if (index + 1 < items.size()) loop.set("nextitem", items[index + 1]);
  return loop;
}

class Interpreter {
 public:
  explicit Interpreter(Dict variables) : globals_{nullptr, std::move(variables)} {
    for (const auto &[name, value] : globals_.variables) budget_ += BUDGET_PER_WEIGHT_OF_VARIABLES * value.weight();
  }

  std::string run(const Node &program) {
    try {
      execute(program, globals_);
    } catch (const Error &error) {
      PRIMITIV_FAIL("line {}: {}", line_, error.what());
    }
    return std::move(output_);
  }

 private:
  void spend(std::size_t cost) {
    PRIMITIV_REQUIRE(cost <= budget_, "it takes too many steps for a conversation of this size");
    budget_ -= cost;
  }

  const Value &paid_for(const Value &value) {
    require_weight(value.weight());
    spend(value.weight());
    return value;
  }

  void enter(const Node &node) {
    PRIMITIV_REQUIRE(++depth_ <= MAX_DEPTH, "macros and expressions are nested more than {} deep", MAX_DEPTH);
    spend(1 + node.name.size() / BYTES_PER_WEIGHT);
    if (node.children.empty()) line_ = node.line;
  }

  Flow execute(const Node &node, Scope &scope) {
    enter(node);
    const std::vector<Node> &parts = node.children;
    Flow flow = Flow::NEXT;
    switch (node.kind) {
      case Kind::BLOCK:
        for (auto part = parts.begin(); part != parts.end() && flow == Flow::NEXT; ++part) flow = execute(*part, scope);
        break;
      case Kind::OUTPUT: write(evaluate(parts[0], scope)); break;
      case Kind::IF: flow = branch(parts, scope); break;
      case Kind::FOR: flow = loop(parts, scope); break;
      case Kind::SET: assign(parts[0], evaluate(parts[1], scope), scope); break;
      case Kind::MACRO: define(node); break;
      default: flow = node.kind == Kind::BREAK ? Flow::BREAK : Flow::CONTINUE;
    }
    --depth_;
    return flow;
  }

  void write(const Value &value) { require_size(output_.append(to_text(paid_for(value))).size()); }

  Flow branch(const std::vector<Node> &parts, Scope &scope) {
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      if (is_true(evaluate(parts[i], scope))) return execute(parts[i + 1], scope);
    }
    return Flow::NEXT;
  }

  Flow loop(const std::vector<Node> &parts, const Scope &scope) {
    constexpr std::size_t COST_OF_A_PASS = 10;
    const Node &target = parts[0], &condition = parts[2], &body = parts[3], &otherwise = parts[4];
    const Value all = sequence_of(evaluate(parts[1], scope));
    List items;
    for (const Value &item : all.list()) {
      Scope pass = {&scope};
      assign(target, item, pass);
      if (is_true(evaluate(condition, pass))) items.push_back(item);
    }
    // As in Jinja, the `else` runs unless some pass reaches the end of the body.
    bool has_finished_a_pass = false;
    for (std::size_t i = 0; i < items.size(); ++i) {
      spend(COST_OF_A_PASS);
      Scope pass = {&scope};
      assign(target, items[i], pass);
      pass.variables.set("loop", loop_variable(items, i));
      const Flow flow = execute(body, pass);
      has_finished_a_pass = has_finished_a_pass || flow == Flow::NEXT;
      if (flow == Flow::BREAK) break;
    }
    Scope rest = {&scope};
    return has_finished_a_pass ? Flow::NEXT : execute(otherwise, rest);
  }

  void assign(const Node &target, const Value &value, Scope &scope) {
    spend(1 + target.name.size() / BYTES_PER_WEIGHT);
    if (target.kind == Kind::VARIABLE) return scope.variables.set(target.name, value);
    if (target.kind == Kind::ATTRIBUTE) return evaluate(target.children[0], scope).assign(target.name, value);
    const Value items = sequence_of(value);
    PRIMITIV_REQUIRE(items.list().size() == target.children.size(), "cannot unpack {} values into {} names",
                     items.list().size(), target.children.size());
    for (std::size_t i = 0; i < target.children.size(); ++i) assign(target.children[i], items.list()[i], scope);
  }

  void define(const Node &macro) {
    macros_[macro.name] = &macro;
    globals_.variables.set(macro.name, Value::function(macro.name));
  }

  Value evaluate(const Node &node, const Scope &scope) {
    enter(node);
    Value value = compute(node, scope);
    --depth_;
    return value;
  }

  Value compute(const Node &node, const Scope &scope) {
    const std::vector<Node> &parts = node.children;
    switch (node.kind) {
      case Kind::VARIABLE: return look_up(node.name, scope);
      case Kind::LIST:
      case Kind::TUPLE:
      case Kind::DICT: return collect(node, scope);
      case Kind::ATTRIBUTE: return attribute_of(evaluate(parts[0], scope), node.name);
      case Kind::ITEM:
      case Kind::SLICE: return subscript(node, scope);
      case Kind::CALL: return call(node, scope);
      case Kind::FILTER:
      case Kind::TEST: return filter(node, scope);
      case Kind::NOT: return !is_true(evaluate(parts[0], scope));
      case Kind::AND:
      case Kind::OR:
      case Kind::BINARY: return combine(node, scope);
      case Kind::COMPARISON: return compare(parts, scope);
      case Kind::CONDITIONAL: return evaluate(parts[is_true(evaluate(parts[0], scope)) ? 1 : 2], scope);
      case Kind::CAPTURE: return capture(parts[0], {&scope});
      default: return node.value;
    }
  }

  static Value look_up(const std::string &name, const Scope &innermost) {
    for (const Scope *scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const Value *found = scope->variables.find(name)) return *found;
    }
    return is_builtin_function(name) ? Value::function(name) : Value::undefined(name);
  }

  List evaluate_all(const Node &node, const Scope &scope) {
    List values;
    for (const Node &part : node.children) values.push_back(evaluate(part, scope));
    return values;
  }

  Value collect(const Node &node, const Scope &scope) {
    List items = evaluate_all(node, scope);
    if (node.kind != Kind::DICT)
      return paid_for({std::move(items), node.kind == Kind::TUPLE ? Value::Variant::TUPLE : Value::Variant::PLAIN});
    Dict entries;
    for (std::size_t i = 0; i < items.size(); i += 2) {
      PRIMITIV_REQUIRE(items[i].is(Value::Kind::STRING), "a key that is not a string is not supported");
      entries.set(paid_for(items[i]).string(), items[i + 1]);
    }
    return paid_for(std::move(entries));
  }

  /// What it costs to go through a value without looking into its items.
  static std::size_t shallow_weight(const Value &value) {
    return value.is(Value::Kind::LIST) ? value.list().size() : value.is(Value::Kind::STRING) ? value.weight() : 1;
  }

  Value subscript(const Node &node, const Scope &scope) {
    const List parts = evaluate_all(node, scope);
    if (node.kind == Kind::SLICE || parts[0].is(Value::Kind::STRING)) spend(shallow_weight(parts[0]));
    return node.kind == Kind::SLICE ? slice_of(parts[0], parts[1], parts[2], parts[3])
                                    : item_of(parts[0], paid_for(parts[1]));
  }

  Value combine(const Node &node, const Scope &scope) {
    Value left = evaluate(node.children[0], scope);
    if (node.kind != Kind::BINARY)
      return is_true(left) == (node.kind == Kind::OR) ? std::move(left) : evaluate(node.children[1], scope);
    const Value right = evaluate(node.children[1], scope);
    return paid_for(apply_operator(node.name, paid_for(left), paid_for(right)));
  }

  bool compare(const std::vector<Node> &parts, const Scope &scope) {
    Value left = evaluate(parts[0], scope);
    for (std::size_t i = 1; i < parts.size(); i += 2) {
      const std::string &symbol = parts[i].value.string();
      const Value right = evaluate(parts[i + 1], scope);
      if (!symbol.ends_with("in") || !right.is(Value::Kind::DICT)) paid_for(right);
      if (!apply_operator(symbol, paid_for(left), right).boolean()) return false;
      left = right;
    }
    return true;
  }

  /// The arguments are the children after the first.
  Arguments arguments_of(const Node &node, const Scope &scope) {
    Arguments arguments;
    for (auto part = node.children.begin() + 1; part != node.children.end(); ++part) {
      if (part->kind == Kind::KEYWORD) {
        arguments.named.set(part->name, paid_for(evaluate(part->children[0], scope)));
      } else if (part->kind == Kind::KEYWORDS) {
        const Value entries = paid_for(evaluate(part->children[0], scope));
        for (const auto &[name, value] : entries.dict()) arguments.named.set(name, value);
      } else {
        arguments.positional.push_back(paid_for(evaluate(*part, scope)));
      }
    }
    return arguments;
  }

  Value filter(const Node &node, const Scope &scope) {
    const Value operand = evaluate(node.children[0], scope);
    const Arguments arguments = arguments_of(node, scope);
    if (node.kind == Kind::TEST)
      return apply_test(node.name, node.children.size() > 1 ? paid_for(operand) : operand, arguments);
    // A loop over the messages may well ask for their number each time.
    if (node.name != "length" || operand.is(Value::Kind::STRING)) paid_for(operand);
    if (node.name != "length" && node.name != "trim" && operand.is(Value::Kind::STRING))
      spend(operand.string().size() / 4);
    return paid_for(apply_filter(node.name, operand, arguments));
  }

  Value call(const Node &node, const Scope &scope) {
    const Node &callee = node.children[0];
    const Value target = evaluate(callee.kind == Kind::ATTRIBUTE ? callee.children[0] : callee, scope);
    const Arguments arguments = arguments_of(node, scope);
    if (callee.kind == Kind::ATTRIBUTE) return paid_for(call_method(paid_for(target), callee.name, arguments));
    if (!target.is(Value::Kind::FUNCTION)) target.refuse("a macro or a supported function");
    const auto macro = macros_.find(target.name());
    return macro != macros_.end() ? call_macro(*macro->second, arguments)
                                  : paid_for(call_function(target.name(), arguments));
  }

  Value call_macro(const Node &macro, const Arguments &arguments) {
    Scope scope = {&globals_};
    std::size_t used = 0;
    for (std::size_t i = 0; i + 1 < macro.children.size(); ++i) {
      const Node &parameter = macro.children[i + 1];
      const Value *given =
          i < arguments.positional.size() ? &arguments.positional[i] : arguments.named.find(parameter.name);
      used += given != nullptr ? 1 : 0;
      scope.variables.set(parameter.name, given != nullptr ? *given : evaluate(parameter.children[0], scope));
    }
    PRIMITIV_REQUIRE(used == arguments.positional.size() + arguments.named.size(),
                     "the macro \"{}\" got an argument that it has no parameter for", macro.name);
    return capture(macro.children[0], std::move(scope));
  }

  Value capture(const Node &block, Scope scope) {
    std::string earlier = std::exchange(output_, {});
    execute(block, scope);
    return std::exchange(output_, std::move(earlier));
  }

  Scope globals_;
  StringMap<const Node *> macros_;
  std::string output_;
  std::size_t budget_ = BUDGET;
  unsigned depth_ = 0, line_ = 1;
};

}  // namespace

std::string render(const Node &program, Dict variables) { return Interpreter(std::move(variables)).run(program); }

}  // namespace primitiv::text::jinja
