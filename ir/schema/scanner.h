#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "ir/support/source.h"
#include "ir/types/type.h"
#include "ir/values/ivalue.h"

namespace relight {

/// Reads the words, types and literals that schemas and IR text share. White space and `#` comments are skipped.
class Scanner {
 public:
  explicit Scanner(std::shared_ptr<const Source> source);

  bool at_end() { return peek() == '\0' && position_ == text_.size(); }
  /// The next character that counts, or zero at the end.
  char peek();
  bool looks_at(std::string_view token);
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// Letters, digits, `_` and `.`.
  std::string_view word();
  /// Calls `item` for each member of a comma-separated list, then consumes `close`.
  void items_until(std::string_view close, const std::function<void()>& item);

  TypePtr type();
  /// A type without its `[]` and `?` suffixes. Its parts are read by `part`.
  TypePtr base_type(const std::function<TypePtr()>& part);
  /// A value as `to_string` writes it, or a tensor with its elements, read as a `type`.
  IValue literal(const Type& type);
  Scalar number();
  std::string string();

  /// The place of the next token.
  SourceRange here();
  [[noreturn]] void fail(std::string message);

 private:
  TypePtr tensor_type(DType dtype);
  TypePtr named_type(TypeKind kind, std::string_view name);
  IValue tensor_literal();
  Dims ints_until(std::string_view close);

  std::shared_ptr<const Source> source_;
  std::string_view text_;
  size_t position_ = 0;
  std::map<std::string, TypePtr, std::less<>> named_types_;
};

}  // namespace relight
