#include "frontend/script/source_parser.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "frontend/script/lexer.h"
#include "ir/support/limits.h"

namespace relight {
namespace {

using ast::Expression;
using ast::Statement;

enum Precedence : uint8_t { Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Sign, Power };

struct BinaryOperator {
  Precedence precedence;
  std::string_view name;
};

const std::map<std::string_view, BinaryOperator>& binary_operators() {
  static const std::map<std::string_view, BinaryOperator> all{
      {"or", {Or, "or"}},
      {"and", {And, "and"}},
      {"is", {Comparison, "aten::__is__"}},
      {"==", {Comparison, "aten::eq"}},
      {"!=", {Comparison, "aten::ne"}},
      {"<", {Comparison, "aten::lt"}},
      {"<=", {Comparison, "aten::le"}},
      {">", {Comparison, "aten::gt"}},
      {">=", {Comparison, "aten::ge"}},
      {"|", {BitOr, "aten::__or__"}},
      {"^", {BitXor, "aten::__xor__"}},
      {"&", {BitAnd, "aten::__and__"}},
      {"<<", {Shift, "aten::__lshift__"}},
      {">>", {Shift, "aten::__rshift__"}},
      {"+", {Sum, "aten::add"}},
      {"-", {Sum, "aten::sub"}},
      {"*", {Product, "aten::mul"}},
      {"/", {Product, "aten::div"}},
      {"//", {Product, "aten::floordiv"}},
      {"%", {Product, "aten::remainder"}},
      {"@", {Product, "aten::matmul"}},
      {"**", {Power, "aten::pow"}},
  };
  return all;
}

bool is_number(const Token& token) {
  const std::string_view word = token.text;
  return token.kind == Token::Kind::Number || word == "inf" || word == "nan" || word == "infj" || word == "nanj";
}

template <class... Parts>
std::vector<Expression> list_of(Parts... parts) {
  std::vector<Expression> list;
  (list.push_back(std::move(parts)), ...);
  return list;
}

class Parser {
 public:
  explicit Parser(const std::shared_ptr<const Source>& source) : source_(source), tokens_(tokenize(source)) {}

  std::vector<Statement> statements_until(Token::Kind end) {
    std::vector<Statement> list;
    while (!accept(end)) {
      if (!starts_with_target() && (accept("import") || accept("pass"))) {
        while (!accept(Token::Kind::Newline)) advance();
      } else {
        list.push_back(statement());
      }
    }
    return list;
  }

  Expression expression() {
    const Nesting nesting(*this);
    const uint32_t begin = offset();
    Expression value = binary(Or);
    if (!accept("if")) return value;
    Expression condition = binary(Or);
    expect("else");
    return make(Expression::Kind::Choice, begin, list_of(std::move(condition), std::move(value), expression()));
  }

 private:
  /// Counts levels of the tree, which every later stage walks by recursion, for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser), outer_(parser.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { parser_.depth_ = outer_; }

    void deepen() const {
      check_stack();
      if (++parser_.depth_ > Limits::current().nesting)
        fail_at_limit(&Limits::nesting, "the depth of nesting in " + parser_.source_->file);
    }

   private:
    Parser& parser_;
    int outer_;
  };

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  uint32_t offset() const { return static_cast<uint32_t>(peek().text.data() - source_->text.data()); }

  std::string_view advance() {
    if (peek().kind == Token::Kind::End) fail("the code ends too early");
    previous_end_ = offset() + peek().text.size();
    return tokens_[position_++].text;
  }

  bool accept(Token::Kind kind) {
    if (peek().kind != kind) return false;
    ++position_;
    return true;
  }

  bool accept(std::string_view text) { return peek().text == text && !advance().empty(); }

  void expect(std::string_view text) {
    if (!accept(text)) fail(fmt::format("expected '{}'", text));
  }

  std::string name() {
    if (peek().kind != Token::Kind::Name) fail("expected a name");
    return std::string(advance());
  }

  [[noreturn]] void fail(std::string message) const {
    fail_at({source_, offset(), static_cast<uint32_t>(offset() + peek().text.size())}, std::move(message));
  }

  Expression make(Expression::Kind kind, uint32_t begin, std::vector<Expression> parts = {},
                  std::string name = {}) const {
    return {kind, {source_, begin, previous_end_}, std::move(name), std::move(parts)};
  }

  Expression literal(uint32_t begin, IValue value) const {
    return {.kind = Expression::Kind::Literal, .range = {source_, begin, previous_end_}, .literal = std::move(value)};
  }

  template <class Item>
  void items_until(std::string_view close, Item item) {
    while (!accept(close)) {
      item();
      if (peek().text != close && !accept(",")) fail(fmt::format("expected ',' or '{}'", close));
    }
  }

  // Statements.

  std::vector<Statement> suite() {
    expect(":");
    if (!accept(Token::Kind::Newline) || !accept(Token::Kind::Indent)) fail("expected an indented block");
    return statements_until(Token::Kind::Dedent);
  }

  /// Whether the line declares or assigns a plain name. That of an attribute can be any word, even `inf` or `pass`.
  bool starts_with_target() const {
    return peek().kind == Token::Kind::Name && (peek(1).text == ":" || peek(1).text == "=");
  }

  Statement begin_statement(Statement::Kind kind) const {
    return {.kind = kind, .range = {source_, offset(), static_cast<uint32_t>(offset() + peek().text.size())}};
  }

  Statement statement() {
    static const std::map<std::string_view, Statement::Kind> compounds{
        {"if", Statement::Kind::If},      {"elif", Statement::Kind::If},   {"while", Statement::Kind::While},
        {"for", Statement::Kind::For},    {"with", Statement::Kind::With}, {"def", Statement::Kind::Def},
        {"class", Statement::Kind::Class}};
    const auto compound = compounds.find(peek().text);
    if (compound == compounds.end() || starts_with_target()) return simple_statement();

    const Nesting nesting(*this);
    Statement result = begin_statement(compound->second);
    advance();
    header(result);
    result.body = suite();
    if (result.kind == Statement::Kind::If && peek().text == "elif") {
      result.otherwise.push_back(statement());
    } else if (result.kind == Statement::Kind::If && accept("else")) {
      result.otherwise = suite();
    }
    return result;
  }

  void header(Statement& statement) {
    switch (statement.kind) {
      case Statement::Kind::Class:
        statement.name = name();
        if (accept("(")) items_until(")", [&] { statement.type = expression(); });
        break;
      case Statement::Kind::Def:
        statement.name = name();
        statement.parameters = parameters();
        if (accept("->")) statement.type = expression();
        break;
      case Statement::Kind::For:
        statement.target = expression();
        expect("in");
        statement.value = expression();
        break;
      default:
        statement.value = expression();
        if (statement.kind == Statement::Kind::With && accept("as")) statement.target = expression();
    }
  }

  std::vector<ast::Parameter> parameters() {
    std::vector<ast::Parameter> list;
    bool is_keyword_only = false;
    expect("(");
    items_until(")", [&] {
      if (accept("*")) {
        is_keyword_only = true;
        return;
      }
      list.push_back({.name = name(), .is_keyword_only = is_keyword_only});
      if (accept(":")) list.back().type = expression();
      if (accept("=")) list.back().default_value = expression();
    });
    return list;
  }

  Statement simple_statement() {
    Statement result = begin_statement(Statement::Kind::Assign);
    if (!starts_with_target() && accept("return")) {
      result.kind = Statement::Kind::Return;
      result.value = peek().kind == Token::Kind::Newline ? literal(result.range.begin, {}) : expressions();
    } else {
      result.value = starts_with_target() ? variable() : expressions();
      if (peek().text == ":" || peek().text == "=") result.target = std::exchange(result.value, std::nullopt);
      if (accept(":")) result.type = expression();
      if (accept("=")) result.value = expressions();
    }
    result.range.end = previous_end_;
    if (!accept(Token::Kind::Newline)) fail("expected the end of the line");
    return result;
  }

  // Expressions.

  /// One expression, or several with commas, which make a tuple.
  Expression expressions() {
    const uint32_t begin = offset();
    Expression first = expression();
    if (peek().text != ",") return first;
    std::vector<Expression> items = list_of(std::move(first));
    const auto ends = [&] {
      return peek().kind == Token::Kind::Newline || peek().text == "=" || peek().text == ")" || peek().text == "]";
    };
    while (accept(",") && !ends()) items.push_back(expression());
    return make(Expression::Kind::Tuple, begin, std::move(items));
  }

  Expression binary(int lowest) {
    const uint32_t begin = offset();
    Expression left = unary();
    std::optional<Nesting> nesting;
    for (auto found = binary_operators().find(peek().text);
         found != binary_operators().end() && found->second.precedence >= lowest;
         found = binary_operators().find(peek().text)) {
      nesting ? nesting->deepen() : static_cast<void>(nesting.emplace(*this));
      auto [precedence, name] = found->second;
      if (advance() == "is" && accept("not")) name = "aten::__isnot__";
      Expression right = binary(precedence == Power ? Sign : precedence + 1);
      left = combine(begin, name, std::move(left), std::move(right));
    }
    return left;
  }

  Expression combine(uint32_t begin, std::string_view name, Expression left, Expression right) const {
    if (name == "and") {
      return make(Expression::Kind::Choice, begin, list_of(std::move(left), std::move(right), literal(begin, false)));
    }
    if (name == "or") {
      return make(Expression::Kind::Choice, begin, list_of(std::move(left), literal(begin, true), std::move(right)));
    }
    const bool is_complex_literal = left.literal.is_number() && right.literal.is(IValue::Kind::Complex);
    if (is_complex_literal && (name == "aten::add" || name == "aten::sub")) {
      const Complex imaginary = right.literal.to_scalar().to_complex();
      return literal(begin, left.literal.to_scalar().to_complex() + (name == "aten::add" ? imaginary : -imaginary));
    }
    return make(Expression::Kind::Operator, begin, list_of(std::move(left), std::move(right)), std::string(name));
  }

  Expression unary() {
    const uint32_t begin = offset();
    const auto prefixed = [&](Precedence precedence, const char* name) {
      const Nesting nesting(*this);
      return make(Expression::Kind::Operator, begin, list_of(binary(precedence)), name);
    };
    if (accept("not")) return prefixed(Not, "aten::__not__");
    if (accept("~")) return prefixed(Sign, "aten::bitwise_not");
    if (!accept("-")) return postfix();
    // The sign belongs to the literal, or the lowest integer could not be written.
    const bool is_literal = is_number(peek()) && peek(1).text != "**";
    return is_literal ? number(begin, "-") : prefixed(Sign, "aten::neg");
  }

  Expression number(uint32_t begin, const std::string& sign) {
    const std::string text = sign + std::string(peek().text);
    const char* const end = text.data() + text.size();
    int64_t integer = 0;
    const std::from_chars_result as_integer = std::from_chars(text.data(), end, integer);
    if (as_integer.ptr == end && as_integer.ec != std::errc()) fail("the integer does not fit in 64 bits");
    advance();
    if (as_integer.ptr == end) return literal(begin, integer);
    double real = 0;
    std::from_chars(text.data(), end, real);
    return literal(begin, text.ends_with('j') ? IValue(Complex(0, real)) : IValue(real));
  }

  Expression postfix() {
    const uint32_t begin = offset();
    Expression value = atom();
    for (const Nesting nesting(*this);; nesting.deepen()) {
      if (accept(".")) {
        std::string attribute = name();
        value = make(Expression::Kind::Attribute, begin, list_of(std::move(value)), std::move(attribute));
      } else if (accept("(")) {
        std::vector<Expression> parts = list_of(std::move(value));
        items_until(")", [&] { parts.push_back(argument()); });
        value = make(Expression::Kind::Call, begin, std::move(parts));
      } else if (accept("[")) {
        value = subscript(begin, std::move(value));
      } else {
        return value;
      }
    }
  }

  /// What follows the opening bracket. Old releases of PyTorch wrote the type of `()` as `Tuple[]`.
  Expression subscript(uint32_t begin, Expression container) {
    Expression index = peek().text == "]" ? make(Expression::Kind::Tuple, begin) : expressions();
    std::vector<Expression> parts = list_of(std::move(container), std::move(index));
    const bool is_slice = accept(":");
    if (is_slice) parts.push_back(expression());
    expect("]");
    return make(is_slice ? Expression::Kind::Slice : Expression::Kind::Subscript, begin, std::move(parts));
  }

  Expression argument() {
    if (peek(1).text != "=") return expression();
    const uint32_t begin = offset();
    std::string keyword = name();
    advance();
    return make(Expression::Kind::Keyword, begin, list_of(expression()), std::move(keyword));
  }

  Expression atom() {
    const uint32_t begin = offset();
    std::vector<Expression> items;
    if (is_number(peek())) return number(begin, "");
    if (peek().kind == Token::Kind::String) return literal(begin, decode_string(advance()));
    if (accept("True")) return literal(begin, true);
    if (accept("False")) return literal(begin, false);
    if (accept("None")) return literal(begin, {});
    if (accept("(")) {
      if (accept(")")) return make(Expression::Kind::Tuple, begin);
      Expression inner = expressions();
      expect(")");
      return inner;
    }
    if (accept("[")) {
      items_until("]", [&] { items.push_back(expression()); });
      return make(Expression::Kind::List, begin, std::move(items));
    }
    if (accept("{")) {
      items_until("}", [&] {
        items.push_back(expression());
        expect(":");
        items.push_back(expression());
      });
      return make(Expression::Kind::Dict, begin, std::move(items));
    }
    if (peek().kind != Token::Kind::Name) fail("expected an expression");
    return variable();
  }

  Expression variable() {
    const uint32_t begin = offset();
    std::string word = name();
    return make(Expression::Kind::Name, begin, {}, std::move(word));
  }

  std::shared_ptr<const Source> source_;
  std::vector<Token> tokens_;
  size_t position_ = 0;
  uint32_t previous_end_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<Statement> parse_source(const std::shared_ptr<const Source>& source) {
  return Parser(source).statements_until(Token::Kind::End);
}

Expression parse_expression(const std::shared_ptr<const Source>& source) { return Parser(source).expression(); }

}  // namespace relight
