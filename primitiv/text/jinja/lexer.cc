#include "primitiv/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "primitiv/base/require.h"
#include "primitiv/text/common/unicode.h"
#include "primitiv/text/jinja/strings.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Token::Kind;

bool is_digit(char32_t c) { return c >= '0' && c <= '9'; }
bool is_in_name(char32_t c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Every line end becomes "\n", and the last is dropped.
std::string normalize_line_ends(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(normalize_line_ends(source)), rest_(source_) {}

  std::vector<Token> run() {
    try {
      while (read_text()) read_tag();
    } catch (const Error &error) {
      PRIMITIV_FAIL("line {}: {}", line_, error.what());
    }
    add(Kind::END, "the end of the template");
    return std::move(tokens_);
  }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }
  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  std::string_view take_while(bool (*holds)(char32_t)) { return take(rest_.size() - strip_start(rest_, holds).size()); }
  char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  void add(Kind kind, std::string_view text, Value value = {}) {
    tokens_.push_back({kind, line_, std::string(text), std::move(value)});
  }

  /// Reads up to the next tag, and returns whether there is one.
  bool read_text() {
    std::size_t size = rest_.find('{');
    while (size != rest_.npos && peek(size + 1) != '{' && peek(size + 1) != '%' && peek(size + 1) != '#')
      size = rest_.find('{', size + 1);
    const bool starts_line = rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view text = take(size);
    if (peek(2) == '-') {
      text = strip_end(text, is_python_space);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const std::string_view unindented = strip_end(text, [](char32_t c) { return c != '\n' && is_python_space(c); });
      if (unindented.empty() ? starts_line : unindented.ends_with('\n')) text = unindented;
    }
    if (!text.empty()) add(Kind::TEXT, text);
    return !rest_.empty();
  }

  void read_tag() {
    const std::string_view opening = take(2);
    if (peek() == '-' || peek() == '+') take(1);
    if (opening == "{#") {
      const std::size_t size = rest_.find("#}");
      PRIMITIV_REQUIRE(size != rest_.npos, "a comment is not closed");
      take(size > 0 && (rest_[size - 1] == '-' || rest_[size - 1] == '+') ? size - 1 : size);
      skip_closing("#}");
      return;
    }
    const std::string_view closing = opening == "{{" ? "}}" : "%}";
    add(opening == "{{" ? Kind::OUTPUT_START : Kind::STATEMENT_START, opening);
    // Within a dict, "}}" closes no tag.
    for (int open_braces = 0;;) {
      take_while(is_python_space);
      PRIMITIV_REQUIRE(!rest_.empty(), "a tag is not closed with \"{}\"", closing);
      if (open_braces <= 0 && skip_closing(closing)) break;
      open_braces += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
      read_word();
    }
    add(Kind::TAG_END, closing);
  }

  bool skip_closing(std::string_view closing) {
    const bool is_block = closing != "}}";
    const char sign = peek() == '-' || (peek() == '+' && is_block) ? peek() : '\0';
    if (!rest_.substr(sign != '\0' ? 1 : 0).starts_with(closing)) return false;
    take(closing.size() + (sign != '\0' ? 1 : 0));
    if (sign == '-') take_while(is_python_space);
    if (sign == '\0' && is_block) skip("\n");
    return true;
  }

  void read_word() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_digit(peek())) return read_number();
    if (is_in_name(peek())) return add(Kind::NAME, take_while(is_in_name));
    for (const char *symbol : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (skip(symbol)) return add(Kind::SYMBOL, symbol);
    }
    add(Kind::SYMBOL, take(character_size(peek())));
  }

  void read_number() {
    const bool is_index = tokens_.back().text == ".";  // As in `rows.0.1`.
    std::string text(take_while(is_digit));
    const std::size_t integer_size = text.size();
    const auto take_digits_after = [&](std::size_t prefix) {
      if (is_index || !is_digit(peek(prefix))) return;
      text += take(prefix);
      text += take_while(is_digit);
    };
    if (peek() == '.') take_digits_after(1);
    if (peek() == 'e' || peek() == 'E') take_digits_after(peek(1) == '-' || peek(1) == '+' ? 2 : 1);
    const Value number = text.size() == integer_size ? parse_integer(text) : parse_real(text);
    PRIMITIV_REQUIRE(number.is_number(), "the number {} is too large", text);
    add(Kind::LITERAL, text, number);
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      PRIMITIV_REQUIRE(!rest_.empty(), "a string is not closed");
      if (skip("\\")) {
        read_escape(text);
      } else {
        text += take(1);
      }
    }
    add(Kind::LITERAL, "a string", std::move(text));
  }

  /// Reads what follows a backslash, as Python does.
  void read_escape(std::string &text) {
    constexpr std::string_view LETTERS = "\\'\"abfnrtv", MEANINGS = "\\'\"\a\b\f\n\r\t\v";
    const char letter = peek();
    if (skip("\n")) return;
    if (const std::size_t i = LETTERS.find(letter); i != LETTERS.npos) {
      take(1);
      text += MEANINGS[i];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      take(1);
      const std::size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      append_character(text, read_code(16, digits, digits));
    } else if (letter >= '0' && letter <= '7') {
      append_character(text, read_code(8, 1, 3));
    } else {
      PRIMITIV_REQUIRE(letter != 'N', "the escape \\N is not supported");
      text += '\\';
    }
  }

  char32_t read_code(int base, std::size_t least_digits, std::size_t most_digits) {
    const std::string_view digits = rest_.substr(0, most_digits);
    std::uint32_t code = 0;
    const std::size_t count =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data();
    PRIMITIV_REQUIRE(count >= least_digits && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff),
                     "a string has an escape that names no character");
    take(count);
    return code;
  }

  std::string source_;
  std::string_view rest_;
  unsigned line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(source).run(); }

}  // namespace primitiv::text::jinja
