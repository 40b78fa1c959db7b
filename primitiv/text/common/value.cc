#include "primitiv/text/common/value.h"

#include <algorithm>
#include <limits>

#include "primitiv/base/require.h"

namespace primitiv::text {

namespace {

constexpr std::size_t MOST_UNINDEXED_ENTRIES = 16;

std::uint32_t saturated(std::uint64_t weight) {
  return std::min<std::uint64_t>(weight, std::numeric_limits<std::uint32_t>::max());
}

void require_storable(const Value &value) {
  PRIMITIV_REQUIRE(!value.is(Value::Kind::NAMESPACE), "a namespace inside another value is not supported");
}

}  // namespace

// These are not inline, since copies of them would be most of the library's code.
Value::Value(const Value &) noexcept = default;
Value::Value(Value &&) noexcept = default;
Value &Value::operator=(const Value &other) noexcept { return *this = Value(other); }  // It may be a part of this one.
Value &Value::operator=(Value &&) noexcept = default;
Value::~Value() = default;

Value::Value(std::string text, Variant variant)
    : kind_(Kind::STRING),
      variant_(variant),
      weight_(saturated(1 + text.size() / BYTES_PER_WEIGHT)),
      contents_(std::make_shared<std::string>(std::move(text))) {}

Value::Value(List items, Variant variant) : kind_(Kind::LIST), variant_(variant) {
  for (const Value &item : items) include(item);
  contents_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict entries) : kind_(Kind::DICT) {
  for (const auto &[key, value] : entries) {
    include(value);
    weight_ = saturated(std::uint64_t{weight_} + key.size() / BYTES_PER_WEIGHT);
  }
  contents_ = std::make_shared<Dict>(std::move(entries));
}

Value Value::make_namespace(Dict entries) {
  Value value(std::move(entries));
  value.kind_ = Kind::NAMESPACE;
  return value;
}

Value Value::named(Kind kind, std::string name) {
  Value value(std::move(name));
  value.kind_ = kind;
  return value;
}

void Value::include(const Value &part) {
  require_storable(part);
  PRIMITIV_REQUIRE(part.depth_ < MAX_VALUE_DEPTH, "values are nested more than {} deep", MAX_VALUE_DEPTH);
  depth_ = std::max<unsigned>(depth_, part.depth_ + 1);
  weight_ = saturated(std::uint64_t{weight_} + part.weight_);
}

void Value::refuse(std::string_view expected) const {
  static constexpr const char *NAMES[] = {"",         "null",   "a boolean", "an integer",  "a real number",
                                          "a string", "a list", "a dict",    "a namespace", "a function"};
  PRIMITIV_REQUIRE(!is(Kind::UNDEFINED), "\"{}\" is undefined, and must be {}", name(), expected);
  PRIMITIV_FAIL("expected {}, got {}", expected, NAMES[static_cast<int>(kind_)]);
}

bool Value::boolean() const {
  if (!is(Kind::BOOLEAN)) refuse("true or false");
  return integer_ != 0;
}

std::int64_t Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is(Kind::REAL) ? real_ : static_cast<double>(integer_);
}

const std::string &Value::string() const {
  if (!is(Kind::STRING)) refuse("a string");
  return *static_cast<const std::string *>(contents_.get());
}

const List &Value::list() const {
  if (!is(Kind::LIST)) refuse("a list");
  return *static_cast<const List *>(contents_.get());
}

const Dict &Value::dict() const {
  if (!is(Kind::DICT) && !is(Kind::NAMESPACE)) refuse("a dict");
  return *static_cast<const Dict *>(contents_.get());
}

std::string Value::name() const {
  if (!is(Kind::FUNCTION) && !is(Kind::UNDEFINED)) refuse("a function");
  return contents_ ? *static_cast<const std::string *>(contents_.get()) : "the value";
}

void Value::assign(const std::string &key, Value value) const {
  if (!is(Kind::NAMESPACE)) refuse("a namespace");
  require_storable(value);
  static_cast<Dict *>(contents_.get())->set(key, std::move(value));
}

Value Value::operator[](std::string_view key) const {
  const Value *found = dict().find(key);
  return found != nullptr ? *found : undefined(std::string(key));
}

Value Value::get(std::string_view key, const Value &otherwise) const {
  const Value *found = dict().find(key);
  return found != nullptr && !found->is_absent() ? *found : otherwise;
}

std::size_t Dict::position_of(std::string_view key) const {
  if (positions_.empty()) return std::ranges::find(entries_, key, &Entry::first) - entries_.begin();
  const auto found = positions_.find(key);
  return found != positions_.end() ? found->second : size();
}

const Value *Dict::find(std::string_view key) const {
  const std::size_t position = position_of(key);
  return position < size() ? &entries_[position].second : nullptr;
}

void Dict::set(std::string key, Value value) {
  if (const std::size_t position = position_of(key); position < size()) {
    entries_[position].second = std::move(value);
    return;
  }
  entries_.emplace_back(std::move(key), std::move(value));
  if (size() <= MOST_UNINDEXED_ENTRIES) return;
  for (std::size_t i = positions_.size(); i < size(); ++i) positions_.emplace(entries_[i].first, i);
}

}  // namespace primitiv::text
