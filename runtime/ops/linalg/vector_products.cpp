#include <algorithm>
#include <cmath>

#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/reduction/reductions.h"

/// Products and distances that come down to `matmul`, or to a pointwise product and a sum.
namespace relight {
namespace {

void check_ranks(const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  check(a.dim() == a_rank && b.dim() == b_rank, "it needs tensors of {} and {} dimensions, but got {} and {}", a_rank,
        b_rank, a, b);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  check_ranks(a, 1, b, 1);
  return matmul(a, b);
}

Tensor mv(const Tensor& matrix, const Tensor& vector) {
  check_ranks(matrix, 2, vector, 1);
  return matmul(matrix, vector);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  check_ranks(a, 1, b, 1);
  return unsqueeze(a, 1) * b;
}

Tensor vecdot(const Tensor& x, const Tensor& y, int64_t dim) {
  check_same_dtype({x, y});
  check(!is_integral(x.dtype()), "it needs floating point or complex tensors, not {}", x.dtype());
  if (x.dim() == 1 && y.dim() == 1) return dot(matrices::conjugate(x), y);
  const Tensor products = matrices::conjugate(widen(x)) * widen(y);
  return cast(squeeze(sum(products, {dim}), {dim}), x.dtype());
}

/// `self` as a matrix whose columns run through `dims`. Appends the sizes of the other dimensions to `kept`.
Tensor unfolded(const Tensor& self, const Dims& dims, Dims& kept) {
  const Dims contracted = wrap_dims(dims, self.dim());
  Dims order;
  Dims sizes = {1, 1};
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    const bool is_contracted = std::ranges::binary_search(contracted, dim);
    sizes[is_contracted ? 1 : 0] *= self.size(dim);
    if (is_contracted) continue;
    order.push_back(dim);
    kept.push_back(self.size(dim));
  }
  order.insert(order.end(), dims.begin(), dims.end());
  return reshape(permute(self, order), sizes);
}

Tensor tensordot(Tensor a, Tensor b, const Dims& a_dims, const Dims& b_dims) {
  check(a_dims.size() == b_dims.size(), "the lists of dimensions {} and {} must be equally long", a_dims, b_dims);
  for (size_t i = 0; i < a_dims.size(); ++i) {
    const Size a_size = a.size(a_dims[i]);
    const Size b_size = b.size(b_dims[i]);
    if (a_size == b_size) continue;
    check(a_size == 1 || b_size == 1, "contracted dimensions need to match, but have the sizes {} and {}", a_size,
          b_size);
    if (b_size == 1) a = sum(a, {a_dims[i]});
    if (a_size == 1) b = sum(b, {b_dims[i]});
  }
  Dims sizes;
  const Tensor left = unfolded(a, a_dims, sizes);
  const Tensor right = unfolded(b, b_dims, sizes);
  return view(matmul(left, transpose(right, 0, 1)), sizes);
}

Tensor inner(const Tensor& a, const Tensor& b) {
  if (a.dim() == 0 || b.dim() == 0) return a * b;
  check(a.size(-1) == b.size(-1), "the last dimensions of {} and {} must match", a, b);
  return tensordot(a, b, {-1}, {-1});
}

Tensor bilinear(const Tensor& x, const Tensor& y, const Tensor& weight, const Tensor& bias) {
  check(weight.dim() == 3 && x.size(-1) == weight.size(1) && y.size(-1) == weight.size(2) && x.dim() == y.dim(),
        "the inputs {} and {} do not fit the weight {}", x, y, weight);
  check_same_dtype({x, y, weight, bias});
  check(std::equal(x.sizes().begin(), x.sizes().end() - 1, y.sizes().begin()), "the batches of {} and {} differ", x, y);
  check(!bias.defined() || bias.size(0) == weight.size(0), "the bias does not fit the weight {}", weight);
  const Tensor result = squeeze(matmul(tensordot(x, weight, {-1}, {1}), unsqueeze(y, -1)), {-1});
  return bias.defined() ? result + bias : result;
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  check(a.dim() == b.dim() && a.size(dim) == 3 && b.size(dim) == 3,
        "{} and {} must have the same rank, and the size 3 in dimension {}", a, b, dim);
  check_same_dtype({a, b});
  const Tensor next = index_tensor({1, 2, 0});
  const Tensor previous = index_tensor({2, 0, 1});
  return (index_select(a, dim, next) * index_select(b, dim, previous)) -
         (index_select(a, dim, previous) * index_select(b, dim, next));
}

/// Multiplies in the order that takes the fewest operations.
Tensor multi_dot(const Tensors& chain) {
  const int64_t count = std::ssize(chain);
  check(count >= 2, "it needs at least two tensors");
  std::vector<double> edges;  // Matrix i has edges[i] rows and edges[i + 1] columns.
  for (int64_t i = 0; i < count; ++i) {
    const bool is_end = i == 0 || i == count - 1;
    check(chain[i].dim() == 2 || (is_end && chain[i].dim() == 1), "tensor {} must be a matrix, but is {}", i, chain[i]);
    edges.push_back(i == 0 && chain[i].dim() == 1 ? 1 : static_cast<double>(chain[i].size(0)));
  }
  edges.push_back(chain.back().dim() == 1 ? 1 : static_cast<double>(chain.back().size(1)));

  // For the matrices from `first` up to `end`: the least cost, and where the last product divides them.
  std::vector best(count, std::vector<std::pair<double, int64_t>>(count + 1));
  for (int64_t first = count - 2; first >= 0; --first) {
    for (int64_t end = first + 2; end <= count; ++end) {
      best[first][end].first = INFINITY;
      for (int64_t middle = first + 1; middle < end; ++middle) {
        const double cost =
            best[first][middle].first + best[middle][end].first + (edges[first] * edges[middle] * edges[end]);
        best[first][end] = std::min(best[first][end], {cost, middle});
      }
    }
  }
  const std::function<Tensor(int64_t, int64_t)> multiply = [&](int64_t first, int64_t end) {
    const int64_t middle = best[first][end].second;
    return end == first + 1 ? chain[first] : matmul(multiply(first, middle), multiply(middle, end));
  };
  return multiply(0, count);
}

Tensor length_of(const Tensor& differences, double p) {
  check(p >= 0, "p must not be negative, but is {}", p);
  if (differences.size(-1) == 0) return squeeze(sum(differences, {-1}), {-1});
  if (p == 0) {  // Unlike a norm, this count keeps a NaN.
    const Tensor counts = call<"aten::clamp_max">(call<"aten::ceil">(call<"aten::abs">(differences)), 1);
    return squeeze(sum(counts, {-1}), {-1});
  }
  return call<"aten::linalg_vector_norm">(differences, p, Dims{-1});
}

/// Expands the square of each difference, which is faster but loses precision where points are close.
Tensor euclidean_distances(const Tensor& x, const Tensor& y) {
  const Tensor squares = sum(x * x, {-1}) + transpose(sum(y * y, {-1}), -1, -2);
  return root(call<"aten::clamp_min">(squares - (matmul(x, transpose(y, -1, -2)) * 2), 0));
}

Tensor cdist(const Tensor& x, const Tensor& y, double p, std::optional<int64_t> mode) {
  check(x.dim() >= 2 && y.dim() >= 2 && x.size(-1) == y.size(-1), "{} and {} must be matrices with as many columns", x,
        y);
  check(is_floating(x.dtype()) && x.dtype() == y.dtype(), "{} and {} must have one floating-point type", x, y);
  check(mode.value_or(0) >= 0 && mode.value_or(0) <= 2, "compute_mode must be 0, 1 or 2");
  // Mode 1 asks for the matrix product, 2 forbids it, and 0 takes it for more than 25 points.
  const bool uses_product = mode == 1 || (mode.value_or(0) == 0 && std::max(x.size(-2), y.size(-2)) > 25);
  if (p == 2 && uses_product) return packed(euclidean_distances(x, y));
  Tensor differences = unsqueeze(x, -2) - unsqueeze(y, -3);
  if (std::isinf(p))
    differences = where(call<"aten::isnan">(differences), 0, differences);  // The largest passes over NaN.
  return packed(length_of(differences, p));
}

Tensor pdist(const Tensor& self, double p) {
  check(self.dim() == 2, "it needs a matrix, but got {}", self);
  const Tensors pairs = unbind(call<"aten::triu_indices">(self.size(0), self.size(0), 1), 0);
  return length_of(index_select(self, 0, pairs[0]) - index_select(self, 0, pairs[1]), p);
}

const Family family("vector_products", [](Library& library) {
  library.composite("aten::dot(Tensor self, Tensor tensor) -> Tensor", dot).autocast(CastPolicy::Widen);
  library.composite("aten::vdot(Tensor self, Tensor other) -> Tensor",
                    [](const Tensor& a, const Tensor& b) { return dot(matrices::conjugate(a), b); });
  library.composite("aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor", vecdot);
  library.composite("aten::inner(Tensor self, Tensor other) -> Tensor", inner);
  library.composite("aten::outer(Tensor self, Tensor vec2) -> Tensor", outer).also("aten::ger");
  library.composite("aten::mv(Tensor self, Tensor vec) -> Tensor", mv).autocast(CastPolicy::Reduce);
  library
      .composite("aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor", tensordot)
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor", bilinear)
      .autocast(CastPolicy::Widen);
  library.composite("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor", cross);
  library
      .composite("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor",
                 [](const Tensor& a, const Tensor& b, std::optional<int64_t> dim) {
                   const int64_t first_of_three = std::ranges::find(a.sizes(), 3) - a.sizes().begin();
                   check(dim || first_of_three < a.dim(), "{} has no dimension of size 3", a);
                   return cross(a, b, dim.value_or(first_of_three));
                 })
      .autocast(CastPolicy::Widen);
  library.composite("aten::linalg_multi_dot(Tensor[] tensors) -> Tensor", multi_dot);
  library.composite("aten::chain_matmul(Tensor[] matrices) -> Tensor",
                    [](const Tensors& chain) { return chain.size() == 1 ? clone(chain[0]) : multi_dot(chain); });

  library.composite("aten::cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor", cdist)
      .also("aten::_cdist_forward")
      .autocast(CastPolicy::Widen);
  library.composite("aten::_euclidean_dist(Tensor x1, Tensor x2) -> Tensor", euclidean_distances);
  library.composite("aten::pdist(Tensor self, float p=2.) -> Tensor", pdist)
      .also("aten::_pdist_forward")
      .autocast(CastPolicy::Widen);
});

}  // namespace
}  // namespace relight
