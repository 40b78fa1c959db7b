// The JSON of configurations and data sets. A value knows where it stands, so every error names the file and the key.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace primitiv::models {

/// A value that never changes, and is cheap to copy. A key that is absent gives null. Each getter returns `usual` for
/// null, and throws if there is none or the value is of another kind.
class Json {
 public:
  static constexpr std::uint32_t MOST_SIZE = 1 << 24;
  using Members = std::vector<std::pair<std::string, Json>>;

  Json();
  Json(bool flag);
  Json(std::uint32_t count);
  Json(double number);
  Json(const char *text);
  Json(const std::string &text);
  static Json list_of(const std::vector<Json> &items);
  static Json object_of(const Members &members);

  /// `place` begins each error about the value, and is usually a file's name. Throws if it is nested over 64 deep.
  static Json parse(std::string_view text, const std::string &place);
  /// A file of at most 256 MiB that holds an object.
  static Json read(const std::string &path);

  bool is_null() const;
  bool is_text() const;
  bool is_number() const;
  bool is_list() const;
  bool is_object() const;
  bool operator==(const Json &other) const;
  /// Whether the key is there, even as null.
  bool contains(const std::string &key) const;
  Json operator[](const std::string &key) const;
  /// This value, or `other` if it is null.
  Json or_else(const Json &other) const { return is_null() ? other : *this; }

  bool flag(bool usual) const;
  std::string text(const std::optional<std::string> &usual = {}) const;
  /// A whole number from `least` to `most`.
  std::int64_t integer(std::int64_t least, std::int64_t most, std::optional<std::int64_t> usual = {}) const;
  std::uint32_t size(std::optional<std::uint32_t> usual = {}, std::uint32_t most = MOST_SIZE) const {
    return integer(1, most, usual);
  }
  std::uint32_t count(std::uint32_t usual = 0) const { return integer(0, INT32_MAX, usual); }
  /// A number within the range of a float.
  double number(std::optional<double> usual = {}) const;
  double positive(std::optional<double> usual = {}) const;
  /// A number from 0 to 1.
  float probability(float usual = 0) const;
  /// Null has no items and no keys.
  std::vector<Json> items() const;
  std::vector<std::string> keys() const;

  /// Throws unless the value is null or `supported`.
  void require(const Json &supported) const;
  /// Throws that the value is not supported, and says what is if `supported` is not empty.
  [[noreturn]] void refuse(const std::string &supported = "") const;
  /// Throws an error about this value. `complaint` continues a sentence that begins with its key.
  [[noreturn]] void fail(const std::string &complaint) const;

  /// A copy of this object, or of an empty one in place of null, with these members.
  Json with(const Members &members) const;
  Json without(const std::vector<std::string> &keys) const;
  /// On one line.
  std::string dump() const;
  /// Indented, for a file.
  std::string file_text() const;

 private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string place, std::string key);
  [[noreturn]] void fail_to_be(const std::string &expected) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string place_, key_;
};

}  // namespace primitiv::models
