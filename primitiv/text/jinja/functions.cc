// The global functions of Jinja and of transformers, and the methods of strings and dicts.
#include <algorithm>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "primitiv/text/jinja/builtins.h"
#include "primitiv/text/jinja/limits.h"
#include "primitiv/text/jinja/operators.h"
#include "primitiv/text/jinja/printing.h"
#include "primitiv/text/jinja/strings.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Value::Kind;

/// As in Jinja's sandbox.
constexpr std::size_t MAX_RANGE = 100'000;

Value range(const Arguments &arguments) {
  const List given = arguments.bind({"start", "stop", "step"});
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = given[has_start ? 1 : 0].integer(), step = or_default(given[2], Value::count(1)).integer();
  PRIMITIV_REQUIRE(step != 0, "the step of a range is zero");
  List numbers;
  for (std::int64_t i = has_start ? given[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    PRIMITIV_REQUIRE(numbers.size() < MAX_RANGE, "a range may have at most {} numbers", MAX_RANGE);
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return numbers;
}

/// The local time, with English names.
std::string format_now(const std::string &format) {
  const std::time_t now = std::time(nullptr);
  std::tm parts = {};
  localtime_r(&now, &parts);
  require_weight(format.size());
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::put_time(&parts, format.c_str());
  return text.str();
}

bool has_affix(std::string_view text, const Value &affixes, bool at_start) {
  const List all = affixes.is(Kind::LIST) ? affixes.list() : List(1, affixes);
  return std::ranges::any_of(all, [&](const Value &affix) {
    return at_start ? text.starts_with(affix.string()) : text.ends_with(affix.string());
  });
}

Value call_string_method(const std::string &text, const std::string &name, const Arguments &arguments) {
  const Value all = std::int64_t{-1};
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return strip(text, arguments.bind({"chars"})[0], name != "rstrip", name != "lstrip");
  if (name == "startswith" || name == "endswith")
    return has_affix(text, arguments.bind({"affix"})[0], name == "startswith");
  if (name == "split") {
    const List given = arguments.bind({"sep", "maxsplit"});
    return split(text, given[0], or_default(given[1], all).integer());
  }
  if (name == "replace") {
    const List given = arguments.bind({"old", "new", "count"});
    return replace(text, given[0].string(), given[1].string(), or_default(given[2], all).integer());
  }
  if (name == "find") {
    const std::size_t place = find(text, arguments.bind({"sub"})[0].string());
    return place == text.npos ? all : Value::count(length_of(text.substr(0, place)));
  }
  if (name == "join") return apply_filter("join", arguments.bind({"iterable"})[0], {List(1, text), {}});
  if (name == "upper" || name == "lower" || name == "capitalize") return apply_filter(name, text, arguments);
  PRIMITIV_REQUIRE(name == "title" || name == "splitlines", "the method \"{}\" of a string is not supported", name);
  arguments.bind({});
  if (name == "splitlines") return split_lines(text);
  return capitalize_words(text,
                          [](char32_t c) { return !has_category(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); });
}

Value call_dict_method(const Value &object, const std::string &name, const Arguments &arguments) {
  if (name == "get") {
    const List given = arguments.bind({"key", "default"});
    const Value *found = given[0].is(Kind::STRING) ? object.dict().find(given[0].string()) : nullptr;
    return found != nullptr ? *found : arguments.positional.size() > 1 ? given[1] : nullptr;
  }
  PRIMITIV_REQUIRE(name == "items" || name == "keys" || name == "values" || name == "copy",
                   "the method \"{}\" of a dict is not supported", name);
  arguments.bind({});
  if (name == "copy") return object;
  if (name == "items") return apply_filter("items", object, {}).list();
  List parts;
  for (const auto &[key, value] : object.dict()) parts.push_back(name == "keys" ? key : value);
  return parts;
}

}  // namespace

List Arguments::bind(std::initializer_list<std::string_view> parameters) const {
  PRIMITIV_REQUIRE(positional.size() <= parameters.size(), "at most {} arguments are supported here, got {}",
                   parameters.size(), positional.size());
  List values = positional;
  values.resize(parameters.size());
  for (const auto &[name, value] : named) {
    const std::size_t position = std::ranges::find(parameters, name) - parameters.begin();
    PRIMITIV_REQUIRE(position < parameters.size(), "the argument \"{}\" is not supported here", name);
    values[position] = value;
  }
  return values;
}

Value call_method(const Value &object, const std::string &name, const Arguments &arguments) {
  if (object.is(Kind::STRING)) return call_string_method(object.string(), name, arguments);
  if (object.is(Kind::DICT)) return call_dict_method(object, name, arguments);
  object.refuse(fmt::format("a string or a dict for the method \"{}\"", name));
}

bool is_builtin_function(std::string_view name) {
  return name == "raise_exception" || name == "strftime_now" || name == "range" || name == "namespace" ||
         name == "dict";
}

Value call_function(const std::string &name, const Arguments &arguments) {
  PRIMITIV_REQUIRE(is_builtin_function(name), "the function \"{}\" is not supported", name);
  PRIMITIV_REQUIRE(name != "raise_exception", "{}", to_text(arguments.bind({"message"})[0]));
  if (name == "strftime_now") return format_now(arguments.bind({"format"})[0].string());
  if (name == "range") return range(arguments);
  Dict entries = or_default(Arguments{arguments.positional, {}}.bind({"mapping"})[0], Dict()).dict();
  for (const auto &[key, value] : arguments.named) entries.set(key, value);
  return name == "dict" ? Value(std::move(entries)) : Value::make_namespace(std::move(entries));
}

}  // namespace primitiv::text::jinja
