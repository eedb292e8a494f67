#include "runtime/dispatch/formula.h"

#include <algorithm>

#include "ir/types/dtype_traits.h"
#include "runtime/fallback/number_ranges.h"

namespace relight {
namespace {

/// Lets `weaker` decide only if it is of a higher category.
std::optional<DType> combine(std::optional<DType> stronger, std::optional<DType> weaker) {
  if (!stronger || !weaker) return stronger ? stronger : weaker;
  if (category(*weaker) <= category(*stronger)) return stronger;
  if (is_complex(*weaker) && is_floating(*stronger)) return complex_type(*stronger);
  return weaker;
}

/// Positive if the operands put `a` outside `b` in memory, negative if inside, and zero if none of them says.
int compare_dimensions(std::span<const Geometry> operands, int64_t a, int64_t b) {
  for (const Geometry& operand : operands) {
    if (operand.strides[a] == 0 || operand.strides[b] == 0) continue;
    // A variable size decides without a guard, since its place would not matter if it were 1.
    const auto lies_just_inside = [&](int64_t inner, int64_t outer) {
      const Size size = operand.sizes[inner];
      return size.is_variable() && size > 0 && is_same(operand.strides[outer], operand.strides[inner] * size);
    };
    if (lies_just_inside(a, b)) return -1;
    if (lies_just_inside(b, a)) return 1;
    if (operand.strides[a] != operand.strides[b]) return operand.strides[a] > operand.strides[b] ? 1 : -1;
    if (operand.sizes[a] > operand.sizes[b]) return 1;
  }
  return 0;
}

/// Whether an operand of a result of `sizes` has each dimension along which it moves wholly inside the one before.
/// It may have gaps and be broadcast, so the answer does not turn on whether a variable size is 1.
bool runs_row_by_row(const Geometry& operand, const Dims& sizes) {
  Size reach = 0;
  for (int64_t dim = operand.rank() - 1; dim >= 0; --dim) {
    const Size size = operand.sizes[dim];
    const bool is_broadcast = is_same(size, 1) && !is_same(sizes.end()[dim - operand.rank()], 1);
    if (is_broadcast || is_same(operand.strides[dim], 0)) continue;
    if (!assume_below(0, size) || !assume_below(reach, operand.strides[dim] + 1)) return false;
    reach = operand.strides[dim] * size;
  }
  return true;
}

/// The type to which `operand` is rounded.
DType precision_of(const IValue& operand, const Conversion& conversion, DType common) {
  const bool is_single = !operand.is_tensor() || operand.to_tensor().dim() == 0;
  return conversion.keeps_precision && is_single && is_half_precision(common) ? DType::Float : common;
}

/// A complex constant cannot be variable, so such a number is converted by the formula.
Expr number_in(ExprGraph& graph, const Scalar& number, DType dtype) {
  if (!number.is_variable() || !is_complex(dtype)) return graph.constant(number, dtype);
  return graph.add({ExprOp::Cast, dtype, {graph.constant(number, real_type(dtype)).id(), -1, -1}});
}

}  // namespace

DType result_type(Args operands) {
  std::optional<DType> with_dims;
  std::optional<DType> without_dims;
  std::optional<DType> numbers;
  for (const IValue& operand : operands) {
    if (operand.is_none()) continue;
    const bool is_tensor = operand.is_tensor();
    const DType dtype = is_tensor ? operand.to_tensor().dtype() : operand.to_scalar().default_dtype();
    std::optional<DType>& of_tensors = is_tensor && operand.to_tensor().dim() > 0 ? with_dims : without_dims;
    std::optional<DType>& tier = is_tensor ? of_tensors : numbers;
    tier = tier ? promote_types(*tier, dtype) : dtype;
  }
  return combine(with_dims, combine(without_dims, numbers)).value_or(DType::Float);
}

Geometry pointwise_geometry(const Dims& sizes, Args operands) {
  const auto all = [&](auto holds) {
    bool result = true;
    for_each_tensor(operands, [&](const Tensor& tensor) { result = result && holds(tensor); });
    return result;
  };
  // A dimension of size 1 can have any stride, which counts once operands are broadcast.
  const auto is_ordered = [](const Tensor& tensor) { return std::ranges::is_sorted(tensor.strides(), std::greater()); };
  const auto is_alike = [&](const Tensor& tensor) { return tensor.sizes() == sizes; };
  if (all([&](const Tensor& tensor) { return runs_row_by_row(tensor.geometry(), sizes); }) ||
      (all(std::mem_fn(&Tensor::is_contiguous)) && (all(is_alike) || all(is_ordered))))
    return Geometry::contiguous(sizes);

  std::vector<Geometry> broadcast;
  for_each_tensor(operands, [&](const Tensor& tensor) { broadcast.push_back(tensor.geometry().broadcast_to(sizes)); });
  // An insertion sort from the innermost dimension, since the comparison may leave a pair undecided.
  Dims order = identity_order(std::ssize(sizes));
  for (int64_t next = std::ssize(order) - 2; next >= 0; --next) {
    for (int64_t at = next, inner = next + 1; inner < std::ssize(order); ++inner) {
      const int comparison = compare_dimensions(broadcast, order[inner], order[at]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[std::exchange(at, inner)], order[inner]);
    }
  }
  return Geometry::dense(sizes, order);
}

const Formula::Operand& Formula::required(const std::optional<Operand>& operand) {
  if (!operand) internal_error("a formula takes as an operand an argument that is None");
  return *operand;
}

bool Formula::is_promoted(size_t argument) const {
  return argument < conversions_.size() &&
         conversions_[argument].value_or(Conversion{.is_promoted = false}).is_promoted;
}

DType Formula::operand_type(Args args) const {
  boost::container::small_vector<IValue, 4> promoted;
  for (size_t i = 0; i < conversions_.size(); ++i) {
    if (is_promoted(i)) promoted.push_back(args[i]);
  }
  const DType common = result_type({promoted.data(), promoted.size()});
  check(promotion_ != Promotion::FloatOnly || !is_integral(common), "it needs floating-point tensors, not {}", common);
  check(promotion_ != Promotion::IntegralOnly || is_integral(common), "it needs integer or bool tensors, not {}",
        common);
  return promotion_ == Promotion::ToFloat && is_integral(common) ? DType::Float : common;
}

DType Formula::precision(Args args, size_t argument) const {
  return precision_of(args[argument], conversions_[argument].value_or(Conversion()), operand_type(args));
}

bool Formula::mixes_precisions(Args args) const {
  for (size_t i = 0; i < conversions_.size(); ++i) {
    const bool may_mix = conversions_[i].value_or(Conversion()).keeps_precision && args[i].is_tensor();
    if (may_mix && args[i].to_tensor().dim() == 0 && precision(args, i) != operand_type(args)) return true;
  }
  return false;
}

Expr Formula::build(ExprGraph& graph, Args args, const std::function<Expr(size_t)>& load) const {
  const DType common = operand_type(args);
  const DType wide = common == DType::UInt64 ? common : compute_type(common);  // See ir/expr/unsigned_forms.h.
  Operands operands(conversions_.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const IValue& argument = args[i];
    const std::optional<Conversion>& conversion = conversions_[i];
    if (conversion && !argument.is_none()) {
      const DType precision = precision_of(argument, *conversion, common);
      if (conversion->is_checked && !argument.is_tensor()) check_range(argument.to_scalar(), precision);
      const Expr element =
          argument.is_tensor() ? cast(load(i), precision) : number_in(graph, argument.to_scalar(), precision);
      operands[i] = {cast(element, wide), precision};
    } else if (argument.is_tensor()) {
      operands[i] = {load(i), argument.to_tensor().dtype()};
    }
  }
  const Expr result = body_(args, operands);
  switch (promotion_) {
    case Promotion::AsWritten: return result;
    case Promotion::ToBool: return cast(result, DType::Bool);
    case Promotion::ToReal: return cast(result, real_type(common));
    default: return cast(result, common);
  }
}

Expr Formula::build(ExprGraph& graph, Args args) const {
  return build(graph, args,
               [&](size_t i) { return graph.input(static_cast<int32_t>(i), args[i].to_tensor().dtype()); });
}

}  // namespace relight
