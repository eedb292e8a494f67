// Builds a graph from calls that are matched to schemas, and then optimizes, compiles and runs it.

#include "api/graph_model.h"
#include "api/session.h"
#include "ir/match_schema.h"
#include "ir/printer.h"
#include "runtime/extension.h"

using namespace relight;

namespace {

/// `relu(x + 2 * 3 * x)`, whose product of numbers will be folded.
void build(const Graph& graph) {
  const GraphBuilder builder(graph.block());
  const auto emit = [&](const char* name, const CallArguments& arguments) {
    return emit_call(builder, Dispatcher::instance(), Symbol(name), arguments)->output();
  };
  Value* x = graph.block().add_input(Type::of(TypeKind::Tensor));
  Value* six = emit("aten::mul", {{builder.constant(2), builder.constant(3)}});  // The overload for two ints.
  Value* sum = emit("aten::add", {.positional = {x, x}, .keywords = {{"alpha", six}}});
  graph.block().add_output(emit("aten::relu", {{sum}}));
}

}  // namespace

int main() try {
  const Graph graph;
  build(graph);
  const std::shared_ptr<const Model> model = model_of(graph);
  fmt::print("{}", to_string(model->optimized().type().method("forward").graph()));

  const Tensor y = Session(model).forward({{call<"aten::linspace">(-1, 1, 3)}}).to_tensor();
  fmt::print("{} from {} kernel\n", call<"prim::tolist", IValue>(y, 1, "float"), model->statistics().kernels);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
