#include "passes/cleanup/fold_constants.h"

#include <algorithm>

#include "ir/graph/graph_builder.h"
#include "ir/values/quantizer.h"
#include "ir/values/sparse.h"
#include "passes/analysis/alias_analysis.h"
#include "passes/calls.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/interpreter/evaluate_instruction.h"
#include "runtime/interpreter/memory_census.h"

namespace relight {
namespace {

/// A result may be this large whatever the inputs.
constexpr int64_t most_new_bytes = int64_t{1} << 20;
/// The most bytes in all the strings and lists that operators make in one run of the pass.
constexpr int64_t most_container_bytes = int64_t{16} << 20;

/// Unlike `for_each_tensor`, it ends on a list that holds itself, which `__setstate__` can make. It gives the parts
/// of a sparse tensor in its place.
std::vector<Tensor> tensors_in(Args values) {
  std::vector<Tensor> tensors;
  const auto add = [&](const IValue& part) {
    if (part.is_tensor() && !is_sparse(part.to_tensor())) tensors.push_back(part.to_tensor());
  };
  for (const IValue& value : values) {
    if (value.is_tensor() || value.is(IValue::Kind::List) || value.is(IValue::Kind::Tuple)) for_each_value(value, add);
  }
  return tensors;
}

int64_t bytes_in(Args values) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors_in(values)) bytes += tensor.storage()->bytes();
  return bytes;
}

bool can_evaluate(const JitNode& node) {
  static const std::array structural{prim::list_construct, prim::tuple_construct, prim::dict_construct,
                                     prim::list_unpack,    prim::tuple_unpack,    prim::tuple_index,
                                     prim::unchecked_cast, prim::isinstance};
  return node.schema() ? !has_side_effects(node) : std::ranges::count(structural, node.kind()) > 0;
}

/// Whether a tensor repeats its storage so often that reading it is much more work than loading it was.
bool is_vast(const Tensor& tensor) {
  return tensor.numel() > std::max<Size>(most_new_bytes, 4 * tensor.storage()->bytes());
}

bool would_grow(const JitNode& node, Args inputs) {
  const Operator* op = operator_of(node);
  if (!op || op->kind == OperatorKind::Builtin) return false;
  if (op->kind != OperatorKind::View && std::ranges::any_of(tensors_in(inputs), is_vast)) return true;
  try {
    const LocalKeys shapes_only({DispatchKey::Meta});
    return bytes_in(evaluate_node(node, inputs)) > std::max(most_new_bytes, 2 * bytes_in(inputs));
  } catch (const NeedsData&) {
    return false;
  }
}

class Folder {
 public:
  explicit Folder(const Graph& graph) : aliases_(graph) {}

  void fold(const Block& block) {
    for (JitNode* node : block.nodes()) {
      const IValue* condition = node->is_a(prim::if_) ? constant_of(node->input()) : nullptr;
      if (condition) {
        take_branch(*node, *node->block(condition->to_bool() ? 0 : 1));
      } else if (node->blocks().empty()) {
        evaluate(*node);
      } else {
        for (const Block* inner : node->blocks()) fold(*inner);
      }
    }
  }

  bool has_changed = false;

 private:
  void replace(JitNode& node, const Values& results) {
    replace_node(node, results);
    has_changed = true;
  }

  void take_branch(JitNode& node, const Block& branch) {
    fold(branch);
    for (JitNode* inner : branch.nodes()) inner->insert_before(&node);
    replace(node, Values(branch.outputs()));
  }

  bool fits_containers(Args results) {
    int64_t bytes = 0;
    for (const IValue& result : results) {
      if (result.is(IValue::Kind::String) || result.is(IValue::Kind::List)) bytes += container_bytes(result);
    }
    return bytes <= most_new_bytes && (bytes == 0 || (container_bytes_ += bytes) <= most_container_bytes);
  }

  void evaluate(JitNode& node) {
    const auto is_fixed = [&](const Value* input) { return constant_of(input) && !aliases_.may_be_written(input); };
    const auto must_be_fresh = [&](const Value* output) {
      return aliases_.may_be_written(output) || aliases_.may_escape(output);
    };
    if (!std::ranges::all_of(node.inputs(), is_fixed) || !can_evaluate(node) ||
        std::ranges::any_of(node.outputs(), must_be_fresh)) {
      return;
    }
    std::vector<IValue> values;
    for (const Value* input : node.inputs()) values.push_back(*constant_of(input));
    try {
      if (would_grow(node, values)) return;
      values = evaluate_node(node, values);
    } catch (const Error&) {
      return;
    } catch (const NeedsData&) {
      return;
    }
    if (node.schema() && !fits_containers(values)) return;
    // A constant cannot say that it is conjugated, or on another device.
    const auto is_plain = [](const Tensor& tensor) { return integers_of(tensor).is_plain(); };
    if (!std::ranges::all_of(tensors_in(values), is_plain)) return;
    // A cast on a branch that is never taken need not hold.
    const auto fits = [&](const Value* output) { return has_type(values[output->index()], *output->type()); };
    if (!std::ranges::all_of(node.outputs(), fits)) return;
    Values constants;
    for (const Value* output : node.outputs()) {
      const TypePtr& type = output->type();
      constants.push_back(
          GraphBuilder(&node).constant(values[output->index()], type->is(TypeKind::Future) ? type : nullptr));
    }
    replace(node, constants);
  }

  AliasAnalysis aliases_;
  int64_t container_bytes_ = 0;
};

}  // namespace

bool fold_constants(Graph& graph) {
  Folder folder(graph);
  folder.fold(graph.block());
  return folder.has_changed;
}

}  // namespace relight
