#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/keys/nested/rules.h"

// The operators that make nested tensors of dense ones, and the reverse.
namespace relight::nested {
namespace {

const Tensor& checked(const Tensor& self) {
  check(is_nested(self), "it takes a nested tensor, but got {}", self);
  return self;
}

/// The rows of a matrix of sizes or strides.
std::vector<Dims> rows_of(const Tensor& table) {
  check(table.dim() == 2, "sizes and strides need a row for each component, but are {}", table);
  const Dims all = integers_in(table);
  const int64_t rank = table.size(1);
  require_room<Dims>(table.size(0));
  std::vector<Dims> rows;
  for (int64_t i = 0; i < table.size(0); ++i)
    rows.emplace_back(all.begin() + (i * rank), all.begin() + ((i + 1) * rank));
  return rows;
}

/// A matrix with what `row_for` says of each component.
Tensor table_of(const Tensor& self, const Dims& (Tensor::*row_for)() const) {
  Dims all;
  for (const Tensor& component : components_of(checked(self)))
    std::ranges::copy((component.*row_for)(), std::back_inserter(all));
  return view(vector_of(all), {self.size(0), self.dim() - 1});
}

Tensor from_list(Tensors components, std::optional<DType> dtype) {
  for (Tensor& component : components) {
    check(has_strides(component), "the components must be dense, but one is {}", component.keys());
    component = cast(component, dtype.value_or(components[0].dtype()));
  }
  return join(components, false);
}

Tensor from_buffer(const Tensor& buffer, const Tensor& sizes, const Tensor& strides, const Tensor& offsets) {
  check(buffer.dim() == 1 && buffer.is_contiguous(), "the buffer must be a contiguous vector, but is {}", buffer);
  const std::vector<Dims> all_sizes = rows_of(sizes);
  const std::vector<Dims> all_strides = rows_of(strides);
  const Dims starts = integers_in(offsets);
  check(strides.sizes() == sizes.sizes() && starts.size() == all_sizes.size(),
        "the sizes {}, strides {} and offsets {} are not those of the same components", sizes, strides, offsets);
  Tensors components;
  for (size_t i = 0; i < starts.size(); ++i) {
    const Tensor& component =
        components.emplace_back(buffer.view({all_sizes[i], all_strides[i], buffer.offset() + bounded(starts[i])}));
    check(starts[i] >= 0 && (component.numel() == 0 || starts[i] + component.geometry().span() <= buffer.numel()),
          "component {} reaches outside the buffer {}", i, buffer);
  }
  return over(buffer, components, false);
}

/// With `joins_heads`, the batch is `[count, heads, steps, features]`, and the components are `[steps, all features]`.
Tensor from_padded(const Tensor& padded, const Tensor& sizes, bool joins_heads) {
  check(!joins_heads || padded.dim() == 4, "only a batch of 4 dimensions has heads to join, but it is {}", padded);
  const Tensor batch = joins_heads ? call<"aten::flatten.using_ints">(transpose(padded, 1, 2), 2, 3) : padded;
  const std::vector<Dims> all_sizes = rows_of(sizes);
  check(sizes.size(1) == batch.dim() - 1 && sizes.size(0) <= batch.size(0), "the sizes {} do not fit the batch {}",
        sizes, batch);
  Tensors components;
  for (const Dims& own : all_sizes) {
    Tensor component = select(batch, 0, std::ssize(components));
    for (int64_t dim = 0; dim < std::ssize(own); ++dim) component = narrow(component, dim, 0, own[dim]);
    components.push_back(component);
  }
  return join(components, false);
}

Tensor padded_to(const Tensor& tensor, const Dims& sizes, const Scalar& fill) {
  if (tensor.sizes() == sizes) return tensor;
  Dims pads;
  for (int64_t dim = tensor.dim() - 1; dim >= 0; --dim) pads.insert(pads.end(), {0, sizes[dim] - tensor.size(dim)});
  return constant_pad(tensor, pads, fill);
}

/// The least sizes of a dense tensor that holds all components. If `given` sizes surely do, any that are no larger.
Dims least_sizes(const Tensor& self, const std::optional<Dims>& given) {
  const auto ragged = Ragged::of(self);
  if (!ragged) return self.sizes();
  Dims sizes = ragged->values.sizes();
  sizes[0] = ragged->count();
  sizes[ragged->dim] = ragged->longest;
  if (ragged->is_padded && (!given || (*given)[ragged->dim] < ragged->longest))
    sizes[ragged->dim] = ragged->count() == 0 ? 0 : item(amax(ragged->bounds, {0})).to_int();
  return sizes;
}

Tensor to_padded(const Tensor& self, double padding, const std::optional<Dims>& given) {
  check(!given || std::ssize(*given) == checked(self).dim(), "the sizes {} do not have the rank of {}",
        given.value_or(Dims()), self);
  const Dims least = least_sizes(checked(self), given);
  const Dims sizes = given.value_or(least);
  check(std::ranges::equal(sizes, least, [](Size a, Size b) { return a >= b; }),
        "the sizes {} cannot hold components that need {}", sizes, least);
  const Scalar fill = Scalar(padding).converted(self.dtype());
  if (const auto ragged = Ragged::of(self))
    return packed(padded_to(ragged->to_padded(sizes[ragged->dim], fill), sizes, fill));
  Tensors components = components_of(self);
  if (components.empty()) return full(sizes, fill, self.dtype());
  for (Tensor& component : components) component = padded_to(component, {sizes.begin() + 1, sizes.end()}, fill);
  return packed(padded_to(stack(components, 0), sizes, fill));
}

/// All of the storage that the components lie in. As with any use of `as_strided`, a region ends before it.
Tensor buffer_of(const Tensor& self) {
  const Tensor& values = checked(self).parts()->tensors[1];
  return call<"aten::as_strided">(values, Dims{values.storage()->bytes() / size_of(values.dtype())}, Dims{1}, 0);
}

Tensor values_of(const Tensor& self) {
  const auto ragged = Ragged::of(self);
  if (ragged && ragged->is_padded) return elements_of(self);
  return is_jagged(self) ? select(as_jagged(self).values, 0, 0) : buffer_of(self);
}

/// They count from the start of the storage, which capture does not see.
Tensor offsets_of(const Tensor& self) {
  const Tensor buffer = buffer_of(self);
  Dims offsets;
  for (const Tensor& component : components_of(self)) offsets.push_back(component.offset() - buffer.offset());
  return vector_of(offsets);
}

std::pair<Tensor, Tensor> contiguous_places(const Tensor& sizes) {
  Dims strides;
  Dims offsets;
  Size start = 0;
  for (const Dims& own : rows_of(sizes)) {
    const Tensor component = Tensor::meta(DType::Bool, own);
    std::ranges::copy(component.strides(), std::back_inserter(strides));
    offsets.push_back(std::exchange(start, bounded(start + component.numel())));
  }
  return {view(vector_of(strides), sizes.sizes()), vector_of(offsets)};
}

IValue as_defined(const Operator& op, DispatchKeySet /*keys*/, Args args) { return op.body(args); }

const Family family("nested_conversions", [](Library& library) {
  library.composite(
      "aten::_nested_tensor_from_tensor_list(Tensor[] list, ScalarType? dtype=None, Layout? layout=None, "
      "Device? device=None, bool? pin_memory=None) -> Tensor",
      from_list);
  library.composite(
      "aten::_nested_view_from_buffer(Tensor(a) self, Tensor nested_size, Tensor nested_strides, Tensor offsets) "
      "-> Tensor(a)",
      from_buffer);
  library.composite(
      "aten::_nested_view_from_buffer_copy(Tensor self, Tensor nested_size, Tensor nested_strides, Tensor offsets) "
      "-> Tensor",
      [](const Tensor& self, const Tensor& sizes, const Tensor& strides, const Tensor& offsets) {
        return join(components_of(from_buffer(self, sizes, strides, offsets)), false);
      });
  library.composite(
      "aten::_nested_from_padded(Tensor padded, Tensor cpu_nested_shape_example, bool fuse_transform_0213=False) "
      "-> Tensor",
      from_padded);
  library.composite("aten::_nested_from_padded_and_nested_example(Tensor padded, Tensor nt_example) -> Tensor",
                    [](const Tensor& padded, const Tensor& example) {
                      return from_padded(padded, table_of(example, &Tensor::sizes), false);
                    });
  library.composite({"aten::to_padded_tensor(Tensor self, float padding, SymInt[]? output_size=None) -> Tensor",
                     "aten::nested_to_padded_tensor(Tensor self, float padding, int[]? output_size=None) -> Tensor"},
                    to_padded);
  library.composite("aten::_nested_tensor_size(Tensor self) -> Tensor",
                    [](const Tensor& self) { return table_of(self, &Tensor::sizes); });
  library.composite("aten::_nested_tensor_strides(Tensor self) -> Tensor",
                    [](const Tensor& self) { return table_of(self, &Tensor::strides); });
  library.composite("aten::_nested_tensor_storage_offsets(Tensor self) -> Tensor", offsets_of);
  library.composite("aten::_nested_compute_contiguous_strides_offsets(Tensor nested_size) -> (Tensor, Tensor)",
                    contiguous_places);
  serve(library,
        {"aten::_nested_from_padded_and_nested_example", "aten::to_padded_tensor", "aten::nested_to_padded_tensor",
         "aten::_nested_tensor_size", "aten::_nested_tensor_strides", "aten::_nested_tensor_storage_offsets"},
        as_defined);
  serve(library, {"aten::values"}, {values_of, NoInferSchemaTag()});
});

}  // namespace
}  // namespace relight::nested
