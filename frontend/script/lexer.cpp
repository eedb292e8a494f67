#include "frontend/script/lexer.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

namespace relight {
namespace {

constexpr std::array<std::string_view, 9> digraphs{"->", "==", "!=", "<=", ">=", "//", "**", "<<", ">>"};
constexpr std::string_view punctuation = "()[]{},:.=+-*/%<>&|^~@";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Python's names may hold any letter, so every byte outside ASCII counts as one.
bool is_name_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

/// The byte that `digits` stands for, if they are three octal digits of which some are negative. Old releases of
/// PyTorch took a byte outside ASCII for a negative number, and so counted down from `0` to `)`.
std::optional<char> negative_octal(std::string_view digits) {
  const auto counts_down = [](char c) { return c <= '0' && c >= '0' - 7; };
  if (digits.size() != 3 || digits[0] < '0' - 2 || !std::ranges::all_of(digits, counts_down)) return std::nullopt;
  return static_cast<char>(((digits[0] - '0') * 64) + ((digits[1] - '0') * 8) + (digits[2] - '0'));
}

class Lexer {
 public:
  explicit Lexer(const std::shared_ptr<const Source>& source) : source_(source), text_(source->text) {}

  std::vector<Token> run() {
    while (position_ < text_.size()) line();
    indent_to(0);
    emit(Token::Kind::End, 0);
    return std::move(tokens_);
  }

 private:
  char at(size_t ahead = 0) const { return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\n'; }

  [[noreturn]] void fail(std::string message) const {
    const auto begin = static_cast<uint32_t>(position_);
    fail_at({source_, begin, begin + 1}, std::move(message));
  }

  void emit(Token::Kind kind, size_t length) {
    tokens_.push_back({kind, text_.substr(std::min(position_, text_.size()), length)});
    position_ += length;
  }

  void skip_blanks() {
    while (at() == ' ' || at() == '\t' || at() == '\r') ++position_;
    if (at() == '#') position_ = std::min(text_.find('\n', position_), text_.size());
  }

  void indent_to(size_t width) {
    if (width > indents_.back()) {
      indents_.push_back(width);
      emit(Token::Kind::Indent, 0);
    }
    for (; width < indents_.back(); indents_.pop_back()) emit(Token::Kind::Dedent, 0);
    if (width != indents_.back()) fail("the indentation matches no outer block");
  }

  /// One logical line, which goes on while a bracket is open.
  void line() {
    const size_t begin = position_;
    skip_blanks();
    if (at() == '\n') {
      ++position_;
      return;
    }
    indent_to(position_ - begin);
    for (; at() != '\n' || open_brackets_ > 0; skip_blanks()) {
      if (position_ >= text_.size()) fail("a bracket is never closed");
      if (at() == '\n') {
        ++position_;
      } else {
        token();
      }
    }
    emit(Token::Kind::Newline, 1);
  }

  void token() {
    const char c = at();
    if (is_digit(c) || (c == '.' && is_digit(at(1)))) {
      emit(Token::Kind::Number, number_length());
    } else if (is_name_character(c)) {
      size_t length = 1;
      while (is_name_character(at(length))) ++length;
      emit(Token::Kind::Name, length);
    } else if (c == '"' || c == '\'') {
      emit(Token::Kind::String, string_length());
    } else if (std::ranges::find(digraphs, text_.substr(position_, 2)) != digraphs.end()) {
      emit(Token::Kind::Punctuation, 2);
    } else if (punctuation.find(c) != std::string_view::npos) {
      if (c == '(' || c == '[' || c == '{') ++open_brackets_;
      if (c == ')' || c == ']' || c == '}') --open_brackets_;
      emit(Token::Kind::Punctuation, 1);
    } else {
      fail("this character cannot be part of TorchScript code");
    }
  }

  size_t number_length() const {
    double ignored = 0;
    const char* const begin = text_.begin() + position_;
    const size_t length = std::from_chars(begin, text_.end(), ignored).ptr - begin;
    return length + (at(length) == 'j' ? 1 : 0);
  }

  size_t string_length() const {
    size_t length = 1;
    for (; at(length) != at(); length += at(length) == '\\' ? 2 : 1) {
      if (at(length) == '\n') fail("the string does not end");
    }
    return length + 1;
  }

  const std::shared_ptr<const Source>& source_;
  std::string_view text_;
  size_t position_ = 0;
  int64_t open_brackets_ = 0;
  std::vector<size_t> indents_{0};
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(const std::shared_ptr<const Source>& source) { return Lexer(source).run(); }

std::string decode_string(std::string_view token) {
  constexpr std::string_view letters = "abfnrtv";
  constexpr std::string_view controls = "\a\b\f\n\r\t\v";
  std::string value;
  for (std::string_view rest = token.substr(1, token.size() - 2); !rest.empty();) {
    if (rest[0] != '\\') {
      value += rest[0];
      rest.remove_prefix(1);
    } else if (const std::optional<char> negative = negative_octal(rest.substr(1, 3))) {
      value += *negative;
      rest.remove_prefix(4);
    } else if (const bool is_hex = rest[1] == 'x'; is_hex || is_digit(rest[1])) {
      // PyTorch writes each byte outside ASCII in octal, so an escape is a byte and not a code point.
      const std::string_view digits = is_hex ? rest.substr(2, 2) : rest.substr(1, 3);
      unsigned byte = 0;
      rest = {std::from_chars(digits.begin(), digits.end(), byte, is_hex ? 16 : 8).ptr, rest.end()};
      value += static_cast<char>(byte);
    } else {
      const size_t control = letters.find(rest[1]);
      value += control == std::string_view::npos ? rest[1] : controls[control];
      rest.remove_prefix(2);
    }
  }
  return value;
}

}  // namespace relight
