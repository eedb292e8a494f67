#include "backends/cuda/kernels/tail.h"

#include <algorithm>

#include "backends/cuda/kernels/loop_kernel.h"

namespace relight::cuda {
namespace {

class TailMatcher {
 public:
  TailMatcher(const LoopForm& form, int64_t channel_dim)
      : form_(form), channel_dim_(channel_dim), dtype_(form.contraction->output()->type()->dtype()) {}

  std::optional<Tail> match() {
    const ExprNode* sum = &node(form_.result);
    if (sum->op == ExprOp::Max && is_zero(node(sum->operands[1]))) {
      tail_.has_relu = true;
      sum = &node(sum->operands[0]);
    }
    const bool matches = operand_of(form_, 0).dtype == dtype_ && add_terms(*sum) && contractions_ == 1;
    return matches ? std::optional(tail_) : std::nullopt;
  }

 private:
  bool is_native(DType dtype) const { return dtype == dtype_ || dtype == compute_type(dtype_); }

  /// Looks through the casts between half precision and the floats that it is computed in.
  const ExprNode& node(int32_t id) const {
    const ExprNode& expr = form_.exprs.nodes[id];
    const bool is_skipped =
        expr.op == ExprOp::Cast && is_native(expr.dtype) && is_native(form_.exprs.nodes[expr.operands[0]].dtype);
    return is_skipped ? node(expr.operands[0]) : expr;
  }

  bool is_zero(const ExprNode& expr) const {
    return expr.op == ExprOp::Constant && form_.exprs.constants[expr.index].to_double() == 0;
  }

  bool is_bias(const Geometry& geometry) const {
    return std::ranges::all_of(identity_order(geometry.rank()), [&](int64_t dim) {
      return geometry.sizes[dim] == 1 || geometry.strides[dim] == (dim == channel_dim_ ? 1 : 0);
    });
  }

  bool add_terms(const ExprNode& expr) {
    if (expr.op == ExprOp::Add) return add_terms(node(expr.operands[0])) && add_terms(node(expr.operands[1]));
    if (expr.op != ExprOp::Input || expr.dtype != dtype_) return false;
    const LoopForm::Source& source = form_.sources[expr.index];
    if (source.kind == LoopForm::Source::Kind::Contraction) return ++contractions_ == 1;

    const Operand term = operand_of(form_, source.access);
    const bool is_residual = term.geometry.is_equivalent({form_.sizes, form_.accesses[0].strides});
    std::optional<Operand>& slot = !tail_.bias && is_bias(term.geometry) ? tail_.bias : tail_.residual;
    if (slot || (&slot == &tail_.residual && !is_residual) || term.alignment() < base_alignment) return false;
    slot = term;
    return true;
  }

  const LoopForm& form_;
  int64_t channel_dim_;
  DType dtype_;
  Tail tail_;
  int contractions_ = 0;
};

}  // namespace

std::optional<Tail> match_tail(const LoopForm& form, int64_t channel_dim) {
  return TailMatcher(form, channel_dim).match();
}

void add_contraction(Launches& launches, LoopForm form, bool stores_directly, const Dims& order,
                     const std::function<std::unique_ptr<Launch>(const Operand&)>& contract) {
  if (stores_directly) {
    launches.all.push_back(contract(operand_of(form, 0)));
    return;
  }
  const Operand result =
      launches.scratch(form.contraction->output()->type()->dtype(), Geometry::dense(form.sizes, order));
  launches.all.push_back(contract(result));
  launches.all.push_back(make_loop_kernel(std::move(form), result));
}

}  // namespace relight::cuda
