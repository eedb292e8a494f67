#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"
#include "runtime/ops/sparse/sparse_matmul.h"

/// The matrix products with a sparse operand. Those with a dense result come down to `relight::sparse_matmul`.
namespace relight {
namespace {

using Kind = Parts::Kind;

Dims batch_of(const Dims& sizes) { return {sizes.begin(), sizes.end() - 2}; }

void check_factors(const Tensor& a, const Tensor& b) {
  for (const Tensor& factor : {a, b}) {
    check(factor.dim() >= 2 && (!is_sparse(factor) || SparseForm(factor).dense_dims == 0),
          "it needs matrices, and sparse ones without dense dimensions, but got {}", factor);
  }
  product_shape(a, b);
}

/// A batch of matrices as one, which has them along its diagonal.
Entries block_diagonal(const Entries& batch) {
  Entries matrix{.values = batch.values, .order = batch.order};
  for (const int64_t side : {-2, -1}) {
    Tensors indices(batch.indices.begin(), batch.indices.end() - 2);
    indices.push_back(batch.indices.end()[side]);
    Dims sizes = batch_of(batch.sizes);
    sizes.push_back(batch.sizes.end()[side]);
    matrix.indices.push_back(checked_position(indices, sizes, Geometry::contiguous(sizes).strides, false, -1));
    matrix.sizes.push_back(numel(sizes));
  }
  return matrix;
}

Tensor sparse_times_dense(const Tensor& a, const Tensor& b) {
  if (a.dim() == 2 && b.dim() == 2) {
    const Tensors& parts = a.parts()->tensors;
    return wraps(a, Kind::Csr) ? sparse_matmul(b, parts[0], parts[1], parts[2]) : sparse_matmul(Entries::of(a), b);
  }
  Dims sizes = broadcast_sizes(batch_of(a.sizes()), batch_of(b.sizes()));
  const Size matrices = numel(sizes);
  if (a.dim() == 2) {  // The batch joins the columns, so that the entries are read once.
    const Tensor product = sparse_times_dense(a, reshape(movedim(b, -2, 0), {b.size(-2), matrices * b.size(-1)}));
    sizes.push_back(b.size(-1));
    return packed(movedim(unflatten(product, 1, sizes), 0, -2));
  }
  const Tensor right = reshape(with_batch(b, sizes), {matrices * b.size(-2), b.size(-1)});
  sizes.insert(sizes.end(), {a.size(-2), a.size(-1)});
  const Tensor product = sparse_matmul(block_diagonal(broadcast(Entries::of(a), sizes)), right);
  sizes.back() = b.size(-1);
  return view(product, sizes);
}

/// Each entry of `a` meets all those in one row of `b`.
Tensor sparse_times_sparse(const Tensor& a, const Tensor& b) {
  check(a.dim() == 2 && b.dim() == 2, "two sparse factors must be single matrices, but are {} and {}", a, b);
  const Entries left = Entries::of(a);
  const Lines right(Entries::of(b));
  const auto [in_left, in_right] = right.members_of(left.indices[1]);
  const Entries first = picked(left, in_left);
  const Entries second = picked(right.entries, in_right);
  const Entries terms{
      {first.indices[0], second.indices[1]}, widen(first.values) * widen(second.values), {a.size(0), b.size(1)}};
  return cast(stored_like(a, coalesced(terms)), a.dtype());
}

Tensor swap_sides(const Tensor& matrices) { return call<"aten::transpose.int">(matrices, -2, -1); }

/// `matmul` for operands of any layout.
Tensor product(const Tensor& a, const Tensor& b) {
  if (!is_sparse(a) && !is_sparse(b)) return matmul(a, b);
  if (!is_sparse(b) && b.dim() == 1) return squeeze(product(a, unsqueeze(b, 1)), {-1});
  if (!is_sparse(a) && a.dim() == 1) return squeeze(product(unsqueeze(a, 0), b), {-2});
  check_factors(a, b);
  if (!is_sparse(a)) return packed(swap_sides(sparse_times_dense(swap_sides(b), swap_sides(a))));
  return is_sparse(b) ? sparse_times_sparse(a, b) : sparse_times_dense(a, b);
}

template <int64_t LeftRank, int64_t RightRank = LeftRank>
Tensor product_of_ranks(const Tensor& a, const Tensor& b) {
  check(a.dim() == LeftRank && b.dim() == RightRank && (LeftRank < 3 || a.size(0) == b.size(0)),
        "it needs tensors of {} and {} dimensions and equal batches, but got {} and {}", LeftRank, RightRank, a, b);
  return product(a, b);
}

constexpr auto matrix_product = product_of_ranks<2>;

Tensor scaled(const Tensor& self, const Scalar& factor) {
  return factor == 1 ? self : self * as_element(factor, self.dtype());
}

/// `beta * self + alpha * Product(a, b)`, where a `beta` of zero hides any NaN in `self`.
template <Tensor (*Product)(const Tensor&, const Tensor&)>
Tensor add_product(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  check_same_dtype({self, a, b});
  Tensor term = scaled(Product(a, b), alpha);
  if (is_sparse(self)) return term + scaled(beta == 0 ? call<"aten::zeros_like">(self) : self, beta);
  if (is_sparse(term)) term = to_dense(term);
  const Tensor addend = expand(scaled(self, beta), term.sizes());
  return beta == 0 ? term : term + addend;
}

Tensor linear_layer(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check(weight.dim() <= 2, "the weight must be a matrix or a vector, but is {}", weight);
  const Tensor right = call<"aten::t">(weight);
  return bias.defined() ? add_product<product>(bias, input, right, 1, 1) : product(input, right);
}

/// Reduces the products of each row in another way than by adding them. A row without entries gives zeros.
Tensor reduced_product(const Tensor& sparse, const Tensor& dense, const std::string& reduction) {
  check(sparse.dim() == 2 && dense.dim() == 2 && !is_sparse(dense),
        "it needs a sparse matrix and a dense one, but got {} and {}", sparse, dense);
  if (reduction == "sum") return product(sparse, dense);
  check_factors(sparse, dense);
  const Entries entries = Entries::of(coalesce(sparse));
  if (reduction == "mean") {
    const Tensor counts = call<"aten::diff">(Lines(entries).offsets);
    return cast(product(sparse, dense) / unsqueeze(call<"aten::clamp_min">(counts, 1), 1), dense.dtype());
  }
  check(reduction != "prod", "reduce must be 'sum', 'mean', 'amax' or 'amin'");
  const Tensor terms = index_select(dense, 0, entries.indices[1]) * unsqueeze(entries.values, 1);
  const Tensor zeros = full(Dims{sparse.size(0), dense.size(1)}, 0, dense.dtype());
  return scatter_reduce(zeros, {entries.indices[0]}, terms, reduction, false);
}

/// Computes the product only in the places where `self` has entries.
Tensor sampled_product(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  check(!is_sparse(a) && !is_sparse(b), "the factors must be dense, but are {} and {}", a, b);
  check_factors(a, b);
  check_same_dtype({self, a});
  const Dims sizes = product_shape(a, b).sizes();
  Entries entries = broadcast(Entries::of(self), sizes);
  check(entries.sparse_dims() == a.dim() && batch_of(a.sizes()) == batch_of(b.sizes()) && self.size(-2) == a.size(-2) &&
            self.size(-1) == b.size(-1),
        "{} does not fit the product of {} and {}", self, a, b);
  Tensors places(entries.indices.begin(), entries.indices.end() - 1);
  const Tensor rows = slices_at(widen(a), places, false);
  places.back() = entries.indices.back();
  const Tensor columns = slices_at(widen(transpose(b, -2, -1)), places, false);
  const Tensor sums = scaled(squeeze(sum(rows * columns, {1}), {1}), alpha);
  entries.values = cast(beta == 0 ? sums : sums + scaled(entries.values, beta), self.dtype());
  return self.dim() == a.dim() ? with_values(self, entries.values) : stored_like(self, entries);
}

/// The rows of the product in which `a` has entries. With two sparse dimensions, each of their elements is an entry.
template <int64_t SparseDims>
Tensor stored_rows_of_product(const Tensor& a, const Tensor& b) {
  check(is_sparse(a) && !is_sparse(b), "it needs a sparse matrix and a dense one, but got {} and {}", a, b);
  const Tensor dense = matrix_product(a, b);
  const Entries left = Entries::of(a);
  const Tensor rows = index_select(left.indices[0], 0, Groups({{left.indices[0]}, left.values, {a.size(0)}}).firsts);
  Entries entries{{rows}, index_select(dense, 0, rows), dense.sizes(), Entries::Order::Sorted};
  if (SparseDims == 2) {
    const Dims grid = entries.values.sizes();
    entries.indices = {as_vector(expand(unsqueeze(rows, 1), grid)), as_vector(expand(iota(grid[1]), grid))};
    entries.values = as_vector(entries.values);
  }
  return stored(entries);
}

const Family family("sparse_products", [](Library& library) {
  serve_sparse(library, {"aten::matmul", "aten::linalg_matmul"}, product);
  serve_sparse(library, {"aten::mm"}, matrix_product);
  serve_sparse(library, {"aten::mv"}, product_of_ranks<2, 1>);
  serve_sparse(library, {"aten::bmm"}, product_of_ranks<3>);
  serve_sparse(library, {"aten::addmm"}, add_product<matrix_product>);
  serve_sparse(library, {"aten::addmv"}, add_product<product_of_ranks<2, 1>>);
  serve_sparse(library, {"aten::baddbmm"}, add_product<product_of_ranks<3>>);
  serve_sparse(library, {"aten::linear"}, linear_layer);

  const std::string added = "(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor";
  sparse_composite(library,
                   {"aten::_sparse_mm(Tensor sparse, Tensor dense) -> Tensor",
                    "aten::_sparse_sparse_matmul(Tensor self, Tensor other) -> Tensor"},
                   matrix_product);
  sparse_composite(library, "aten::_sparse_mm.reduce(Tensor sparse, Tensor dense, str reduce) -> Tensor",
                   reduced_product);
  sparse_composite(library, "aten::_sparse_addmm" + added, add_product<matrix_product>);
  sparse_composite(library, "aten::sparse_sampled_addmm" + added, sampled_product);
  sparse_composite(library, "aten::hspmm(Tensor mat1, Tensor mat2) -> Tensor", stored_rows_of_product<1>);
  sparse_composite(library, "aten::smm(Tensor self, Tensor mat2) -> Tensor", stored_rows_of_product<2>);
  sparse_composite(library, "aten::sspaddmm" + added, add_product<stored_rows_of_product<2>>);
});

}  // namespace
}  // namespace relight
