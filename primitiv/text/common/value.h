// A value of JSON or of a template. The types are Python's, since templates are written for Python's Jinja.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace primitiv::text {

class Value;
class Dict;
using List = std::vector<Value>;

/// The deepest nesting of lists and dicts. It bounds every recursion over a value.
inline constexpr unsigned MAX_VALUE_DEPTH = 100;
/// A string weighs one unit for every so many bytes.
inline constexpr std::size_t BYTES_PER_WEIGHT = 16;

/// A copy shares the contents, which never change, except those of a namespace. No value can hold a namespace, so there
/// are no cycles. Each accessor throws if the value is of another kind.
class Value {
 public:
  enum class Kind : std::uint8_t { UNDEFINED, NONE, BOOLEAN, INTEGER, REAL, STRING, LIST, DICT, NAMESPACE, FUNCTION };
  /// Python's types that behave almost like a list or a string.
  enum class Variant : std::uint8_t { PLAIN, TUPLE, GENERATOR, MARKUP };

  Value() = default;
  Value(std::nullptr_t) : kind_(Kind::NONE) {}
  Value(bool truth) : kind_(Kind::BOOLEAN), integer_(truth ? 1 : 0) {}
  Value(std::int64_t number) : kind_(Kind::INTEGER), integer_(number) {}
  Value(double number) : kind_(Kind::REAL), real_(number) {}
  Value(std::string text, Variant variant = Variant::PLAIN);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char *text) : Value(std::string(text)) {}
  Value(List items, Variant variant = Variant::PLAIN);
  Value(Dict entries);
  static Value count(std::size_t number) { return static_cast<std::int64_t>(number); }
  /// What a missing variable or field gives. `name` is for the error that using it causes.
  static Value undefined(std::string name) { return named(Kind::UNDEFINED, std::move(name)); }
  static Value function(std::string name) { return named(Kind::FUNCTION, std::move(name)); }
  static Value make_namespace(Dict entries);

  Value(const Value &) noexcept;
  Value(Value &&) noexcept;
  Value &operator=(const Value &) noexcept;
  Value &operator=(Value &&) noexcept;
  ~Value();

  Kind kind() const { return kind_; }
  Variant variant() const { return variant_; }
  bool is(Kind kind) const { return kind_ == kind; }
  /// Whether it is missing or null.
  bool is_absent() const { return is(Kind::UNDEFINED) || is(Kind::NONE); }
  /// As in Python, a boolean is an integer too.
  bool is_integer() const { return is(Kind::BOOLEAN) || is(Kind::INTEGER); }
  bool is_number() const { return is_integer() || is(Kind::REAL); }
  /// A measure of the work of writing it out, in which shared parts count each time.
  std::size_t weight() const { return weight_; }

  bool boolean() const;
  std::int64_t integer() const;
  double number() const;
  const std::string &string() const;
  const List &list() const;
  /// The entries of a dict or a namespace.
  const Dict &dict() const;
  /// Of a function, or of what is undefined.
  std::string name() const;
  /// Sets an entry of a namespace, for all its copies.
  void assign(const std::string &key, Value value) const;

  /// A dict's entry, which is undefined if it is missing.
  Value operator[](std::string_view key) const;
  /// A dict's entry, or `otherwise` if that is missing or null.
  Value get(std::string_view key, const Value &otherwise) const;
  /// Throws that `expected`, such as "a string", should have stood here.
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  static Value named(Kind kind, std::string name);
  void include(const Value &part);

  Kind kind_ = Kind::UNDEFINED;
  Variant variant_ = Variant::PLAIN;
  std::uint8_t depth_ = 0;
  std::uint32_t weight_ = 1;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<void> contents_;
};

/// Lets a map with string keys be searched with a string_view.
struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;
};
template <typename Mapped>
using StringMap = std::unordered_map<std::string, Mapped, StringHash, std::equal_to<>>;

/// Values by name, in the order in which the names were first set.
class Dict {
 public:
  using Entry = std::pair<std::string, Value>;

  const Value *find(std::string_view key) const;
  void set(std::string key, Value value);

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::size_t position_of(std::string_view key) const;

  std::vector<Entry> entries_;
  StringMap<std::size_t> positions_;  ///< Empty while there are so few entries that a search is faster.
};

}  // namespace primitiv::text
