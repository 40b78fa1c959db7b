// Recursive descent, with the precedence of Jinja's own parser.
#include "primitiv/text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "primitiv/base/require.h"
#include "primitiv/text/common/unicode.h"
#include "primitiv/text/jinja/lexer.h"

namespace primitiv::text::jinja {

namespace {

using Kind = Node::Kind;
using Nodes = std::vector<Node>;
using Words = std::initializer_list<std::string_view>;

/// Of brackets and blocks together. Each level takes a dozen calls.
constexpr unsigned MAX_NESTING = 64;

/// Braces would copy the subtrees.
template <typename... Parts>
Nodes nodes(Parts &&...parts) {
  Nodes list;
  (list.push_back(std::forward<Parts>(parts)), ...);
  return list;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Node run() {
    try {
      return block({});
    } catch (const Error &error) {
      PRIMITIV_FAIL("line {}: {}", peek().line, error.what());
    }
  }

 private:
  const Token &peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  bool is_at(Token::Kind kind) const { return peek().kind == kind; }
  bool is_at(Words words, std::size_t ahead = 0) const {
    const Token &token = peek(ahead);
    const bool is_word = token.kind == Token::Kind::NAME || token.kind == Token::Kind::SYMBOL;
    return is_word && std::ranges::count(words, token.text) > 0;
  }
  const Token &take() { return tokens_[next_++]; }
  bool skip(std::string_view word) {
    if (!is_at({word})) return false;
    ++next_;
    return true;
  }
  void expect(std::string_view word) { PRIMITIV_REQUIRE(skip(word), "expected \"{}\", got \"{}\"", word, peek().text); }
  const std::string &expect(Token::Kind kind, const char *what) {
    PRIMITIV_REQUIRE(is_at(kind), "expected {}, got \"{}\"", what, peek().text);
    return take().text;
  }
  const std::string &name() { return expect(Token::Kind::NAME, "a name"); }
  void end_tag() { expect(Token::Kind::TAG_END, "the end of the tag"); }

  Node make(Kind kind, Nodes children = {}, std::string name = {}, Value value = {}) const {
    unsigned depth = 1;
    for (const Node &child : children) depth = std::max(depth, child.depth + 1);
    PRIMITIV_REQUIRE(depth <= MAX_DEPTH, "the template is nested more than {} deep", MAX_DEPTH);
    const unsigned line = tokens_[next_ > 0 ? next_ - 1 : 0].line;
    return {kind, line, depth, std::move(name), std::move(children), std::move(value)};
  }
  Node literal(Value value = {}) const { return make(Kind::LITERAL, {}, {}, std::move(value)); }

  Node nested(Node (Parser::*parse)()) {
    PRIMITIV_REQUIRE(++nesting_ <= MAX_NESTING, "brackets and blocks are nested more than {} deep", MAX_NESTING);
    Node node = (this->*parse)();
    --nesting_;
    return node;
  }

  /// Reads up to the name of a statement among `ends`, or to the end of the template if there are none.
  Node block(Words ends) {
    Nodes statements;
    while (!is_at(Token::Kind::END)) {
      const Token &token = take();
      if (token.kind == Token::Kind::TEXT) {
        statements.push_back(make(Kind::OUTPUT, nodes(literal(token.text))));
        continue;
      }
      if (token.kind == Token::Kind::STATEMENT_START && is_at(ends)) return make(Kind::BLOCK, std::move(statements));
      const bool is_output = token.kind == Token::Kind::OUTPUT_START;
      statements.push_back(is_output ? make(Kind::OUTPUT, nodes(tuple())) : nested(&Parser::statement));
      end_tag();
    }
    PRIMITIV_REQUIRE(std::empty(ends), "\"{}\" is missing", *std::rbegin(ends));
    return make(Kind::BLOCK, std::move(statements));
  }

  /// The rest of a tag, and then the block up to one of `ends`.
  Node body(Words ends) {
    end_tag();
    return block(ends);
  }

  /// A body with variables of its own, and with the statement that ends it.
  Node scoped_body(std::string_view end) {
    const bool was_in_loop = std::exchange(is_in_loop_, false), was_global = std::exchange(is_global_, false);
    Node node = body({end});
    is_in_loop_ = was_in_loop;
    is_global_ = was_global;
    expect(end);
    return node;
  }

  /// Stops before the end of its last tag.
  Node statement() {
    const std::string &keyword = name();
    if (keyword == "if") return if_statement();
    if (keyword == "for") return for_statement();
    if (keyword == "set") return set_statement();
    if (keyword == "macro") return macro_statement();
    // This is transformers' mark around an answer.
    if (keyword == "generation")
      return make(Kind::OUTPUT, nodes(make(Kind::CAPTURE, nodes(scoped_body("endgeneration")))));
    PRIMITIV_REQUIRE(!keyword.starts_with("end") && !keyword.starts_with("el"), "\"{}\" is out of place", keyword);
    PRIMITIV_REQUIRE(keyword == "break" || keyword == "continue", "the statement \"{}\" is not supported", keyword);
    PRIMITIV_REQUIRE(is_in_loop_, "\"{}\" stands outside a loop", keyword);
    return make(keyword == "break" ? Kind::BREAK : Kind::CONTINUE);
  }

  Node if_statement() {
    Nodes parts;
    do {
      parts.push_back(tuple());
      parts.push_back(body({"elif", "else", "endif"}));
    } while (skip("elif"));
    if (skip("else")) {
      parts.push_back(literal(true));
      parts.push_back(body({"endif"}));
    }
    expect("endif");
    return make(Kind::IF, std::move(parts));
  }

  Node for_statement() {
    Nodes parts = nodes(target());
    expect("in");
    parts.push_back(nested(&Parser::disjunction));
    parts.push_back(skip("if") ? expression() : literal(true));
    PRIMITIV_REQUIRE(!is_at({"recursive"}), "a recursive loop is not supported");
    const bool was_in_loop = std::exchange(is_in_loop_, true), was_global = std::exchange(is_global_, false);
    parts.push_back(body({"else", "endfor"}));
    is_in_loop_ = was_in_loop;
    parts.push_back(skip("else") ? body({"endfor"}) : make(Kind::BLOCK));
    is_global_ = was_global;
    expect("endfor");
    return make(Kind::FOR, std::move(parts));
  }

  Node set_statement() {
    Node assigned = target();
    if (assigned.kind == Kind::VARIABLE && skip("."))
      assigned = make(Kind::ATTRIBUTE, nodes(std::move(assigned)), name());
    Node value = skip("=") ? tuple() : make(Kind::CAPTURE, nodes(scoped_body("endset")));
    return make(Kind::SET, nodes(std::move(assigned), std::move(value)));
  }

  Node macro_statement() {
    PRIMITIV_REQUIRE(is_global_, "a macro within a loop or another macro is not supported");
    const std::string &macro_name = name();
    Nodes parts = nodes(literal());
    expect("(");
    for (bool is_first = true; has_item(")", is_first);) {
      const std::string &parameter = name();
      parts.push_back(
          make(Kind::KEYWORD, nodes(skip("=") ? expression() : literal(Value::undefined(parameter))), parameter));
    }
    parts[0] = scoped_body("endmacro");
    return make(Kind::MACRO, std::move(parts), macro_name);
  }

  /// A name, or several that take a sequence apart.
  Node target() {
    Nodes parts;
    do {
      const bool has_brackets = skip("(");
      parts.push_back(has_brackets ? nested(&Parser::target) : make(Kind::VARIABLE, {}, name()));
      if (has_brackets) expect(")");
    } while (skip(","));
    return parts.size() == 1 ? std::move(parts[0]) : make(Kind::TUPLE, std::move(parts));
  }

  /// Steps to the next item of a list with commas, or else past its closing bracket.
  bool has_item(std::string_view closing, bool &is_first) {
    if (!std::exchange(is_first, false) && !is_at({closing})) expect(",");
    return !skip(closing);
  }

  /// An expression, or several with commas.
  Node tuple() {
    Nodes items = nodes(expression());
    if (!is_at({","})) return std::move(items[0]);
    while (skip(",") && !is_at({")"}) && !is_at(Token::Kind::TAG_END)) items.push_back(expression());
    return make(Kind::TUPLE, std::move(items));
  }

  Node expression() { return nested(&Parser::conditional); }

  Node conditional() {
    Node node = disjunction();
    while (skip("if")) {
      Node condition = disjunction(), otherwise = skip("else") ? expression() : literal();
      node = make(Kind::CONDITIONAL, nodes(std::move(condition), std::move(node), std::move(otherwise)));
    }
    return node;
  }

  /// Operands with operators of one precedence between them, which group from the left.
  Node chain(Kind kind, Words operators, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (is_at(operators)) {
      const std::string &symbol = take().text;
      Node right = (this->*operand)();
      node = make(kind, nodes(std::move(node), std::move(right)), symbol);
    }
    return node;
  }

  Node disjunction() { return chain(Kind::OR, {"or"}, &Parser::conjunction); }
  Node conjunction() { return chain(Kind::AND, {"and"}, &Parser::negation); }
  Node negation() { return skip("not") ? make(Kind::NOT, nodes(nested(&Parser::negation))) : comparison(); }

  bool is_at_comparison() const {
    return is_at({"==", "!=", "<", "<=", ">", ">=", "in"}) || (is_at({"not"}) && is_at({"in"}, 1));
  }

  Node comparison() {
    Nodes parts = nodes(sum());
    if (!is_at_comparison()) return std::move(parts[0]);
    while (is_at_comparison()) {
      const std::string negation = skip("not") ? "not " : "";
      parts.push_back(literal(negation + take().text));
      parts.push_back(sum());
    }
    return make(Kind::COMPARISON, std::move(parts));
  }

  Node sum() { return chain(Kind::BINARY, {"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain(Kind::BINARY, {"~"}, &Parser::product); }
  Node product() { return chain(Kind::BINARY, {"*", "/", "//", "%", "**"}, &Parser::filtered); }

  Node filtered() {
    Node node = signed_operand();
    while (is_at({"|", "is"})) node = take().text == "|" ? filter(std::move(node)) : test(std::move(node));
    return node;
  }

  Node filter(Node operand) {
    const std::string &filter_name = name();
    Nodes parts = nodes(std::move(operand));
    if (skip("(")) read_arguments(parts);
    return make(Kind::FILTER, std::move(parts), filter_name);
  }

  Node test(Node operand) {
    const bool is_negated = skip("not");
    const std::string &test_name = name();
    Nodes parts = nodes(std::move(operand));
    const bool is_at_value = is_at(Token::Kind::NAME) || is_at(Token::Kind::LITERAL) || is_at({"[", "{"});
    if (skip("(")) {
      read_arguments(parts);
    } else if (is_at_value && !is_at({"else", "or", "and"})) {
      parts.push_back(postfixed());
    }
    Node node = make(Kind::TEST, std::move(parts), test_name);
    return is_negated ? make(Kind::NOT, nodes(std::move(node))) : std::move(node);
  }

  Node signed_operand() {
    if (!is_at({"-", "+"})) return postfixed();
    const std::string &symbol = take().text;
    return make(Kind::BINARY, nodes(literal(Value::count(0)), nested(&Parser::signed_operand)), symbol);
  }

  Node postfixed() {
    Node node = primary();
    while (is_at({".", "[", "("})) {
      const std::string &symbol = take().text;
      Nodes parts = nodes(std::move(node));
      if (symbol == "(") {
        read_arguments(parts);
        node = make(Kind::CALL, std::move(parts));
      } else if (symbol == "[") {
        node = subscript(std::move(parts));
      } else if (is_at(Token::Kind::LITERAL) && peek().value.is_integer()) {
        parts.push_back(literal(take().value));
        node = make(Kind::ITEM, std::move(parts));
      } else {
        node = make(Kind::ATTRIBUTE, std::move(parts), name());
      }
    }
    return node;
  }

  /// `parts` holds the object.
  Node subscript(Nodes parts) {
    constexpr std::size_t PARTS_OF_A_SLICE = 4;
    parts.push_back(is_at({":"}) ? literal() : expression());
    const bool is_slice = is_at({":"});
    while (is_slice && parts.size() < PARTS_OF_A_SLICE)
      parts.push_back(skip(":") && !is_at({":", "]"}) ? expression() : literal());
    expect("]");
    return make(is_slice ? Kind::SLICE : Kind::ITEM, std::move(parts));
  }

  void read_arguments(Nodes &parts) {
    for (bool is_first = true; has_item(")", is_first);) {
      if (skip("**")) {
        parts.push_back(make(Kind::KEYWORDS, nodes(expression())));
      } else if (is_at({"="}, 1)) {
        const std::string &keyword = name();
        expect("=");
        parts.push_back(make(Kind::KEYWORD, nodes(expression()), keyword));
      } else {
        parts.push_back(expression());
      }
    }
  }

  Node primary() {
    if (is_at({"true", "True", "false", "False"})) return literal(take().text.ends_with("rue"));
    if (skip("none") || skip("None")) return literal(nullptr);
    if (is_at(Token::Kind::NAME)) return make(Kind::VARIABLE, {}, name());
    if (is_at(Token::Kind::LITERAL) && peek().value.is_number()) return literal(take().value);
    if (is_at(Token::Kind::LITERAL)) {
      std::string text;
      while (peek().value.is(Value::Kind::STRING)) text += take().value.string();
      return literal(std::move(text));
    }
    if (skip("(")) {
      Node node = is_at({")"}) ? make(Kind::TUPLE) : tuple();
      expect(")");
      return node;
    }
    PRIMITIV_REQUIRE(is_at({"[", "{"}), "expected a value, got \"{}\"", peek().text);
    const bool is_dict = take().text == "{";
    Nodes items;
    for (bool is_first = true; has_item(is_dict ? "}" : "]", is_first);) {
      items.push_back(expression());
      if (!is_dict) continue;
      expect(":");
      items.push_back(expression());
    }
    return make(is_dict ? Kind::DICT : Kind::LIST, std::move(items));
  }

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  unsigned nesting_ = 0;
  bool is_in_loop_ = false, is_global_ = true;
};

}  // namespace

Node parse(std::string_view source) {
  PRIMITIV_REQUIRE(source.size() <= MAX_SOURCE_SIZE, "it may have at most {} bytes, got {}", MAX_SOURCE_SIZE,
                   source.size());
  require_utf8(source, "it");
  return Parser(source).run();
}

}  // namespace primitiv::text::jinja
