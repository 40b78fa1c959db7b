// The parser reports events, from which this builds the Value. No other file of the library compiles the parser.
#include "primitiv/text/common/json.h"

#include <nlohmann/json.hpp>

#include "primitiv/base/require.h"

namespace primitiv::text {

namespace {

class Builder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool truth) { return add(truth); }
  bool number_integer(std::int64_t number) { return add(number); }
  bool number_unsigned(std::uint64_t number) {
    return number >> 63 == 0 ? add(static_cast<std::int64_t>(number)) : add(static_cast<double>(number));
  }
  bool number_float(double number, const std::string & /*spelling*/) { return add(number); }
  bool string(const std::string &text) { return add(text); }
  static bool binary(const nlohmann::json::binary_t & /*bytes*/) { return false; }

  bool start_object(std::size_t /*size*/) { return open(true); }
  bool start_array(std::size_t /*size*/) { return open(false); }
  bool key(const std::string &name) {
    open_.back().key = name;
    return true;
  }
  bool end_object() { return close(std::move(open_.back().entries)); }
  bool end_array() { return close(std::move(open_.back().items)); }

  static bool parse_error(std::size_t /*place*/, const std::string & /*token*/, const std::exception &error) {
    constexpr std::size_t MOST_QUOTED = 200;
    const std::string_view message = error.what();
    PRIMITIV_FAIL("it is not JSON: {}", message.substr(message.find("] ") + 2, MOST_QUOTED));
  }

  const Value &result() const { return result_; }

 private:
  struct Container {
    bool is_object;
    List items = {};
    Dict entries = {};
    std::string key = {};
  };

  bool open(bool is_object) {
    PRIMITIV_REQUIRE(open_.size() < MAX_VALUE_DEPTH, "values are nested more than {} deep", MAX_VALUE_DEPTH);
    open_.push_back({is_object});
    return true;
  }

  bool close(Value value) {
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Value value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (Container &parent = open_.back(); parent.is_object) {
      parent.entries.set(std::move(parent.key), std::move(value));
    } else {
      parent.items.push_back(std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
  Value result_;
};

}  // namespace

Value parse_json(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return builder.result();
}

}  // namespace primitiv::text
