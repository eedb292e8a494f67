#include "frontend/script/wrapped_numbers.h"

#include <algorithm>

#include "ir/graph/graph_builder.h"

namespace relight {

bool takes_wrapped_number(const JitNode& node) {
  constexpr std::array<std::string_view, 4> operators{"aten::add", "aten::sub", "aten::mul", "aten::div"};
  if (!node.schema() || node.schema()->overload != "Tensor" || std::ranges::count(operators, node.kind().str()) == 0)
    return false;
  const IValue* other = constant_of(node.input(1));
  if (!other || !other->is_tensor()) return false;
  const Tensor& tensor = other->to_tensor();
  constexpr std::array number_types{DType::Long, DType::Double, DType::ComplexDouble};
  return tensor.is_plain() && tensor.has_data() && tensor.dim() == 0 &&
         std::ranges::count(number_types, tensor.dtype()) > 0;
}

void unwrap_number(JitNode& node, const SchemaTable& schemas) {
  for (const FunctionSchema* schema : schemas.overloads(node.kind())) {
    if (schema->overload != "Scalar") continue;
    const Tensor& number = constant_of(node.input(1))->to_tensor();
    node.replace_input(1, GraphBuilder(&node).constant(Scalar::load(number.bytes(), number.dtype())));
    node.set_schema(schema);
  }
}

}  // namespace relight
