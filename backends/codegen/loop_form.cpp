#include "backends/codegen/loop_form.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/formula.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/pointwise/complex_parts.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

using Source = LoopForm::Source;

/// Sorts `dims` so that `access` runs through memory in order.
void sort_by_stride(Dims& dims, const LoopForm::Access& access) {
  std::ranges::sort(dims, {}, [&](int64_t dim) { return std::pair(-access.strides[dim].hint(), dim); });
}

class Translator {
 public:
  Translator(LoopForm& form, const JitNode& kernel, LoopForm::Product product)
      : form_(form), kernel_(kernel), product_(product), exprs_(kernel.g(attr::body)->value_count()) {}

  Expr translate(const Value& value) {
    std::optional<Expr>& expr = exprs_[value.id()];
    if (!expr) expr = translate_new(value);
    return *expr;
  }

 private:
  Expr translate_new(const Value& value) {
    const JitNode& node = *value.node();
    const DType dtype = value.type()->dtype();
    if (node.is_a(prim::param)) return add({.kind = Source::Kind::Load, .access = add_access(value)}, dtype);
    const Operator& op = *operator_of(node);
    switch (op.kind) {
      case OperatorKind::Pointwise:
        return build_formula(node, form_.exprs, [&](size_t input) { return translate(*node.input(input)); }).value();
      case OperatorKind::Reduction: {
        form_.reduced = reduced_dims(node);
        const Expr operand = translate(*node.input());
        if (!is_complex(dtype)) return fold(operand, op.reduction);
        const auto [real, imaginary] = parts_of(operand);
        return joined({fold(real, op.reduction), fold(imaginary, op.reduction)});
      }
      case OperatorKind::Gather: return add(gather(node), dtype);
      default:
        if (product_ == LoopForm::Product::AsSum) return sum_of_products(node);
        form_.contraction = &node;
        return add({.kind = Source::Kind::Contraction}, dtype);
    }
  }

  Expr fold(Expr element, ReductionKind kind) {
    const Expr wide = cast(element, compute_type(element.dtype()));
    return cast(add({.kind = Source::Kind::Reduce, .operands = {wide.id()}, .reduction = kind}, wide.dtype()),
                element.dtype());
  }

  /// The space gains the depth as its last dimension.
  Expr sum_of_products(const JitNode& product) {
    const int64_t depth = std::ssize(form_.sizes);
    const auto factor = [&](const Value& matrices, int64_t inner) {
      const size_t access = add_access(matrices);
      Dims& strides = form_.accesses[access].strides;
      strides.push_back(std::exchange(strides[inner], 0));
      return cast(add({.kind = Source::Kind::Load, .access = access}, matrices.type()->dtype()),
                  compute_type(product.output()->type()->dtype()));
    };
    const MatmulNode operands = *MatmulNode::of(product);
    const Expr left = factor(*operands.left, depth - 1);
    const Expr term = left * factor(*operands.right, depth - 2);
    form_.reduced = {depth};
    return cast(add({.kind = Source::Kind::Reduce, .operands = {term.id()}}, term.dtype()),
                product.output()->type()->dtype());
  }

  Source gather(const JitNode& node) {
    const GatherNode call = *GatherNode::of(node);
    Source source{.kind = Source::Kind::Gather, .access = add_access(*call.source), .wraps = call.wraps};
    for (const Value* index : call.indices) source.operands.push_back(cast(translate(*index), DType::Long).id());
    const Geometry& table = call.source->type()->geometry();
    const auto indexed = std::ssize(source.operands);
    source.indexed = {{table.sizes.end() - indexed, table.sizes.end()},
                      {table.strides.end() - indexed, table.strides.end()}};
    return source;
  }

  Value* outer(const Value& parameter) const { return kernel_.input(parameter.index()); }

  size_t add_access(const Value& parameter) {
    Dims strides = parameter.type()->geometry().strides;
    strides.resize(form_.sizes.size());
    form_.accesses.push_back({outer(parameter), std::move(strides)});
    return form_.accesses.size() - 1;
  }

  Expr add(Source source, DType dtype) {
    form_.sources.push_back(std::move(source));
    return form_.exprs.input(static_cast<int32_t>(form_.sources.size() - 1), dtype);
  }

  LoopForm& form_;
  const JitNode& kernel_;
  LoopForm::Product product_;
  std::vector<std::optional<Expr>> exprs_;
};

}  // namespace

std::optional<Expr> build_formula(const JitNode& call, ExprGraph& graph, const std::function<Expr(size_t)>& load) {
  const Formula& formula = *operator_of(call)->formula;
  const std::vector<IValue> args = formula_arguments(call);
  const auto holds_complex = [](const IValue& argument) {
    return argument.is_tensor() ? is_complex(argument.to_tensor().dtype()) : argument.is(IValue::Kind::Complex);
  };
  if (!is_complex(call.output()->type()->dtype()) && std::ranges::none_of(args, holds_complex))
    return formula.build(graph, args, load);
  ExprGraph whole;
  return split_complex(formula.build(whole, args), graph, load);
}

Tensor constant_tensor(Value* value) {
  const Placement placement = placement_of(value);
  const IValue* constant = constant_of(placement.base);
  return constant ? placement.within(constant->to_tensor()) : Tensor();
}

const JitNode* contraction_of(const JitNode& kernel) {
  for (const JitNode* node : kernel.g(attr::body)->block().nodes()) {
    const Operator* op = operator_of(*node);
    if (op && (op->kind == OperatorKind::Contraction || op->kind == OperatorKind::Scatter)) return node;
  }
  return nullptr;
}

LoopForm::LoopForm(const JitNode& kernel, Product product)
    : sizes(kernel.sizes(attr::sizes)),
      accesses{{kernel.output(), kernel.sizes(attr::strides)}},
      store_offset(kernel.size(attr::offset)),
      kernel(&kernel) {
  result = Translator(*this, kernel, product).translate(*kernel.g(attr::body)->outputs()[0]).id();
  if (product == Product::Whole) return;
  sizes.push_back(contraction_of(kernel)->input()->type()->geometry().sizes.back());
  for (Access& access : accesses) access.strides.resize(sizes.size());
}

DType LoopForm::element_type(size_t access) const {
  return (access == 0 ? kernel->g(attr::body)->outputs()[0] : accesses[access].value)->type()->dtype();
}

bool LoopForm::spans_reduction(const Access& access) const {
  return std::ranges::all_of(reduced, [&](int64_t dim) { return access.strides[dim] != 0; });
}

int64_t LoopForm::sort_loops() {
  Dims order;
  std::ranges::copy_if(identity_order(std::ssize(sizes)), std::back_inserter(order),
                       [&](int64_t dim) { return !is_same(sizes[dim], 1) && std::ranges::count(reduced, dim) == 0; });
  sort_by_stride(order, accesses[0]);
  const int64_t parallel = std::ssize(order);

  Dims inner = reduced;
  const auto leader = std::ranges::find_if(accesses, [&](const Access& access) { return spans_reduction(access); });
  if (leader != accesses.end()) sort_by_stride(inner, *leader);
  order.insert(order.end(), inner.begin(), inner.end());
  permute(order);
  const int64_t parallel_rank = merge(0, parallel);
  if (!reduced.empty()) merge(parallel_rank, std::ssize(sizes));
  return parallel_rank;
}

void LoopForm::permute(const Dims& order) {
  for (Access& access : accesses) access.strides = Geometry{sizes, access.strides}.permuted(order).strides;
  sizes = Geometry{sizes, sizes}.permuted(order).sizes;
}

void LoopForm::insert(int64_t dim) {
  sizes.insert(sizes.begin() + dim, 1);
  for (Access& access : accesses) access.strides.insert(access.strides.begin() + dim, 0);
}

void LoopForm::split(int64_t dim, int64_t outer_size) {
  insert(dim);
  sizes[dim] = outer_size;
  sizes[dim + 1] /= outer_size;
  for (Access& access : accesses) access.strides[dim] = access.strides[dim + 1] * sizes[dim + 1];
}

int64_t LoopForm::merge(int64_t begin, int64_t end) {
  if (begin == end) insert(end++);
  for (int64_t inner = end - 1; inner > begin; --inner) {
    const int64_t outer = inner - 1;
    const auto is_contiguous = [&](const Access& access) {
      return is_same(access.strides[outer], access.strides[inner] * sizes[inner]);
    };
    const int64_t dropped = is_same(sizes[inner], 1) ? inner : outer;
    if (!is_same(sizes[dropped], 1) && !std::ranges::all_of(accesses, is_contiguous)) continue;
    for (Access& access : accesses) access.strides.erase(access.strides.begin() + dropped);
    sizes[outer] *= sizes[inner];
    sizes.erase(sizes.begin() + inner);
    --end;
  }
  return end - begin;
}

}  // namespace relight
