#include "backends/cuda/part_writes.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/plan/fused_kernel.h"

namespace relight::cuda {
namespace {

/// These bound the time that the shared kernel takes to compile, and the bytes of its arguments.
constexpr size_t most_parts = 8;
constexpr size_t most_operands = 48;

bool writes_part(const JitNode& node) {
  const auto is_plain = [](const JitNode* inner) {
    const Operator* op = operator_of(*inner);
    return !op || op->kind == OperatorKind::Pointwise || op->kind == OperatorKind::Gather;
  };
  return node.is_a(prim::kernel) && updated_by(node) &&
         std::ranges::all_of(node.g(attr::body)->block().nodes(), is_plain);
}

bool does_no_work(const JitNode& node) { return node.is_a(prim::view) || node.is_a(prim::constant); }

/// The least and the greatest remainder by `period` of the positions in `window`, if the greatest is below `period`.
std::pair<int64_t, int64_t> remainders(const Geometry& window, int64_t period) {
  const int64_t least = window.offset % period;
  int64_t greatest = least;
  for (int64_t dim = 0; dim < window.rank(); ++dim)
    greatest += int64_t{window.sizes[dim] - 1} * (int64_t{window.strides[dim]} % period);
  return {least, greatest};
}

/// Whether some dimension of `whole` shows that no element lies in both windows.
bool are_separate(const Geometry& a, const Geometry& b, const Geometry& whole) {
  const auto is_separating = [&](int64_t period) {
    const auto [a_least, a_greatest] = remainders(a, period);
    const auto [b_least, b_greatest] = remainders(b, period);
    return std::max(a_greatest, b_greatest) < period && (a_greatest < b_least || b_greatest < a_least);
  };
  return std::ranges::any_of(identity_order(whole.rank()), [&](int64_t dim) {
    return whole.sizes[dim] > 1 && is_separating(whole.sizes[dim] * whole.strides[dim]);
  });
}

bool can_join(const JitNode& node, std::span<const JitNode* const> run) {
  const Value* const tensor = run.back()->output();
  if (updated_by(node) != tensor || tensor->uses().size() != 1 || run.size() == most_parts) return false;
  return std::ranges::all_of(run, [&](const JitNode* earlier) {
    return are_separate(store_geometry(*earlier), store_geometry(node), tensor->type()->geometry());
  });
}

}  // namespace

std::vector<const JitNode*> leading_part_writes(std::span<JitNode* const> nodes) {
  std::vector<const JitNode*> run;
  size_t operands = 0;
  for (const JitNode* node : nodes) {
    if (!run.empty() && does_no_work(*node)) continue;
    operands += node->inputs().size();
    if (!writes_part(*node) || (!run.empty() && (operands > most_operands || !can_join(*node, run)))) break;
    run.push_back(node);
  }
  return run;
}

}  // namespace relight::cuda
