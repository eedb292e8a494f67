#include <algorithm>
#include <cmath>

#include "ir/sizes/extents.h"
#include "ir/types/dtype_traits.h"
#include "runtime/autograd/backward.h"
#include "runtime/cpp_function.h"
#include "runtime/fallback/cursor.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

Tensor scatter_shape(const Tensor& self, const Tensors& indices, const Tensor& source) {
  check(self.dtype() == source.dtype(), "the destination is {}, but the source is {}", self.dtype(), source.dtype());
  const Dims sizes = selected_sizes(self, indices);
  check(broadcast_sizes(source.sizes(), sizes) == sizes, "the source {} cannot be broadcast to {}", source, sizes);
  return Tensor::meta(self.dtype(), self.sizes());
}

/// Where the slice that each tuple of indices selects starts in `self`, in elements.
std::vector<int64_t> slice_starts(const Tensor& self, const Tensors& indices, bool wraps) {
  const Dims index_sizes = broadcast_indices(indices);
  require_room<int64_t>(numel(index_sizes));
  std::vector<int64_t> starts(numel(index_sizes));
  std::vector<int64_t> positions(starts.size());
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    Cursor(indices[dim], indices[dim].geometry().broadcast_to(index_sizes)).read(positions.data(), std::ssize(starts));
    const int64_t size = self.sizes()[dim];
    for (size_t i = 0; i < starts.size(); ++i) {
      check(positions[i] >= (wraps ? -size : 0) && positions[i] < size,
            "index out of range: index {} is out of bounds for size {}", positions[i], size);
      starts[i] += (positions[i] < 0 ? positions[i] + size : positions[i]) * self.strides()[dim];
    }
  }
  return starts;
}

/// Where each element of a slice lies from the slice's start, in row-major order.
std::vector<int64_t> offsets_in_slice(const Tensor& self, int64_t indexed) {
  const Dims sizes(self.sizes().begin() + indexed, self.sizes().end());
  if (numel(sizes) == 0) return {};
  require_room<int64_t>(numel(sizes));
  std::vector<int64_t> offsets{0};
  for (int64_t dim = indexed; dim < self.dim(); ++dim) {
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < self.sizes()[dim]; ++i) offsets.push_back(outer + (i * self.strides()[dim]));
    }
  }
  return offsets;
}

/// Calls `visit` with the function on two `T` that `combine` stands for.
template <class T, class Visit>
void with_combiner(Combine combine, Visit visit) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (combine == Combine::Replace) return visit([](T, T b) { return b; });
  if (combine == Combine::Add) return visit([](Wrapping a, Wrapping b) { return static_cast<T>(a + b); });
  if (combine == Combine::Multiply) return visit([](Wrapping a, Wrapping b) { return static_cast<T>(a * b); });
  if constexpr (std::is_same_v<T, Complex>) {
    fail("complex numbers have no order");
  } else {
    visit([is_min = combine == Combine::Min](T a, T b) { return std::isnan(b) || (is_min ? b < a : b > a) ? b : a; });
  }
}

/// `self` has a compute type. Nothing is written if an index is out of range.
void combine_into(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps) {
  const std::vector<int64_t> offsets = offsets_in_slice(self, std::ssize(indices));
  if (offsets.empty()) return;  // As in PyTorch, the indices of empty slices are not looked at.
  const std::vector<int64_t> starts = slice_starts(self, indices, wraps);
  const bool is_consecutive = std::ranges::is_sorted(offsets) && offsets.back() + 1 == std::ssize(offsets);
  with_compute_type(self.dtype(), [&]<class T>(T) {
    const Elements<const T> values(expand(source, selected_sizes(self, indices)));
    with_combiner<T>(combine, [&](auto combiner) {
      const T* from = values.data();
      T* const first = self.data<T>();
      for (const int64_t start : starts) {
        if (is_consecutive) {
          for (T& element : std::span(first + start, offsets.size())) element = combiner(element, *from++);
        } else {
          for (const int64_t offset : offsets) first[start + offset] = combiner(first[start + offset], *from++);
        }
      }
    });
  });
}

Tensor scatter_kernel(const Tensor& self, const Tensors& indices, const Tensor& source, int64_t combine, bool wraps) {
  const Tensor result = copy_as(self, compute_type(self.dtype()), scatter_shape(self, indices, source).strides());
  combine_into(result, indices, source, static_cast<Combine>(combine), wraps);
  return cast(result, self.dtype());
}

Tensor scatter_derivative(const Backward& backward) {
  const ScatterCall forward = *ScatterCall::of({backward.op(), backward.arguments()});
  const Tensors& indices = forward.indices;
  const Combine combine = forward.combine;
  const bool wraps = forward.wraps;
  const bool is_for_self = backward.operand == 0;
  const Tensor& gradient = backward.gradient;
  const auto at_operand = [&](const Tensor& tensor) {
    return is_for_self ? tensor : slices_at(tensor, indices, wraps);
  };
  if (combine == Combine::Replace && is_for_self)
    return scatter(gradient, indices, Tensor::scalar(0, gradient.dtype()), combine, wraps);
  if (combine == Combine::Replace || combine == Combine::Add) return at_operand(gradient);

  const Tensor& self = backward.tensor(0);
  const Tensor& source = backward.tensor(2);
  const auto count = [&](const Tensor& in_self, const Tensor& in_source) {
    return scatter(cast(in_self, DType::Long), indices, cast(in_source, DType::Long), Combine::Add, wraps);
  };
  if (combine == Combine::Multiply) {  // The product of the others. A quotient would not give that for a zero.
    const auto factors = [](const Tensor& tensor) { return where(tensor == 0, 1, tensor); };
    const Tensor& own = is_for_self ? self : source;
    const Tensor product = gradient * scatter(factors(self), indices, factors(source), combine, wraps);
    return where(at_operand(count(self == 0, source == 0)) > (own == 0), 0, at_operand(product) / factors(own));
  }
  const Tensor extremes = backward.results().to_tensor();  // Equal ones share the gradient.
  const Tensor in_self = self == extremes;
  const Tensor in_source = source == slices_at(extremes, indices, wraps);
  return where(is_for_self ? in_self : in_source, at_operand(gradient / count(in_self, in_source)), 0);
}

/// What capture sees, which must be pure.
void scatter_through_copy(const Tensor& self, const Tensors& indices, const Tensor& source, int64_t combine,
                          bool wraps) {
  copy_(self, scatter(self, indices, source, static_cast<Combine>(combine), wraps));
}

/// Takes time in proportion to what it writes, where the element type allows.
void scatter_in_place(const Tensor& self, const Tensors& indices, const Tensor& source, int64_t combine, bool wraps) {
  if (self.dtype() != compute_type(self.dtype())) {
    scatter_through_copy(self, indices, source, combine, wraps);
    return;
  }
  scatter_shape(self, indices, source);
  combine_into(self, indices, spans_overlap(self, source) ? clone(source) : source, static_cast<Combine>(combine),
               wraps);
}

const Family family("scatter_kernel", [](Library& library) {
  library
      .opaque("relight::scatter(Tensor self, Tensor[] indices, Tensor source, int combine, bool wraps) -> Tensor",
              scatter_shape, scatter_kernel, OperatorKind::Scatter)
      .checks_values()
      .derivative(scatter_derivative)
      .is(Primitive::Scatter);
  library
      .opaque(
          "relight::combine_rows(Tensor self, Tensor index, Tensor source, bool wraps, int combine) -> Tensor",
          [](const Tensor& self, const Tensor& index, const Tensor& source) {
            return scatter_shape(self, {index}, source);
          },
          [](const Tensor& self, const Tensor& index, const Tensor& source, bool wraps, int64_t combine) {
            return scatter_kernel(self, {index}, source, combine, wraps);
          },
          OperatorKind::Scatter)
      .checks_values()
      .is(Primitive::CombineRows);
  library
      .composite("relight::scatter_(Tensor(a!) self, Tensor[] indices, Tensor source, int combine, bool wraps) -> ()",
                 scatter_through_copy)
      .is(Primitive::ScatterInPlace);
  library.impl("relight::scatter_", DispatchKey::CPU, scatter_in_place);
});

}  // namespace

Dims broadcast_indices(const Tensors& indices) {
  Dims sizes;
  for (const Tensor& index : indices) {
    check(category(index.dtype()) == Category::Integer, "indices must be integers, but are {}", index.dtype());
    sizes = broadcast_sizes(sizes, index.sizes());
  }
  return sizes;
}

Dims selected_sizes(const Tensor& self, const Tensors& indices) {
  check(std::ssize(indices) <= self.dim(), "there are more indices than the tensor's {} dimensions", self.dim());
  Dims sizes = broadcast_indices(indices);
  sizes.insert(sizes.end(), self.sizes().begin() + std::ssize(indices), self.sizes().end());
  return sizes;
}

Tensor slices_at(const Tensor& self, const Tensors& indices, bool wraps) {
  Tensor source = self;
  Tensors spread;
  for (const Tensor& index : indices) {
    source = movedim(source, 0, -1);
    spread.push_back(with_unit_dims(index, -1, self.dim() - std::ssize(indices)));
  }
  return indices.empty() ? self : gather(source, spread, wraps);
}

Tensor checked_position(const Tensors& indices, const Dims& sizes, const Dims& strides, bool wraps, Size outside) {
  Tensor position;
  Tensor is_valid;
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    Tensor index = cast(indices[dim], DType::Long);
    if (wraps) index = where(index < 0, index + sizes[dim], index);
    const Tensor is_inside = (index >= 0) & (index < sizes[dim]);
    is_valid = dim == 0 ? is_inside : is_valid & is_inside;
    position = dim == 0 ? index * strides[dim] : position + (index * strides[dim]);
  }
  return where(is_valid, position, outside);
}

Tensor scatter(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps) {
  if (combine >= Combine::Min) check_ordered_as_long(self.dtype());
  return call<"relight::scatter">(self, indices, source, static_cast<int64_t>(combine), wraps);
}

Tensor scatter_as_rows(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps) {
  const Dims selected = selected_sizes(self, indices);
  const Dims index_sizes = broadcast_indices(indices);
  const Geometry places = Geometry::contiguous({self.sizes().begin(), self.sizes().begin() + std::ssize(indices)});
  const Size rows = places.numel();
  // Of several indices, one that is out of range must not pass for one of another row.
  const Tensor row = indices.size() == 1 ? cast(indices[0], DType::Long)
                                         : checked_position(indices, places.sizes, places.strides, wraps, rows);
  const Tensor result = call<"relight::combine_rows">(reshape(self, {rows, -1}), as_vector(expand(row, index_sizes)),
                                                      reshape(expand(source, selected), {numel(index_sizes), -1}),
                                                      wraps, static_cast<int64_t>(combine));
  return view(result, self.sizes());
}

void scatter_(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps) {
  if (combine >= Combine::Min) check_ordered_as_long(self.dtype());
  call<"relight::scatter_", IValue>(self, indices, source, static_cast<int64_t>(combine), wraps);
}

Tensor scatter_reduce(const Tensor& self, const Tensors& indices, const Tensor& source, std::string_view reduction,
                      bool include_self) {
  // `start` takes the place of the elements of `self` that do not count.
  const auto reduce = [&](Combine combine, const Tensor& start) {
    return scatter(include_self ? self : scatter(self, indices, start, Combine::Replace), indices, source, combine);
  };
  if (reduction == "sum") return reduce(Combine::Add, Tensor::scalar(0, self.dtype()));
  if (reduction == "prod") return reduce(Combine::Multiply, Tensor::scalar(1, self.dtype()));
  const auto start_for = [&](double beyond) {
    return is_floating(self.dtype()) ? Tensor::scalar(beyond, self.dtype()) : source;
  };
  if (reduction == "amin" || reduction == "min") return reduce(Combine::Min, start_for(HUGE_VAL));
  if (reduction == "amax" || reduction == "max") return reduce(Combine::Max, start_for(-HUGE_VAL));
  check(reduction == "mean", "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', not '{}'", reduction);
  no_bools(self);
  const Tensor total = reduce(Combine::Add, Tensor::scalar(0, self.dtype()));
  const Tensor count =
      scatter(full(self.sizes(), include_self, DType::Long), indices, Tensor::scalar(1, DType::Long), Combine::Add);
  const Tensor divisor = call<"aten::clamp_min">(count, 1);
  return cast(is_integral(self.dtype()) ? call<"aten::floor_divide">(total, divisor) : widen(total) / divisor,
              self.dtype());
}

}  // namespace relight
