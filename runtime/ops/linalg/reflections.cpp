#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/reflector.h"

/// The QR factorization, as a product of reflectors. Its bundles hold the transposes, so that a column is contiguous.
namespace relight::matrices {
namespace {

Pair geqrf_shape(const Tensor& a) {
  check_matrices(a);
  return {Tensor::meta(a.dtype(), a.sizes()), Tensor::meta(a.dtype(), batch_sizes(a, {diagonal_length(a)}))};
}

Geometry geqrf_layout(const Dims& sizes, Args args) {
  Dims order = identity_order(std::ssize(sizes));
  if (std::ssize(sizes) == args[0].to_tensor().dim()) std::swap(order.back(), order.end()[-2]);
  return Geometry::dense(sizes, order);
}

Tensor reflected_shape(const Tensor& a, const Tensor& b, const Tensor& tau) {
  check(tau.sizes() == batch_sizes(a, {tau.size(-1)}) && tau.size(-1) <= diagonal_length(a),
        "the factors {} do not fit the reflectors {}", tau, a);
  return applied_shape(a, b);
}

/// `taus` gets `steps` factors for each lane.
template <class Number, class Stored>
void factor_qr(Bundle<Number>& columns, int64_t steps, Stored* taus) {
  for (int64_t k = 0; k < steps; ++k) {
    const int64_t count = columns.columns() - k;
    const Number tau = make_reflector(columns[k] + k, count);
    for (int64_t later = k + 1; later < columns.rows(); ++later)
      reflect(columns[k] + k, conjugate_of(tau), columns[later] + k, count);
    for (int i = 0; i < lane_count<Number>; ++i) taus[(i * steps) + k] = static_cast<Stored>(lane(tau, i));
  }
}

Pair geqrf_kernel(const Tensor& self) {
  const Dims tau_sizes = geqrf_shape(self).second.sizes();
  const int64_t steps = tau_sizes.back();
  return with_stored_type(self, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(self);
    const Matrices<Stored> factors(self.sizes());
    const Elements<Stored> taus(tau_sizes);
    for_each_bundle<Stored>(a.count(), a.columns, a.rows, [&](auto& columns, int64_t first) {
      columns.load_transposed(a, first);
      factor_qr(columns, steps, &taus[first * steps]);
      columns.store_transposed(factors, first);
      return true;
    });
    return Pair(cast(factors.tensor(), self.dtype()), cast(taus.tensor(), self.dtype()));
  });
}

/// Multiplies the first `count` of `columns` by the product of the `steps` reflectors that follow them.
template <class Number, class Stored>
void apply_reflectors(Bundle<Number>& columns, int64_t count, int64_t steps, const Stored* taus) {
  // Most columns are those of an identity, and a reflector that starts after a column's last number leaves it alone.
  boost::container::small_vector<int64_t, 64> ends(count, columns.columns());
  for (int64_t column = 0; column < count; ++column) {
    int64_t& end = ends[column];
    while (end > 0 && !in_any_lane(columns[column][end - 1], [](auto number) { return number != 0.0; })) --end;
  }
  for (int64_t k = steps - 1; k >= 0; --k) {
    Number tau;
    for (int i = 0; i < lane_count<Number>; ++i) lane(tau, i) = taus[(i * steps) + k];
    for (int64_t column = 0; column < count; ++column) {
      if (k < ends[column]) reflect(columns[count + k] + k, tau, columns[column] + k, columns.columns() - k);
    }
  }
}

/// `q * other`, for the `q` that `geqrf` describes.
Tensor reflect_kernel(const Tensor& reflectors, const Tensor& other, const Tensor& tau) {
  reflected_shape(reflectors, other, tau);
  const int64_t steps = tau.size(-1);
  return with_stored_type(reflectors, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(reflectors);
    const Matrices<const Stored> b(other);
    const Elements<const Stored> taus(tau);
    const Matrices<Stored> product(other.sizes());
    for_each_bundle<Stored>(b.count(), b.columns + a.columns, b.rows, [&](auto& columns, int64_t first) {
      columns.load_transposed(b, first);
      columns.load_transposed(a, first, b.columns);
      apply_reflectors(columns, b.columns, steps, taus.data() + (first * steps));
      columns.store_transposed(product, first);
      return true;
    });
    return cast(product.tensor(), other.dtype());
  });
}

const Family family("reflections", [](Library& library) {
  library.opaque("aten::geqrf(Tensor self) -> (Tensor a, Tensor tau)", geqrf_shape, geqrf_kernel)
      .batched(BatchForm::Leading)
      .laid_out(geqrf_layout);
  library
      .opaque("relight::reflect(Tensor reflectors, Tensor other, Tensor tau) -> Tensor", reflected_shape,
              reflect_kernel)
      .batched(BatchForm::Leading);
});

}  // namespace
}  // namespace relight::matrices
