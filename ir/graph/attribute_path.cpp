#include "ir/graph/attribute_path.h"

#include "ir/support/limits.h"

namespace relight {

std::string attribute_path(const Value& object) {
  check_stack();
  const JitNode& source = *object.node();
  if (source.is_a(prim::param)) return source.owner()->owner() || object.index() > 0 ? "" : "self";
  const std::string owner = source.is_a(prim::get_attr) ? attribute_path(*source.input()) : "";
  return owner.empty() ? owner : owner + "." + source.s(attr::name);
}

}  // namespace relight
