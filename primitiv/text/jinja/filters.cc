// Jinja's filters, such as `x | trim`, with transformers' version of `tojson`.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "primitiv/text/jinja/builtins.h"
#include "primitiv/text/jinja/limits.h"
#include "primitiv/text/jinja/operators.h"
#include "primitiv/text/jinja/printing.h"
#include "primitiv/text/jinja/strings.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Value::Kind;
using Variant = Value::Variant;
using Filter = Value (*)(const Value &, const Arguments &);

List list_of(const Value &value) { return sequence_of(value).list(); }
Value generator(List items) { return {std::move(items), Variant::GENERATOR}; }

/// Follows a path such as "function.name" from an item. Without one, it is the item itself.
Value follow(Value item, const Value &path) {
  if (!path.is(Kind::STRING)) return path.is_absent() ? item : item_of(item, path);
  for (const Value &part : split(path.string(), ".", -1))
    item = item_of(item, or_default(parse_integer(part.string()), part));
  return item;
}

Value sort_key(const Value &value, const Value &is_case_sensitive) {
  return value.is(Kind::STRING) && !is_true(is_case_sensitive) ? to_lower(value.string()) : value;
}

/// A stable sort. A tree stays sound where keys such as NaN have no order.
List sorted(const List &items, const Value &path, const Value &is_case_sensitive, bool is_reversed) {
  const auto precedes = [=](const Value &a, const Value &b) { return is_reversed ? is_less(b, a) : is_less(a, b); };
  std::multimap<Value, const Value *, decltype(precedes)> order(precedes);
  for (const Value &item : items) order.emplace(sort_key(follow(item, path), is_case_sensitive), &item);
  List result;
  for (const auto &[key, item] : order) result.push_back(*item);
  return result;
}

/// The arguments without the first `count`, for the test or the filter that those name.
Arguments after(const Arguments &arguments, std::size_t count) {
  PRIMITIV_REQUIRE(arguments.positional.size() >= count, "an argument is missing");
  return {List(arguments.positional.begin() + static_cast<std::ptrdiff_t>(count), arguments.positional.end()),
          arguments.named};
}

/// Refuses work that is the product of the sizes of a list and of the arguments that each item is given.
void require_affordable(const List &items, const Arguments &arguments) {
  require_weight(items.size() * (Value(arguments.positional).weight() + Value(arguments.named).weight()) / 8);
}

template <bool KEEPS, bool BY_ATTRIBUTE>
Value select(const Value &operand, const Arguments &arguments) {
  const Arguments rest = after(arguments, BY_ATTRIBUTE ? 1 : 0);
  const Arguments of_test = after(rest, rest.positional.empty() ? 0 : 1);
  const List items = is_true(operand) ? list_of(operand) : List();
  require_affordable(items, arguments);
  List kept;
  for (const Value &item : items) {
    const Value tested = BY_ATTRIBUTE ? follow(item, arguments.positional[0]) : item;
    const bool holds =
        rest.positional.empty() ? is_true(tested) : apply_test(rest.positional[0].string(), tested, of_test);
    if (holds == KEEPS) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value map(const Value &operand, const Arguments &arguments) {
  List items = is_true(operand) ? list_of(operand) : List();
  require_affordable(items, arguments);
  std::size_t weight = 0;
  for (Value &item : items) {
    if (arguments.positional.empty()) {
      const List given = arguments.bind({"attribute", "default"});
      item = follow(item, given[0]);
      if (item.is(Kind::UNDEFINED) && !given[1].is_absent()) item = given[1];
    } else {
      PRIMITIV_REQUIRE(arguments.positional[0].string() != "map", "\"map\" of \"map\" is not supported");
      item = apply_filter(arguments.positional[0].string(), item, after(arguments, 1));
    }
    require_weight(weight += item.weight());
  }
  return generator(std::move(items));
}

Value join(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"d", "attribute"}), items = list_of(operand);
  require_affordable(items, arguments);
  const std::string separator = to_text(given[0]);
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += separator;
    require_size(text.append(to_text(follow(items[i], given[1]))).size());
  }
  return text;
}

Value items(const Value &operand) {
  if (operand.is(Kind::UNDEFINED)) return generator({});
  List pairs;
  for (const auto &[key, value] : operand.dict()) pairs.emplace_back(List{key, value}, Variant::TUPLE);
  return generator(std::move(pairs));
}

Value sort(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"reverse", "case_sensitive", "attribute"}), all = list_of(operand);
  require_affordable(all, arguments);
  return sorted(all, given[2], given[1], is_true(given[0]));
}

Value dictsort(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"case_sensitive", "by", "reverse"});
  const Value part = Value::count(are_equal(given[1], "value") ? 1 : 0);
  return sorted(items(operand).list(), part, given[0], is_true(given[2]));
}

Value unique(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"case_sensitive", "attribute"}), all = list_of(operand);
  require_affordable(all, arguments);
  std::set<std::string> seen;
  List kept;
  for (const Value &item : all) {
    if (seen.insert(to_text(List(1, sort_key(follow(item, given[1]), given[0])))).second) kept.push_back(item);
  }
  return generator(std::move(kept));
}

std::string indentation(const Value &width) {
  return width.is(Kind::STRING) ? width.string() : apply_operator("*", " ", width.integer()).string();
}

Value tojson(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style = {.escapes_non_ascii = is_true(given[0]), .sorts_keys = is_true(given[3])};
  if (!given[1].is_absent()) {
    style.indent = indentation(given[1]);
    style.item_separator = ",";
  }
  if (!given[2].is_absent()) {
    style.item_separator = item_of(given[2], Value::count(0)).string();
    style.key_separator = item_of(given[2], Value::count(1)).string();
  }
  return to_json(operand, style);
}

Value indent(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"width", "first", "blank"}), lines = split_lines(operand.string() + '\n');
  const std::string margin = indentation(or_default(given[0], Value::count(4)));
  std::string text;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) text += '\n';
    if (i == 0 ? is_true(given[1]) : is_true(given[2]) || is_true(lines[i])) text += margin;
    require_size(text.append(lines[i].string()).size());
  }
  return text;
}

Value fall_back(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"default_value", "boolean"});
  const bool is_missing = operand.is(Kind::UNDEFINED) || (is_true(given[1]) && !is_true(operand));
  return !is_missing ? operand : arguments.positional.empty() && given[0].is(Kind::UNDEFINED) ? "" : given[0];
}

Value trim(const Value &operand, const Arguments &arguments) {
  return strip(to_text(operand), arguments.bind({"chars"})[0], true, true);
}

Value replace_text(const Value &operand, const Arguments &arguments) {
  const List given = arguments.bind({"old", "new", "count"});
  return replace(to_text(operand), to_text(given[0]), to_text(given[1]),
                 given[2].is_absent() ? -1 : given[2].integer());
}

/// The operand as a number, or else a value that is undefined.
Value number_of(const Value &operand) {
  if (operand.is(Kind::UNDEFINED)) operand.refuse("a number or a string");
  if (!operand.is(Kind::STRING)) return operand.is_number() ? operand : Value();
  const std::string text = strip(operand.string(), {}, true, true);
  return or_default(parse_integer(text), parse_real(text));
}

Value to_integer(const Value &operand, const Arguments &arguments) {
  const Value number = number_of(operand), otherwise = or_default(arguments.bind({"default"})[0], Value::count(0));
  if (!number.is(Kind::REAL)) return number.is_integer() ? number.integer() : otherwise;
  PRIMITIV_REQUIRE(std::abs(number.number()) < 0x1p63, "an integer of more than 64 bits is not supported");
  return static_cast<std::int64_t>(number.number());
}

Value to_real(const Value &operand, const Arguments &arguments) {
  const Value number = number_of(operand), otherwise = or_default(arguments.bind({"default"})[0], 0.0);
  return number.is_number() ? number.number() : otherwise;
}

Value reverse(const Value &operand) {
  const Value backwards = std::int64_t{-1};
  if (operand.is(Kind::STRING)) return slice_of(operand, {}, {}, backwards);
  const Value reversed = slice_of(list_of(operand), {}, {}, backwards);
  return operand.variant() == Variant::GENERATOR ? reversed : generator(reversed.list());
}

Value title(const Value &operand) {
  return capitalize_words(to_text(operand), [](char32_t c) {
    return is_python_space(c) || std::u32string_view(U"-({[<").find(c) != std::u32string_view::npos;
  });
}

constexpr std::pair<std::string_view, Filter> FILTERS[] = {
    {"d", fall_back},
    {"default", fall_back},
    {"dictsort", dictsort},
    {"float", to_real},
    {"indent", indent},
    {"int", to_integer},
    {"join", join},
    {"map", map},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", replace_text},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"tojson", tojson},
    {"trim", trim},
    {"unique", unique},
};

constexpr std::pair<std::string_view, Value (*)(const Value &)> FILTERS_WITHOUT_ARGUMENTS[] = {
    {"abs", [](const Value &x) { return apply_operator(x.number() < 0 ? "-" : "+", Value::count(0), x); }},
    {"capitalize", [](const Value &x) { return Value(capitalize(to_text(x))); }},
    {"count", [](const Value &x) { return Value::count(length_of(x)); }},
    {"first", [](const Value &x) { return item_of(list_of(x), Value::count(0)); }},
    {"items", items},
    {"last", [](const Value &x) { return item_of(list_of(x), std::int64_t{-1}); }},
    {"length", [](const Value &x) { return Value::count(length_of(x)); }},
    {"list", [](const Value &x) { return Value(list_of(x)); }},
    {"lower", [](const Value &x) { return Value(to_lower(to_text(x))); }},
    {"max", [](const Value &x) { return item_of(sorted(list_of(x), {}, {}, true), Value::count(0)); }},
    {"min", [](const Value &x) { return item_of(sorted(list_of(x), {}, {}, false), Value::count(0)); }},
    {"reverse", reverse},
    {"safe", [](const Value &x) { return Value(to_text(x), Variant::MARKUP); }},
    {"string", [](const Value &x) { return x.is(Kind::STRING) ? x : Value(to_text(x)); }},
    {"title", title},
    {"upper", [](const Value &x) { return Value(to_upper(to_text(x))); }},
};

}  // namespace

Value apply_filter(const std::string &name, const Value &operand, const Arguments &arguments) {
  for (const auto &[word, filter] : FILTERS) {
    if (name == word) return filter(operand, arguments);
  }
  for (const auto &[word, filter] : FILTERS_WITHOUT_ARGUMENTS) {
    if (name != word) continue;
    arguments.bind({});
    return filter(operand);
  }
  PRIMITIV_FAIL("the filter \"{}\" is not supported", name);
}

}  // namespace primitiv::text::jinja
