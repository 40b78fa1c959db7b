#include "primitiv/text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "primitiv/text/jinja/limits.h"
#include "primitiv/text/jinja/printing.h"
#include "primitiv/text/jinja/strings.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Value::Kind;
using Variant = Value::Variant;

/// The items of a list that has a length and positions, as a generator has not.
const List &items_of(const Value &value) {
  PRIMITIV_REQUIRE(value.variant() != Variant::GENERATOR, "expected a list, got a generator; add \"| list\"");
  return value.list();
}

bool contains(const Value &whole, const Value &part) {
  if (whole.is(Kind::STRING)) return find(whole.string(), part.string()) != std::string::npos;
  if (whole.is(Kind::DICT)) return part.is(Kind::STRING) && whole.dict().find(part.string()) != nullptr;
  const Value items = sequence_of(whole);
  return std::ranges::any_of(items.list(), [&](const Value &item) { return are_equal(item, part); });
}

/// A string that the filter `safe` has not marked is escaped for HTML when it is added to one that it has.
std::string as_markup(const Value &text) {
  static constexpr std::pair<const char *, const char *> ENTITIES[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  std::string markup = text.string();
  if (text.variant() == Variant::MARKUP) return markup;
  for (const auto &[character, entity] : ENTITIES) markup = replace(markup, character, entity, -1);
  return markup;
}

Value concatenate(const Value &a, const Value &b) {
  if (a.variant() == Variant::MARKUP || b.variant() == Variant::MARKUP)
    return {as_markup(a) + as_markup(b), Variant::MARKUP};
  if (a.is(Kind::STRING)) return a.string() + b.string();
  List items = items_of(a);
  items.insert(items.end(), items_of(b).begin(), b.list().end());
  return {std::move(items), a.variant()};
}

Value repeat(const Value &sequence, std::int64_t times) {
  const std::size_t count = is_true(sequence) ? std::clamp<std::int64_t>(times, 0, MAX_STRING_SIZE + 1) : 0;
  if (sequence.is(Kind::STRING)) {
    require_size(count * sequence.string().size());
    std::string text;
    for (std::size_t i = 0; i < count; ++i) text += sequence.string();
    return text;
  }
  require_weight(count * sequence.weight());
  List items;
  for (std::size_t i = 0; i < count; ++i) items.insert(items.end(), items_of(sequence).begin(), sequence.list().end());
  return {std::move(items), sequence.variant()};
}

/// Division rounds down, and a remainder has the sign of the divisor.
std::int64_t integer_arithmetic(std::string_view symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*" || (symbol == "//" && b == -1)) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b != -1) {
    const bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "//" ? a / b - (rounds_up ? 1 : 0) : a % b + (rounds_up ? b : 0);
  }
  PRIMITIV_REQUIRE(!overflows, "an integer of more than 64 bits is not supported");
  return result;
}

Value arithmetic(std::string_view symbol, const Value &a, const Value &b) {
  PRIMITIV_REQUIRE(symbol != "**", "the operator ** is not supported");
  PRIMITIV_REQUIRE(symbol != "%" || !a.is(Kind::STRING), "formatting with % is not supported");
  const double x = a.number(), y = b.number();
  PRIMITIV_REQUIRE(y != 0 || (symbol[0] != '/' && symbol != "%"), "division by zero");
  if (symbol == "/") return x / y;
  if (a.is_integer() && b.is_integer()) return integer_arithmetic(symbol, a.integer(), b.integer());
  if (symbol == "+") return x + y;
  if (symbol == "-") return x - y;
  if (symbol == "*") return x * y;
  double remainder = std::fmod(x, y);
  if (remainder != 0 && (remainder < 0) != (y < 0)) remainder += y;
  return symbol == "%" ? remainder : std::round((x - remainder) / y);
}

/// Python finds a dict's method where a template may have meant a field of that name.
bool is_dict_method(std::string_view name) {
  return name == "items" || name == "keys" || name == "values" || name == "get" || name == "copy";
}

template <typename Sequence>
Sequence sliced(const Sequence &items, const Value &start, const Value &stop, const Value &step) {
  const std::int64_t size = std::ssize(items),
                     stride = step.is_absent() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  PRIMITIV_REQUIRE(stride != 0, "the step of a slice is zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1, highest = lowest + size;
  const auto place = [&](const Value &given, std::int64_t otherwise) {
    if (given.is_absent()) return otherwise;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const std::int64_t end = place(stop, stride > 0 ? highest : lowest);
  Sequence result;
  for (std::int64_t i = place(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end; i += stride)
    result.push_back(items[i]);
  return result;
}

}  // namespace

bool is_true(const Value &value) {
  if (value.is_number()) return value.number() != 0;
  if (value.is(Kind::STRING)) return !value.string().empty();
  if (value.is(Kind::LIST)) return value.variant() == Variant::GENERATOR || !value.list().empty();
  return value.is(Kind::DICT) ? value.dict().size() > 0 : !value.is_absent();
}

bool are_equal(const Value &a, const Value &b) {
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Kind::STRING: return a.string() == b.string();
    case Kind::LIST: return a.variant() == b.variant() && std::ranges::equal(a.list(), b.list(), are_equal);
    case Kind::DICT:
      return a.dict().size() == b.dict().size() && std::ranges::all_of(a.dict(), [&](const Dict::Entry &entry) {
               const Value *other = b.dict().find(entry.first);
               return other != nullptr && are_equal(entry.second, *other);
             });
    case Kind::NAMESPACE: return &a.dict() == &b.dict();
    case Kind::FUNCTION: return a.name() == b.name();
    default: return true;
  }
}

bool is_less(const Value &a, const Value &b) {
  if (a.is(Kind::STRING)) return a.string() < b.string();
  if (a.is_integer() && b.is_integer()) return a.integer() < b.integer();
  if (!a.is(Kind::LIST)) return a.number() < b.number();
  const auto [left, right] = std::ranges::mismatch(items_of(a), items_of(b), are_equal);
  return right != b.list().end() && (left == a.list().end() || is_less(*left, *right));
}

Value apply_operator(std::string_view symbol, const Value &a, const Value &b) {
  if (symbol == "==") return are_equal(a, b);
  if (symbol == "!=") return !are_equal(a, b);
  if (symbol == "<") return is_less(a, b);
  if (symbol == ">") return is_less(b, a);
  if (symbol == "<=") return is_less(a, b) || are_equal(a, b);
  if (symbol == ">=") return is_less(b, a) || are_equal(a, b);
  if (symbol == "in") return contains(b, a);
  if (symbol == "not in") return !contains(b, a);
  if (symbol == "~") return to_text(a) + to_text(b);
  const auto is_sequence = [](const Value &value) { return value.is(Kind::STRING) || value.is(Kind::LIST); };
  if (symbol == "+" && is_sequence(a)) return concatenate(a, b);
  if (symbol == "*" && is_sequence(a)) return repeat(a, b.integer());
  if (symbol == "*" && is_sequence(b)) return repeat(b, a.integer());
  return arithmetic(symbol, a, b);
}

Value sequence_of(const Value &value) {
  if (value.is(Kind::LIST)) return value;
  List items;
  if (value.is(Kind::DICT)) {
    for (const auto &[key, entry] : value.dict()) items.emplace_back(key);
  } else if (value.is(Kind::STRING)) {
    require_weight(value.string().size());
    for (const char32_t character : characters_of(value.string())) items.emplace_back(utf8_of({&character, 1}));
  } else if (!value.is(Kind::UNDEFINED)) {
    value.refuse("a list, a dict or a string");
  }
  return items;
}

std::size_t length_of(const Value &value) {
  if (value.is(Kind::STRING)) return value.string().size() - std::ranges::count_if(value.string(), is_continuation);
  if (value.is(Kind::DICT)) return value.dict().size();
  return value.is(Kind::UNDEFINED) ? 0 : items_of(value).size();
}

Value attribute_of(const Value &object, const std::string &name) {
  return object.is(Kind::DICT) && is_dict_method(name) ? Value::function("dict." + name) : item_of(object, name);
}

Value item_of(const Value &object, const Value &key) {
  if (object.is(Kind::UNDEFINED)) object.refuse("a value with items or attributes");
  if (key.is(Kind::STRING)) {
    const std::string &name = key.string();
    const Value *found = object.is(Kind::DICT) || object.is(Kind::NAMESPACE) ? object.dict().find(name) : nullptr;
    if (found != nullptr) return *found;
    return object.is(Kind::DICT) && is_dict_method(name) ? attribute_of(object, name) : Value::undefined(name);
  }
  if (!key.is_integer()) return {};
  const bool has_positions =
      object.is(Kind::STRING) || (object.is(Kind::LIST) && object.variant() != Variant::GENERATOR);
  const std::int64_t size = has_positions ? length_of(object) : 0,
                     index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return Value::undefined(fmt::format("item {}", key.integer()));
  return object.is(Kind::LIST) ? object.list()[index] : slice_of(object, index, index + 1, {});
}

Value slice_of(const Value &object, const Value &start, const Value &stop, const Value &step) {
  if (object.is(Kind::STRING)) return utf8_of(sliced(characters_of(object.string()), start, stop, step));
  return {sliced(items_of(object), start, stop, step), object.variant()};
}

}  // namespace primitiv::text::jinja
