#include "runtime/ops/reduction/reductions.h"
#include "runtime/ops/schemas.h"

/// Differences, derivatives and integrals of sampled functions.
namespace relight {
namespace {

Tensor all_but_first(const Tensor& self, int64_t dim) { return slice(self, dim, 1, std::nullopt); }
Tensor all_but_last(const Tensor& self, int64_t dim) { return slice(self, dim, 0, -1); }

Tensor difference(const Tensor& self, int64_t dim) {
  const Tensor later = all_but_first(self, dim);
  return self.dtype() == DType::Bool ? later != all_but_last(self, dim) : later - all_but_last(self, dim);
}

Tensor diff(const Tensor& self, int64_t order, int64_t dim, const Tensor& before, const Tensor& after) {
  check(self.dim() > 0, "the input must have at least one dimension");
  check(order >= 0, "the order must not be negative, but is {}", order);
  if (order == 0) return clone(self);
  Tensors parts{before, self, after};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  for (const Tensor& part : parts) check(part.dim() == self.dim(), "{} cannot be joined to the input {}", part, self);
  Tensor result = parts.size() == 1 ? self : cat(parts, dim);
  do {
    result = difference(result, dim);
  } while (--order > 0 && result.size(dim) > 0);
  return result;
}

/// The distances between samples of `values` along `dim`, from their coordinates: a vector, or a tensor that
/// broadcasts.
Tensor steps_between(const Tensor& coordinates, const Tensor& values, int64_t dim) {
  Dims sizes = coordinates.sizes();
  if (coordinates.dim() == 1) {
    check(coordinates.numel() == values.size(dim), "there are {} coordinates for {} samples", coordinates.numel(),
          values.size(dim));
    sizes.resize(values.dim() - wrap_dim(dim, values.dim()), 1);
  }
  while (std::ssize(sizes) < values.dim()) sizes.insert(sizes.begin(), 1);
  return difference(view(coordinates, sizes), wrap_dim(dim, values.dim()));
}

/// The area under each interval. `spacing` is the samples' coordinates, or the number that they are apart.
Tensor trapezoids(const Tensor& y, const IValue& spacing, int64_t dim) {
  no_bools(y);
  if (!spacing.is_tensor()) return ((all_but_last(y, dim) / 2) + (all_but_first(y, dim) / 2)) * spacing.to_scalar();
  no_bools(spacing.to_tensor());
  return (all_but_last(y, dim) + all_but_first(y, dim)) * steps_between(spacing.to_tensor(), y, dim) / 2;
}

Schemas integral(std::string_view name) {
  return {fmt::format("aten::{}.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", name),
          fmt::format("aten::{}.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor", name)};
}

/// The slope of the parabola through three samples, which are `before` and `after` apart, at the one numbered `place`.
Tensor parabola_slope(const std::array<Tensor, 3>& samples, const Tensor& before, const Tensor& after, int place) {
  const Tensor across = before + after;
  const Tensor at = place == 1 ? before : across * (place / 2);  // Counted from the first sample.
  const Tensor twice = at * 2;
  return (samples[0] * ((twice - before - across) / (before * across))) +
         (samples[1] * ((across - twice) / (before * after))) + (samples[2] * ((twice - before) / (across * after)));
}

/// Differentiates the parabola through each sample and its neighbours. At the ends, `edge_order` chooses between the
/// nearest line and the nearest parabola.
Tensor derivative(const Tensor& self, const IValue& spacing, int64_t dim, int64_t edge_order) {
  check(edge_order == 1 || edge_order == 2, "edge_order must be 1 or 2, but is {}", edge_order);
  check(self.dtype() != DType::Bool && self.dtype() != DType::Byte, "it is not defined for {} tensors", self.dtype());
  check(!spacing.is_tensor() || spacing.to_tensor().dim() == 1, "the coordinates must be vectors");
  const Size size = self.size(dim);
  check(size > edge_order, "dimension {} must have more than {} samples", dim, edge_order);
  const DType dtype = result_type(std::array<IValue, 3>{self, spacing, 1.0});
  const Tensor values = widen(cast(self, dtype));
  const Tensor given = spacing.is_tensor() ? steps_between(cast(spacing.to_tensor(), values.dtype()), self, dim)
                                           : Tensor::scalar(spacing.to_scalar(), values.dtype());
  const auto samples = [&](Size first, Size count) { return narrow(values, dim, first, count); };
  const auto steps = [&](Size first, Size count) {
    return given.dim() == 0 ? given : narrow(given, dim, first, count);
  };
  const auto parabolas = [&](Size first, Size count, int place) {
    return parabola_slope({samples(first, count), samples(first + 1, count), samples(first + 2, count)},
                          steps(first, count), steps(first + 1, count), place);
  };
  const auto line = [&](Size first) { return (samples(first + 1, 1) - samples(first, 1)) / steps(first, 1); };

  // Between equal steps, a sample has no part in its own slope.
  const Tensor interior =
      spacing.is_tensor() ? parabolas(0, size - 2, 1) : (samples(2, size - 2) - samples(0, size - 2)) / (given * 2);
  const Tensor first = edge_order == 1 ? line(0) : parabolas(0, 1, 0);
  const Tensor last = edge_order == 1 ? line(size - 2) : parabolas(size - 3, 1, 2);
  return cast(cat({first, interior, last}, dim), dtype);
}

/// `spacing` is None, a number or a list with an entry for each of `dim`, which is None, a number or a list.
Tensors gradient(const Tensor& self, const IValue& spacing, const IValue& dim, int64_t edge_order) {
  Dims dims = identity_order(self.dim());
  if (!dim.is_none()) dims = dim.is_number() ? Dims{dim.to_int()} : dim.to_dims();
  wrap_dims(dims, self.dim());  // Refuses repeats.
  const std::vector<IValue> spacings =
      spacing.is(IValue::Kind::List) ? spacing.items() : std::vector(dims.size(), spacing.is_none() ? 1 : spacing);
  check(spacings.size() == dims.size(), "there are {} spacings for {} dimensions", spacings.size(), dims.size());
  Tensors derivatives;
  for (size_t i = 0; i < dims.size(); ++i) derivatives.push_back(derivative(self, spacings[i], dims[i], edge_order));
  return derivatives;
}

std::string gradient_schema(std::string_view overload, std::string_view arguments) {
  return fmt::format("aten::gradient.{}(Tensor self, *, {}, int edge_order=1) -> Tensor[]", overload, arguments);
}

const Family family("calculus", [](Library& library) {
  library.composite("aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
                    diff);
  library
      .composite(integral("trapezoid"),
                 [](const Tensor& y, const IValue& spacing, int64_t dim) {
                   return reduce(sum, trapezoids(y, spacing, dim), Dims{wrap_dim(dim, y.dim())}, false);
                 })
      .also("aten::trapz");
  library.composite(integral("cumulative_trapezoid"), [](const Tensor& y, const IValue& spacing, int64_t dim) {
    return call<"aten::cumsum">(trapezoids(y, spacing, dim), wrap_dim(dim, y.dim()));
  });
  library.composite({gradient_schema("scalarint", "Scalar? spacing=None, int? dim=None"),
                     gradient_schema("scalararray", "Scalar spacing, int[] dim"),
                     gradient_schema("scalarrayint", "Scalar[] spacing, int? dim=None"),
                     gradient_schema("scalarrayarray", "Scalar[] spacing, int[] dim"),
                     gradient_schema("tensorarrayint", "Tensor[] spacing, int? dim=None"),
                     gradient_schema("tensorarray", "Tensor[] spacing, int[] dim")},
                    gradient);
  library.composite(gradient_schema("array", "int[] dim"),
                    [](const Tensor& self, const IValue& dims, int64_t edge_order) {
                      return gradient(self, IValue(), dims, edge_order);
                    });
});

}  // namespace
}  // namespace relight
