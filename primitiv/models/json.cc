#include "primitiv/models/json.h"

#include <cfloat>
#include <cmath>
#include <nlohmann/json.hpp>

#include "primitiv/io/input_file.h"

namespace primitiv::models {
namespace {

using Value = nlohmann::json;

constexpr std::size_t MOST_FILE_BYTES = std::size_t{256} << 20;
constexpr int MOST_DEPTH = 64;

std::shared_ptr<const Value> shared(Value value) { return std::make_shared<const Value>(std::move(value)); }

/// Copying and printing JSON are recursive, so its depth needs a limit. The parser's callback could count it, but then
/// takes quadratic time on a list of objects.
bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size() && depth <= MOST_DEPTH; ++i) {
    const char c = text[i];
    if (c == '"') is_in_string = !is_in_string;
    if (c == '\\') ++i;
    if (!is_in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > MOST_DEPTH;
}

std::string shortened(const std::string &text, std::size_t most) {
  return text.size() <= most ? text : text.substr(0, most) + "...";
}

/// The parser's message without its code. The caller says which line it is if the text has only one.
std::string cause_of(const Value::exception &error, bool has_lines) {
  std::string cause = error.what();
  cause.erase(0, cause.find("] ") + 2);
  constexpr std::string_view FIRST_LINE = "parse error at line 1, ";
  if (!has_lines && cause.starts_with(FIRST_LINE)) cause.erase(0, FIRST_LINE.size());
  return shortened(cause, 200);
}

}  // namespace

Json::Json() {
  static const std::shared_ptr<const Value> null = shared(nullptr);
  value_ = null;
}
Json::Json(bool flag) : value_(shared(flag)) {}
Json::Json(std::uint32_t count) : value_(shared(count)) {}
Json::Json(double number) : value_(shared(number)) {}
Json::Json(const char *text) : value_(shared(text)) {}
Json::Json(const std::string &text) : value_(shared(text)) {}
Json::Json(std::shared_ptr<const Value> value, std::string place, std::string key)
    : value_(std::move(value)), place_(std::move(place)), key_(std::move(key)) {}

Json Json::list_of(const std::vector<Json> &items) {
  Value list = Value::array();
  for (const Json &item : items) list.push_back(*item.value_);
  return {shared(std::move(list)), "", ""};
}

Json Json::object_of(const Members &members) { return Json().with(members); }

Json Json::parse(std::string_view text, const std::string &place) {
  PRIMITIV_REQUIRE(!is_too_deep(text), "{}: it is nested more than {} deep", place, MOST_DEPTH);
  // The parser would take one for the end of the text.
  PRIMITIV_REQUIRE(text.find('\0') == text.npos, "{}: it is not valid JSON: it holds a zero byte", place);
  try {
    return {shared(Value::parse(text)), place, ""};
  } catch (const Value::exception &error) {
    PRIMITIV_FAIL("{}: it is not valid JSON: {}", place, cause_of(error, text.find('\n') != text.npos));
  }
}

Json Json::read(const std::string &path) {
  Json json =
      parse(io::naming_file("read", path, [&] { return io::InputFile(path).read_rest(MOST_FILE_BYTES); }), path);
  if (!json.is_object()) json.fail_to_be("an object");
  return json;
}

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_text() const { return value_->is_string(); }
bool Json::is_number() const { return value_->is_number(); }
bool Json::is_list() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }
bool Json::operator==(const Json &other) const { return *value_ == *other.value_; }
bool Json::contains(const std::string &key) const { return value_->contains(key); }

Json Json::operator[](const std::string &key) const {
  if (!is_null() && !is_object()) fail_to_be("an object");
  return {contains(key) ? std::shared_ptr<const Value>(value_, &value_->at(key)) : Json().value_, place_,
          key_.empty() ? key : key_ + "." + key};
}

bool Json::flag(bool usual) const {
  if (!is_null() && !value_->is_boolean()) fail_to_be("true or false");
  return is_null() ? usual : value_->get<bool>();
}

std::string Json::text(const std::optional<std::string> &usual) const {
  if (is_null() && usual) return *usual;
  if (!is_text()) fail_to_be("a string");
  return value_->get<std::string>();
}

std::int64_t Json::integer(std::int64_t least, std::int64_t most, std::optional<std::int64_t> usual) const {
  if (is_null() && usual && *usual >= least && *usual <= most) return *usual;
  const double found = is_number() ? value_->get<double>() : NAN;
  if (found != std::floor(found) || found < least || found > most)
    fail_to_be(fmt::format("from {} to {}", least, most));
  return static_cast<std::int64_t>(found);
}

double Json::number(std::optional<double> usual) const {
  if (is_null() && usual) return *usual;
  if (!is_number() || std::abs(value_->get<double>()) > FLT_MAX) fail_to_be("a number");
  return value_->get<double>();
}

double Json::positive(std::optional<double> usual) const {
  if (number(usual) < FLT_MIN) fail_to_be("positive");
  return number(usual);
}

float Json::probability(float usual) const {
  if (number(usual) < 0 || number(usual) > 1) fail_to_be("from 0 to 1");
  return static_cast<float>(number(usual));
}

std::vector<Json> Json::items() const {
  if (!is_null() && !is_list()) fail_to_be("a list");
  std::vector<Json> all;
  all.reserve(value_->size());
  for (const Value &item : *value_) all.push_back({{value_, &item}, place_, fmt::format("{}[{}]", key_, all.size())});
  return all;
}

std::vector<std::string> Json::keys() const {
  if (!is_null() && !is_object()) fail_to_be("an object");
  std::vector<std::string> all;
  for (auto member = value_->begin(); member != value_->end(); ++member) all.push_back(member.key());
  return all;
}

void Json::require(const Json &supported) const {
  if (!is_null() && *this != supported) refuse(supported.is_null() ? "" : supported.dump());
}

void Json::refuse(const std::string &supported) const {
  fail(shortened(dump(), 80) + " is not supported" + (supported.empty() ? "" : ", only " + supported));
}

void Json::fail(const std::string &complaint) const {
  PRIMITIV_FAIL("{}: {} {}", place_, key_.empty() ? "it" : key_, complaint);
}

void Json::fail_to_be(const std::string &expected) const {
  fail(fmt::format("must be {}, got {}", expected, is_null() ? "none" : shortened(dump(), 80)));
}

Json Json::with(const Members &members) const {
  if (!is_null() && !is_object()) fail_to_be("an object");
  Value object = is_null() ? Value::object() : *value_;
  for (const auto &[key, member] : members) object[key] = *member.value_;
  return {shared(std::move(object)), place_, key_};
}

Json Json::without(const std::vector<std::string> &keys) const {
  Value object = *with({}).value_;
  for (const std::string &key : keys) object.erase(key);
  return {shared(std::move(object)), place_, key_};
}

std::string Json::dump() const { return value_->dump(-1, ' ', false, Value::error_handler_t::replace); }
std::string Json::file_text() const { return value_->dump(2, ' ', false, Value::error_handler_t::replace) + "\n"; }

}  // namespace primitiv::models
