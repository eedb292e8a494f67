#include "runtime/ops/indexing/indexing.h"

#include <algorithm>
#include <cstring>

#include "runtime/autograd/backward.h"
#include "runtime/fallback/cursor.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/indexing/index_primitives.h"

namespace relight {
namespace {

/// The dimensions of `source` that are not indexed.
Geometry leading_part(const Tensor& source, size_t indexed) {
  Geometry geometry = source.geometry();
  geometry.sizes.resize(geometry.sizes.size() - indexed);
  geometry.strides.resize(geometry.sizes.size());
  return geometry;
}

Tensor gather_shape(const Tensor& source, const Tensors& indices) {
  check(std::ssize(indices) <= source.dim(), "there are more indices than the tensor's {} dimensions", source.dim());
  return Tensor::meta(source.dtype(),
                      broadcast_sizes(leading_part(source, indices.size()).sizes, broadcast_indices(indices)));
}

/// Passes the commonest width as a constant, with which a copy is one instruction.
template <class Visit>
void with_width(int64_t width, Visit visit) {
  width == sizeof(float) ? visit(std::integral_constant<int64_t, sizeof(float)>()) : visit(width);
}

/// How far the indices displace each point of a space of these `sizes`, in elements of `source`.
std::vector<int64_t> displacements(const Tensor& source, const Tensors& indices, const Dims& sizes, bool wraps) {
  const int64_t count = numel(sizes);
  std::vector<int64_t> offsets(count);
  std::vector<int64_t> positions(count);
  int64_t dim = source.dim() - std::ssize(indices);
  for (const Tensor& index : indices) {
    Cursor(index, index.geometry().broadcast_to(sizes)).read(positions.data(), count);
    const int64_t size = source.sizes()[dim];
    const int64_t stride = source.strides()[dim++];
    for (int64_t i = 0; i < count; ++i) {
      check(positions[i] >= (wraps ? -size : 0) && positions[i] < size,
            "index out of range: index {} is out of bounds for size {}", positions[i], size);
      offsets[i] += (positions[i] < 0 ? positions[i] + size : positions[i]) * stride;
    }
  }
  return offsets;
}

Tensor gather_kernel(const Tensor& source, const Tensors& indices, bool wraps) {
  const Tensor result = Tensor::empty(source.dtype(), gather_shape(source, indices).sizes());
  if (result.numel() == 0) return result;
  // A line at a time, whose elements lie a fixed step apart before the indices displace them.
  Geometry lines = leading_part(source, indices.size()).broadcast_to(result.sizes());
  const int64_t length = lines.rank() == 0 ? Size(1) : std::exchange(lines.sizes.back(), 1);
  const int64_t step = lines.rank() == 0 ? Size() : lines.strides.back();
  const bool moves_rows = step == 1 && std::ranges::all_of(indices, [](const Tensor& index) {
                            return index.dim() == 0 || index.size(-1) == 1;
                          });
  const std::vector<int64_t> offsets = displacements(source, indices, moves_rows ? lines.sizes : result.sizes(), wraps);
  with_width(size_of(source.dtype()), [&](auto width) {
    std::byte* out = result.bytes();
    const int64_t* offset = offsets.data();
    for_each_element(source.view(lines), [&](const std::byte* start) {
      if (moves_rows) std::memcpy(out, start + (*offset++ * width), length * width);
      for (int64_t i = 0; i < length && !moves_rows; ++i)
        std::memcpy(out + (i * width), start + (((i * step) + *offset++) * width), width);
      out += length * width;
    });
  });
  return result;
}

/// Adds each gradient to the element that it was read from. Dimensions along which no index changes move as slices.
Tensor gather_derivative(const Backward& backward) {
  const Tensor& source = backward[0].to_tensor();
  const Dims& sizes = backward.gradient.sizes();
  if (backward.gradient.numel() == 0) return {};
  const Tensors given = unbox<Tensors>(backward[1]);
  const Geometry leading = leading_part(source, given.size());
  const int64_t added = std::ssize(sizes) - leading.rank();
  Tensors indices;
  for (const Tensor& index : given) indices.push_back(expand(index, sizes));
  Dims picked;  // The dimensions of the result along which an index changes, and the others.
  Dims sliced;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    const auto changes = [&](const Tensor& index) { return sizes[dim] != 1 && index.stride(dim) != 0; };
    const bool is_shared = dim < added || leading.sizes[dim - added] != sizes[dim];
    (is_shared || std::ranges::any_of(indices, changes) ? picked : sliced).push_back(dim);
  }
  Dims order = picked;
  order.insert(order.end(), sliced.begin(), sliced.end());
  for (Tensor& index : indices) {
    for (const int64_t dim : sliced) index = narrow(index, dim, 0, 1);
    index = squeeze(index, sliced);
  }

  // The dimensions of the source, in the order in which `scatter` takes them: those with an index come first.
  Dims places;
  for (int64_t dim = leading.rank(); dim < source.dim(); ++dim) places.push_back(dim);
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    const int64_t dim = order[i] - added;
    if (i >= std::ssize(picked)) {
      places.push_back(dim);
    } else if (dim >= 0 && leading.sizes[dim] != 1) {
      places.push_back(dim);
      indices.push_back(with_unit_dims(iota(leading.sizes[dim]), -1, std::ssize(picked) - 1 - i));
    }
  }
  Dims placed_sizes;
  for (const int64_t dim : places) placed_sizes.push_back(source.size(dim));
  const Tensor total = scatter(full(placed_sizes, 0, source.dtype()), indices, permute(backward.gradient, order),
                               Combine::Add, backward[2].to_bool());
  Geometry geometry{source.sizes(), Dims(source.dim(), 1)};
  for (int64_t i = 0; i < total.dim(); ++i) geometry.strides[places[i]] = total.strides()[i];
  return total.view(geometry);
}

Tensor index(const Tensor& self, const Tensors& indices) {
  const Subscript subscript(self, indices);
  if (subscript.indexed.empty()) return clone(self);
  const int64_t following = std::ssize(subscript.others) - subscript.position;
  Tensors spread;
  for (const Tensor& index : subscript.indices) spread.push_back(with_unit_dims(index, -1, following));
  Dims order = subscript.others;
  order.insert(order.end(), subscript.indexed.begin(), subscript.indexed.end());
  const Tensor source = with_unit_dims(permute(self, order), subscript.position, std::ssize(subscript.sizes));
  const Tensor result = gather(source, spread, true);
  // It is laid out as a pointwise result would be, of the dimensions that are taken whole and of the indices.
  std::vector<IValue> operands{Tensor::meta(self.dtype(), leading_part(source, spread.size()))};
  operands.insert(operands.end(), spread.begin(), spread.end());
  return in_layout(result, pointwise_geometry(result.sizes(), operands));
}

Tensor checked_index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  const Tensor result = index_select(self, dim, index);
  if (result.numel() == 0) check_unread_index(index, self.size(dim));
  return result;
}

Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  check_long_index(indices);
  if (!dim) return gather(as_vector(self), {as_vector(indices)});
  check(self.dim() == indices.dim(), "the indices {} must have as many dimensions as the input {}", indices, self);
  const Tensor positions = call<"aten::remainder.Scalar">(indices, std::max<Size>(self.size(*dim), 1));
  const int64_t along = wrap_dim(*dim, self.dim());
  return gather(movedim(unsqueeze(self, along), along + 1, -1), {positions});
}

/// `repeats[0]` zeros, `repeats[1]` ones and so on, which must come to `total`.
Tensor repeated_positions(const Tensor& repeats, int64_t total) {
  const Elements<int64_t> positions(Dims{total});
  int64_t done = 0;
  int64_t position = 0;
  for (const int64_t count : Elements<const int64_t>(repeats)) {
    check(count >= 0, "repeats can not be negative");
    check(count <= total - done, "the repeats come to more than the output size {}", total);
    std::ranges::fill(positions.subspan(std::exchange(done, done + count), count), position++);
  }
  check(done == total, "the repeats come to {}, but the output size is {}", done, total);
  return positions.tensor();
}

using OptionalInt = std::optional<int64_t>;

Tensor interleaved_positions(const Tensor& repeats, OptionalInt output_size) {
  check(repeats.dim() == 1 && category(repeats.dtype()) == Category::Integer,
        "the repeats must be a vector of integers, but are {}", repeats);
  const int64_t total = output_size ? *output_size : item(sum(cast(repeats, DType::Long), {0})).to_int();
  check(total >= 0, "repeats can not be negative");
  return cast(call<"relight::repeated_positions">(repeats, total), repeats.dtype());
}

Tensor repeat_each(const Tensor& self, const Tensor& repeats, OptionalInt dim, OptionalInt output_size) {
  if (!dim) return repeat_each(as_vector(self), repeats, 0, output_size);
  return index_select(self, *dim, interleaved_positions(expand(repeats, {self.size(*dim)}), output_size));
}

Tensor repeat_evenly(const Tensor& self, Size repeats, OptionalInt dim, OptionalInt output_size) {
  if (!dim) return repeat_evenly(as_vector(self), repeats, 0, output_size);
  check(repeats >= 0, "repeats can not be negative");
  const int64_t along = wrap_dim(*dim, self.dim());
  const Size total = numel({self.size(along), repeats});
  check(!output_size || *output_size == total, "the repeats come to {}, which is not the output size", total);
  Dims sizes = self.sizes();
  sizes.insert(sizes.begin() + along + 1, repeats);
  const Tensor copies =
      copy_as(expand(unsqueeze(self, along + 1), sizes), self.dtype(), Geometry::contiguous(sizes).strides);
  sizes = self.sizes();
  sizes[along] = total;
  return view(copies, sizes);
}

const Family family("indexing", [](Library& library) {
  library
      .opaque("relight::gather(Tensor source, Tensor[] indices, bool wraps) -> Tensor", gather_shape, gather_kernel,
              OperatorKind::Gather)
      .checks_values()
      .derivative(gather_derivative);
  library.composite("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", index)
      .also("aten::_unsafe_index")
      .quantized(QuantizedForm::Integers);
  library.composite("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", checked_index_select)
      .needs_separate_output()
      .quantized(QuantizedForm::Integers);
  library
      .composite("aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor", gather_along)
      .needs_separate_output()
      .quantized(QuantizedForm::Integers);
  library
      .composite("aten::take(Tensor self, Tensor index) -> Tensor",
                 [](const Tensor& self, const Tensor& index) {
                   check_long_index(index);
                   return gather(as_vector(self), {index}, true);
                 })
      .needs_separate_output();
  library.composite("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor", take_along_dim);

  library
      .opaque(
          "relight::repeated_positions(Tensor repeats, int total) -> Tensor",
          [](const Tensor&, int64_t total) { return Tensor::meta(DType::Long, Dims{total}); }, repeated_positions)
      .checks_values();
  library.composite("aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
                    interleaved_positions);
  library.composite(
      "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? output_size=None) -> "
      "Tensor",
      repeat_each);
  library.composite(
      "aten::repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? output_size=None) -> "
      "Tensor",
      repeat_evenly);
});

}  // namespace

Tensor gather(const Tensor& source, const Tensors& indices, bool wraps) {
  return call<"relight::gather">(source, indices, wraps);
}

Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  check(index.dim() <= 1, "the index must be a vector, but is {}", index);
  check_index(index);
  if (self.dim() == 0) return view(index_select(unsqueeze(self, 0), dim, index), {});
  dim = wrap_dim(dim, self.dim());
  Dims sizes(self.dim(), 1);
  sizes[dim] = index.numel();
  return gather(movedim(unsqueeze(self, dim), dim + 1, -1), {view(index, sizes)});
}

Tensor gather_along(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  if (index.numel() == 0) return empty(index.sizes(), self.dtype());
  check_index(index);
  Tensor source = with_a_dim(self);
  const Tensor positions = with_a_dim(index);
  check(source.dim() == positions.dim(), "the index {} must have as many dimensions as the input {}", index, self);
  for (int64_t other = 0; other < source.dim(); ++other) {
    if (other != dim) source = narrow(source, other, 0, positions.size(other));
  }
  return view(gather(movedim(unsqueeze(source, dim), dim + 1, -1), {positions}), index.sizes());
}

Subscript::Subscript(const Tensor& self, const Tensors& given) {
  check_index_count(self, std::ssize(given));
  Tensors by_dim;
  for (const Tensor& index : given) {
    if (index.defined() && is_mask(index)) {
      check_mask(self, std::ssize(by_dim), index);
      std::ranges::copy(unbind(call<"aten::nonzero">(index), 1), std::back_inserter(by_dim));
    } else {
      by_dim.push_back(index);
    }
  }
  check_index_count(self, std::ssize(by_dim));
  by_dim.resize(self.dim());
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    (by_dim[dim].defined() ? indexed : others).push_back(dim);
    if (!by_dim[dim].defined()) continue;
    check_index(by_dim[dim]);
    indices.push_back(by_dim[dim]);
    sizes = broadcast_sizes(sizes, by_dim[dim].sizes());
  }
  for (const int64_t dim : indexed)
    check(self.size(dim) > 0 || numel(sizes) == 0, "index out of range: dimension {} of {} is empty", dim, self);
  // The indices' dimensions take the place of the indexed ones if those are adjacent, and else come first.
  if (!indexed.empty() && indexed.back() - indexed.front() + 1 == std::ssize(indexed)) position = indexed.front();
}

void check_index(const Tensor& index) {
  check(index.dtype() == DType::Long || index.dtype() == DType::Int,
        "indices must be integers of type Long or Int, but are {}", index.dtype());
}

void check_unread_index(const Tensor& index, int64_t size) {
  check(index.numel() == 0 || item(call<"aten::all">((index >= 0) & (index < size))).to_bool(),
        "index out of range: an index is out of bounds for size {}", size);
}

void check_index_count(const Tensor& self, int64_t count) {
  check(count <= self.dim(), "a tensor of {} dimensions cannot take {} indices", self.dim(), count);
}

void check_long_index(const Tensor& index) {
  check(index.dtype() == DType::Long, "these indices must be Long, but are {}", index.dtype());
}

void check_mask(const Tensor& self, int64_t dim, const Tensor& mask) {
  check(dim + mask.dim() <= self.dim(), "there are more indices than the tensor's {} dimensions", self.dim());
  check(std::equal(mask.sizes().begin(), mask.sizes().end(), self.sizes().begin() + dim),
        "a mask of sizes {} does not fit a tensor of sizes {} at dimension {}", mask.sizes(), self.sizes(), dim);
}

Tensor with_unit_dims(Tensor tensor, int64_t dim, int64_t count) {
  for (; count > 0; --count) tensor = unsqueeze(tensor, dim);
  return tensor;
}

Tensor in_layout_of_clone(const Tensor& self, const Tensor& result) { return in_layout(result, layout_for(self)); }

}  // namespace relight
