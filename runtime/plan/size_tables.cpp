#include "runtime/plan/size_tables.h"

#include "ir/sizes/size_values.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

/// Whether the plan only reads `value`, so that it need not lie in memory of the call's own.
bool is_only_read(const Value* value) {
  return value->type()->is_shaped() && std::ranges::none_of(value->uses(), [&](const Use& use) {
           return use.user == value->node()->owner()->return_node() || updated_by(*use.user) == value;
         });
}

bool is_table(const JitNode& node) {
  const Operator* op = operator_of(node);
  return op && !op->traits.is_random && tensor_inputs(node).empty() &&
         std::ranges::all_of(node.outputs(), is_only_read);
}

class PlanWithTables final : public Plan {
 public:
  PlanWithTables(std::shared_ptr<const Plan> plan, std::vector<Tensor> tables)
      : Plan({plan->written().begin(), plan->written().end()}), plan_(std::move(plan)), tables_(std::move(tables)) {}

  bool run(Inputs inputs, Results& results) const override {
    boost::container::small_vector<const Tensor*, 32> all(inputs.begin(), inputs.end());
    for (const Tensor& table : tables_) all.push_back(&table);
    return plan_->run({all.data(), all.size()}, results);
  }

  int64_t bytes() const override {
    int64_t total = plan_->bytes();
    for (const Tensor& table : tables_) total += table.storage()->bytes();
    return total;
  }

 private:
  std::shared_ptr<const Plan> plan_;
  std::vector<Tensor> tables_;
};

class TemplateWithTables final : public PlanTemplate {
 public:
  TemplateWithTables(std::shared_ptr<const PlanTemplate> plans, SizeTables tables)
      : plans_(std::move(plans)), tables_(std::move(tables)) {}

  std::shared_ptr<const Plan> instance(SizeValues values) const override {
    std::vector<Tensor> tables = tables_.compute(values);
    return std::make_shared<const PlanWithTables>(plans_->instance(std::move(values)), std::move(tables));
  }
  int64_t bytes() const override { return plans_->bytes(); }

 private:
  std::shared_ptr<const PlanTemplate> plans_;
  SizeTables tables_;
};

}  // namespace

SizeTables::SizeTables(Graph& graph) {
  if (!graph.size_tape) return;
  for (JitNode* node : graph.block().nodes()) {
    if (!is_table(*node)) continue;
    calls_.push_back({operator_of(*node), captured_arguments(*node)});
    for (Value* output : node->outputs()) {
      layouts_.push_back(output->type()->geometry());
      output->replace_all_uses_with(graph.block().add_input(output->type()));
    }
    node->destroy();
  }
}

std::shared_ptr<const PlanTemplate> SizeTables::supplied_to(std::shared_ptr<const PlanTemplate> plans) && {
  return calls_.empty() || !plans ? plans
                                  : std::make_shared<const TemplateWithTables>(std::move(plans), std::move(*this));
}

std::vector<Tensor> SizeTables::compute(const SizeValues& values) const {
  std::vector<Tensor> tables;
  for (const Call& call : calls_) {
    std::vector<IValue> arguments;
    for (const IValue& argument : call.arguments) arguments.push_back(argument.with(values));
    const IValue results = call.op->call(arguments);
    for_each_tensor(as_args(results), [&](const Tensor& result) {
      const Tensor& table = tables.emplace_back(in_layout(result, layouts_[tables.size()].with(values)));
      table.storage()->is_frozen = true;  // A GPU then keeps its copy.
    });
  }
  return tables;
}

}  // namespace relight
