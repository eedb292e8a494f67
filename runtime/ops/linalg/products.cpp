#include <Eigen/Core>

#include "ir/sizes/extents.h"
#include "runtime/autograd/backward.h"
#include "runtime/fallback/cursor.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

template <class T, int Order = Eigen::RowMajor>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>;

/// `left * right`. A long sum of floats is taken in runs, whose results are added as doubles.
template <class T, class Right>
Matrix<T> multiply(const Matrix<T>& left, const Right& right) {
  constexpr int64_t run = 4096;
  const int64_t depth = left.cols();
  if constexpr (std::is_same_v<T, float>) {
    if (depth > run) {
      Matrix<double> total = Matrix<double>::Zero(left.rows(), right.cols());
      for (int64_t start = 0; start < depth; start += run) {
        const int64_t length = std::min(run, depth - start);
        const Matrix<T> part = left.middleCols(start, length) * right.middleRows(start, length);
        total += part.template cast<double>();
      }
      return total.cast<float>();
    }
  }
  return left * right;
}

template <class T>
void multiply_batches(const Tensor& a, const Tensor& b, const Tensor& result) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (result.numel() == 0) return;
  require_room<T>(a.size(-1) * (a.size(-2) + b.size(-1)));  // The operands may be expanded views.
  const int64_t depth = a.size(-1);
  const int64_t columns = b.size(-1);
  // The right operand is often a large weight, so it is read in the order in which it lies, and in place if it can be.
  const bool is_by_columns = b.stride(-2) == 1;
  const Tensor source = is_by_columns ? transpose(b, -1, -2) : b;
  const bool is_in_place = std::is_floating_point_v<T> && size_of(b.dtype()) == sizeof(T) && source.is_contiguous();
  Matrix<Wrapping> left(int64_t{a.size(-2)}, depth);
  Eigen::VectorX<Wrapping> copy(is_in_place ? 0 : depth * columns);
  Cursor left_reader(a);
  Cursor right_reader(source);
  Cursor writer(result);
  for (int64_t batch = 0; batch < result.numel() / (left.rows() * columns); ++batch) {
    left_reader.read(left.data(), left.size());
    right_reader.read(copy.data(), copy.size());
    const Wrapping* right = is_in_place ? source.data<Wrapping>() + (batch * depth * columns) : copy.data();
    const Matrix<Wrapping> product = is_by_columns
                                         ? multiply(left, Matrix<Wrapping, Eigen::ColMajor>::Map(right, depth, columns))
                                         : multiply(left, Matrix<Wrapping>::Map(right, depth, columns));
    writer.write(product.data(), product.size());
  }
}

Tensor product(const Tensor& a, const Tensor& b) {
  const Tensor result = Tensor::empty(a.dtype(), product_shape(a, b).sizes());
  with_compute_type(a.dtype(), [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) multiply_batches<T>(a, b, result);
  });
  return result;
}

Tensor product_derivative(const Backward& backward) {
  if (backward.operand == 0) return matmul(backward.gradient, transpose(backward.tensor(1), -1, -2));
  return matmul(transpose(backward.tensor(0), -1, -2), backward.gradient);
}

Dims batch_of(const Tensor& matrices) { return {matrices.sizes().begin(), matrices.sizes().end() - 2}; }

template <int64_t Rank>
Tensor product_of_rank(const Tensor& a, const Tensor& b) {
  check(a.dim() == Rank && b.dim() == Rank && batch_of(a) == batch_of(b),
        "it needs two tensors of {} dimensions and equal batches, but got {} and {}", Rank, a, b);
  return matmul(a, b);
}

Tensor matrix_times_vector(const Tensor& a, const Tensor& b) { return call<"aten::mv">(a, b); }

/// All the products of two batches, added up: one product with the batch as part of its depth.
Tensor summed_products(const Tensor& a, const Tensor& b) {
  check(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1),
        "the batches {} and {} cannot be multiplied", a, b);
  return call<"aten::tensordot">(a, b, Dims{0, 2}, Dims{0, 1});
}

/// `factor * self`, where the number must fit the type of `self` and takes it.
Tensor scaled(const Tensor& self, const Scalar& factor) {
  return factor == 1 ? self : self * as_element(factor, self.dtype());
}

/// `beta * self + alpha * Product(a, b)`, where a `beta` of zero hides any NaN in `self`.
template <Tensor (*Product)(const Tensor&, const Tensor&)>
Tensor add_product(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  check_same_dtype({self, a, b});
  // In half precision, a product may overflow that `alpha` would have brought into range.
  const Tensor product = alpha == 1 ? Product(a, b) : scaled(Product(widen(a), widen(b)), alpha);
  const Tensor addend = expand(beta == 1 || beta == 0 ? self : scaled(widen(self), beta), product.sizes());
  return cast(beta == 0 ? product : product + addend, self.dtype());
}

/// Unlike the others, it is pointwise: its operands are promoted, and its coefficients are those of a sum.
Tensor add_outer_product(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                         const Scalar& alpha) {
  const DType dtype = promote_types(self.dtype(), promote_types(a.dtype(), b.dtype()));
  for (const Scalar& factor : {beta, alpha}) {
    check(factor.category() == Category::Bool ? dtype == DType::Bool : factor.is_integral() || !is_integral(dtype),
          "the number {} cannot scale a tensor of {}", factor, dtype);
  }
  const Tensor product = call<"aten::outer">(scaled(cast(a, dtype), alpha), cast(b, dtype));
  const Tensor addend = expand(scaled(cast(self, dtype), beta), product.sizes());
  return beta == 0 ? in_layout(product, layout_for(addend)) : addend + product;
}

Tensor linear_layer(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check(weight.dim() <= 2, "the weight must be a matrix or a vector, but is {}", weight);
  // Elsewhere PyTorch adds the bias in a step of its own, which converts it.
  if (input.dim() == 2 || (input.dim() > 2 && input.is_contiguous())) check_same_dtype({weight, bias});
  return cast(linear(input, weight, bias), input.dtype());
}

const Family family("products", [](Library& library) {
  library.opaque("relight::matmul(Tensor a, Tensor b) -> Tensor", product_shape, product, OperatorKind::Contraction)
      .derivative(product_derivative)
      .is(Primitive::Matmul)
      .computes(Products::Matrix);
  library.composite("aten::matmul(Tensor self, Tensor other) -> Tensor", matmul)
      .also("aten::linalg_matmul")
      .autocast(CastPolicy::Reduce)
      .computes(Products::Matrix);
  library.composite("aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", linear_layer)
      .autocast(CastPolicy::Reduce)
      .computes(Products::Matrix);
  library.composite("aten::mm(Tensor self, Tensor mat2) -> Tensor", product_of_rank<2>)
      .autocast(CastPolicy::Reduce)
      .computes(Products::Matrix);
  library.composite("aten::bmm(Tensor self, Tensor mat2) -> Tensor", product_of_rank<3>)
      .autocast(CastPolicy::Reduce)
      .computes(Products::Matrix);
  library
      .composite("aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                 add_product<product_of_rank<2>>)
      .in_place()
      .autocast(CastPolicy::Reduce)
      .computes(Products::AddedMatrix);
  library
      .composite("aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                 add_product<product_of_rank<3>>)
      .in_place()
      .autocast(CastPolicy::Reduce)
      .computes(Products::AddedMatrix);
  library
      .composite("aten::addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                 add_product<summed_products>)
      .in_place()
      .autocast(CastPolicy::Reduce);
  library
      .composite("aten::addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                 add_product<matrix_times_vector>)
      .in_place()
      .autocast(CastPolicy::Reduce);
  library
      .composite("aten::addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
                 add_outer_product)
      .in_place()
      .autocast(CastPolicy::Reduce);
});

}  // namespace

Tensor with_batch(const Tensor& matrices, Dims batch) {
  batch.insert(batch.end(), {matrices.size(-2), matrices.size(-1)});
  return expand(matrices, batch);
}

Tensor product_shape(const Tensor& a, const Tensor& b) {
  check(a.dtype() == b.dtype(), "the operands must have the same dtype, but are {} and {}", a.dtype(), b.dtype());
  check(a.dtype() != DType::Bool, "bool matrices cannot be multiplied");
  check(a.size(-1) == b.size(-2), "a {}x{} matrix cannot be multiplied by a {}x{} one", a.size(-2), a.size(-1),
        b.size(-2), b.size(-1));
  Dims sizes = a.sizes();
  sizes.back() = b.size(-1);
  return Tensor::meta(a.dtype(), sizes);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  check(a.dim() > 0 && b.dim() > 0, "both operands need at least one dimension, but are {} and {}", a, b);
  if (a.dim() == 1 && b.dim() == 1) no_bools(a);
  if (a.dim() == 1) check_same_dtype({a, b});
  if (a.dim() == 1) return squeeze(matmul(unsqueeze(a, 0), b), {b.dim() == 1 ? -1 : -2});
  if (b.dim() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), {-1});
  if (b.dim() == 2 && a.dim() > 2) {  // One tall matrix reads `b` once.
    Dims sizes = a.sizes();
    sizes.pop_back();
    const Tensor rows = reshape(a, {numel(sizes), a.size(-1)});
    sizes.push_back(b.size(1));
    return view(matmul(rows, b), sizes);
  }
  const Dims batch = broadcast_sizes(batch_of(a), batch_of(b));
  const Tensor left = with_batch(a, batch);
  const Tensor right = with_batch(b, batch);
  // Where there is nothing to multiply, PyTorch takes bools, and batches of two types.
  const bool has_odd_types = a.dtype() == b.dtype() ? a.dtype() == DType::Bool : !batch.empty();
  if (has_odd_types && (left.numel() == 0 || right.numel() == 0))
    return cast(matmul(cast(left, DType::Float), cast(right, DType::Float)), b.dtype());
  return call<"relight::matmul">(left, right);
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check(input.size(-1) == weight.size(-1), "the input has {} features, but the weight expects {}", input.size(-1),
        weight.size(-1));
  check(input.dtype() == weight.dtype(), "the input is {}, but the weight is {}", input.dtype(), weight.dtype());
  const Tensor product = matmul(input, transpose(weight, 0, -1));
  return bias.defined() ? product + expand(bias, product.sizes()) : product;
}

}  // namespace relight
