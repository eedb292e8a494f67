#include "frontend/script/ast.h"

namespace relight::ast {

std::string Expression::dotted_name() const {
  if (kind == Kind::Name) return name;
  const std::string prefix = kind == Kind::Attribute ? parts[0].dotted_name() : "";
  return prefix.empty() ? prefix : prefix + "." + name;
}

const Expression& required(const std::optional<Expression>& part, const Statement& owner) {
  if (!part) fail_at(owner.range, "this statement is incomplete");
  return *part;
}

}  // namespace relight::ast
