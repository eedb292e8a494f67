// The two operators that run a model's code: sorting a list of objects calls their `__lt__`.

#include "ir/graph/module.h"
#include "runtime/dispatch/library.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/ops/script/ordering.h"

namespace relight {
namespace {

std::vector<IValue> sorted_objects(const List& list, bool is_reversed) {
  Interpreter interpreter;
  return sorted_items(list, is_reversed, [&](const IValue& a, const IValue& b) {
    return interpreter.run(a.to_object()->type->method("__lt__").graph(), std::array{a, b}).to_bool();
  });
}

// The family's name puts these overloads after those for lists of one type.
const Family family("lists_of_objects", [](Library& library) {
  library
      .builtin("aten::sort.any(t[](a!) self, bool reverse=False) -> ()",
               [](const IValue& list, bool is_reversed) {
                 list.to_list().items = sorted_objects(list.to_list(), is_reversed);
               })
      .ends_region();
  library
      .builtin("aten::sorted.any(t[](a) self) -> t[]",
               [](const List& list) { return IValue::list(list.element_type, sorted_objects(list, false)); })
      .ends_region();
});

}  // namespace
}  // namespace relight
