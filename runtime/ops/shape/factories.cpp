#include <algorithm>
#include <numeric>

#include "ir/sizes/extents.h"
#include "ir/types/dtype_traits.h"
#include "runtime/devices.h"
#include "runtime/fallback/number_ranges.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/schemas.h"
#include "runtime/ops/sparse/layouts.h"

namespace relight {

Tensor empty(const Geometry& geometry, DType dtype) {
  return call<"relight::empty">(geometry.sizes, geometry.strides, dtype);
}

Tensor empty(const Dims& sizes, DType dtype) { return empty(Geometry::contiguous(sizes), dtype); }

Tensor full(const Geometry& geometry, const Scalar& value, DType dtype) {
  check_fill(value, dtype, geometry.numel());
  return copy_as(expand(Tensor::scalar(value, dtype), geometry.sizes), dtype, geometry.strides);
}

Tensor full(const Dims& sizes, const Scalar& value, DType dtype) {
  return full(Geometry::contiguous(sizes), value, dtype);
}

namespace {

bool may_overflow(DType from, DType to) {
  if (from == to || from == DType::Bool || to == DType::Bool) return false;
  if (category(from) > category(to)) return true;
  if (is_integral(to)) return lowest_integer(from) < lowest_integer(to) || highest_integer(from) > highest_integer(to);
  const double largest =
      is_integral(from) ? static_cast<double>(highest_integer(from)) : largest_finite(real_type(from));
  return is_float8(to) || largest > largest_finite(real_type(to));
}

}  // namespace

Tensor as_element(const IValue& value, DType dtype) {
  if (!value.is_tensor()) {
    check_range(value.to_scalar(), dtype);
    return Tensor::scalar(value.to_scalar(), dtype);
  }
  const Tensor& given = value.to_tensor();
  check(given.dim() == 0, "the value must have no dimensions, but is {}", given);
  // Reading the value may end a region, so it is read only if its type has a wider range.
  if (may_overflow(given.dtype(), dtype)) check_range(item(given), dtype);
  return cast(given, dtype);
}

Tensor iota(Size count) {
  // Capture cannot compute a range of variable length, but generated code can read it from this constant.
  constexpr int64_t table_length = 1 << 16;
  if (!count.is_variable() || !assume_below(count, table_length * table_length)) return call<"relight::iota">(count);
  static const Tensor table = [] {
    const auto numbers = std::make_shared<std::array<int64_t, table_length>>();  // No budget pays for it.
    std::iota(numbers->begin(), numbers->end(), 0);
    const auto storage =
        std::make_shared<Storage>(reinterpret_cast<std::byte*>(numbers->data()), sizeof *numbers, numbers);
    storage->is_frozen = true;
    return Tensor(storage, DType::Long, Geometry::contiguous({table_length}));
  }();
  if (count <= table_length) return clone(narrow(table, 0, 0, count));
  const Tensor rows = narrow(table, 0, 0, ceil_div(count, table_length));
  return clone(narrow(view((unsqueeze(rows, 1) * table_length) + table, {-1}), 0, 0, count));
}

Tensor index_tensor(const std::vector<int64_t>& elements) {
  const Tensor tensor = Tensor::empty(DType::Long, Dims{std::ssize(elements)});
  std::ranges::copy(elements, tensor.data<int64_t>());
  return tensor;
}

namespace {

using OptionalDType = std::optional<DType>;
using Format = std::optional<int64_t>;
using Layout = std::optional<int64_t>;
using Ignored = const IValue&;

constexpr std::string_view with_format = ", MemoryFormat? memory_format=None";

/// `full`, unless a sparse layout is asked for. Such a tensor can only be all zeros.
Tensor filled(const Geometry& geometry, int value, DType dtype, Layout layout) {
  const std::optional<Parts::Kind> kind = layout ? sparse_kind(*layout) : std::nullopt;
  if (!kind) return full(geometry, value, dtype);
  check(value == 0, "a {} tensor cannot be filled with {}", *kind, value);
  return stored(Entries::none(geometry.sizes, geometry.rank(), dtype), {*kind});
}

/// Defines `name`, `name_like` and `new_name`, which fill with `value`.
void define_filled(Library& library, std::string_view name, int value, std::string_view more = "") {
  library.composite(factory(fmt::format("{}(SymInt[] size", more.empty() ? name : "empty.memory_format"), more),
                    [value, has_format = !more.empty()](Args args) {
                      const DType dtype = unbox<OptionalDType>(args[1]).value_or(DType::Float);
                      const Format format = has_format ? unbox<Format>(args.back()) : std::nullopt;
                      const Dims sizes = args[0].to_dims();
                      const Geometry geometry =
                          format ? layout_for(Tensor::meta(dtype, sizes), format) : Geometry::contiguous(sizes);
                      return filled(geometry, value, dtype, unbox<Layout>(args[2]));
                    });
  library.composite(factory(fmt::format("{}_like(Tensor self", name), with_format),
                    [value](const Tensor& self, OptionalDType dtype, Layout layout, Ignored, Ignored, Format format) {
                      return filled(layout_for(self, format), value, dtype.value_or(self.dtype()), layout);
                    });
  library.composite(factory(fmt::format("new_{}(Tensor self, SymInt[] size", name)),
                    [value](const Tensor& self, const Dims& sizes, OptionalDType dtype, Layout layout) {
                      if (!layout && is_sparse(self)) layout = layout_code(self.parts()->kind);
                      return filled(Geometry::contiguous(sizes), value, dtype.value_or(self.dtype()), layout);
                    });
}

/// Zeros, in a storage that is just large enough for these strides.
Tensor zeros_strided(const Dims& sizes, const Dims& strides, DType dtype) {
  check(sizes.size() == strides.size(), "the sizes {} and strides {} differ in length", sizes, strides);
  const Geometry geometry{sizes, strides};
  return full(Dims{geometry.span()}, 0, dtype).view(geometry);
}

/// Appends the numbers in nested lists to `elements`, checking that the nesting has these `sizes`.
void collect(const IValue& data, const Dims& sizes, size_t depth, std::vector<Scalar>& elements) {
  if (depth == sizes.size()) {
    elements.push_back(data.to_scalar());
    return;
  }
  checkpoint();
  check(std::ssize(data.items()) == sizes[depth], "the lists must have {} items at depth {}, but one has {}",
        sizes[depth], depth, data.items().size());
  for (const IValue& item : data.items()) collect(item, sizes, depth + 1, elements);
}

/// A new tensor of `elements`, in row-major order. In a short list, such as one of sizes, variable ones stay so.
Tensor tensor_of(const std::vector<Scalar>& elements, const Dims& sizes, DType dtype) {
  constexpr size_t most_stacked = 16;  // Each is a part of a concatenation.
  if (elements.size() <= most_stacked && std::ranges::any_of(elements, &Scalar::is_variable)) {
    Tensors numbers;
    for (const Scalar& element : elements) numbers.push_back(Tensor::scalar(element, dtype));
    return (numbers.size() == 1 ? numbers[0] : call<"aten::stack">(numbers, 0)).view(Geometry::contiguous(sizes));
  }
  const Tensor tensor = Tensor::empty(dtype, sizes);
  auto next = elements.begin();
  for_each_element(tensor, [&](std::byte* element) { (next++)->store(element, dtype); });
  return tensor;
}

Tensor tensor_from(const IValue& data, OptionalDType dtype, std::optional<Device> device) {
  if (data.is_number()) {
    const Scalar number = data.to_scalar();
    return to_device(Tensor::scalar(number, dtype.value_or(number.default_dtype())), device.value_or(Device()));
  }
  Dims sizes;
  TypePtr type = data.type();
  for (const IValue* first = &data; type->is(TypeKind::List); type = type->element()) {
    sizes.push_back(first ? std::ssize(first->items()) : 0);
    first = sizes.back() == 0 ? nullptr : first->items().data();
  }
  require_room<Scalar>(numel(sizes));  // A list can hold another many times over.
  std::vector<Scalar> elements;
  collect(data, sizes, 0, elements);
  const DType if_empty = type->is(TypeKind::Int) ? DType::Long : DType::Float;
  const DType if_unnamed = elements.empty() ? if_empty : elements[0].default_dtype();
  return to_device(tensor_of(elements, sizes, dtype.value_or(if_unnamed)), device.value_or(Device()));
}

Tensor marked_tensor_from(const IValue& data, OptionalDType dtype, std::optional<Device> device, bool requires_grad) {
  const Tensor tensor = tensor_from(data, dtype, device);
  return requires_grad ? call<"aten::requires_grad_">(tensor) : tensor;
}

const Family family("factories", [](Library& library) {
  library
      .opaque(
          "relight::empty(int[] size, int[] stride, ScalarType dtype) -> Tensor",
          [](const Dims& sizes, const Dims& strides, DType dtype) {
            return Tensor::meta(dtype, Geometry{sizes, strides});
          },
          [](const Dims& sizes, const Dims& strides, DType dtype) {
            return Tensor::empty(dtype, Geometry{sizes, strides});
          })
      .is(Primitive::Empty);
  library.opaque(
      "relight::iota(int count) -> Tensor", [](Size count) { return Tensor::meta(DType::Long, Dims{count}); },
      [](int64_t count) {
        const Tensor result = Tensor::empty(DType::Long, Dims{count});
        std::iota(result.data<int64_t>(), result.data<int64_t>() + count, int64_t{0});
        return result;
      });

  define_filled(library, "zeros", 0);
  define_filled(library, "ones", 1);
  define_filled(library, "empty", 0, with_format);  // A model must never see what memory held before.
  library.composite(factory("full(SymInt[] size, Scalar fill_value"),
                    [](const Dims& sizes, const Scalar& value, OptionalDType dtype) {
                      return full(sizes, value, dtype.value_or(value.default_dtype()));
                    });
  library.composite(factory("full_like(Tensor self, Scalar fill_value", with_format),
                    [](const Tensor& self, const Scalar& value, OptionalDType dtype, Ignored, Ignored, Ignored,
                       Format format) { return full(layout_for(self, format), value, dtype.value_or(self.dtype())); });
  library.composite(factory("new_full(Tensor self, SymInt[] size, Scalar fill_value"),
                    [](const Tensor& self, const Dims& sizes, const Scalar& value, OptionalDType dtype) {
                      return full(sizes, value, dtype.value_or(self.dtype()));
                    });

  library.composite(factory("scalar_tensor(Scalar s"), [](const Scalar& value, OptionalDType dtype) {
    return full(Dims(), value, dtype.value_or(DType::Float));
  });
  library.composite(factory("empty_strided(SymInt[] size, SymInt[] stride"),
                    [](const Dims& sizes, const Dims& strides, OptionalDType dtype) {
                      return zeros_strided(sizes, strides, dtype.value_or(DType::Float));
                    });
  library.composite(factory("new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride"),
                    [](const Tensor& self, const Dims& sizes, const Dims& strides, OptionalDType dtype) {
                      return zeros_strided(sizes, strides, dtype.value_or(self.dtype()));
                    });

  constexpr std::string_view options = "*, ScalarType? dtype=None, Device? device=None";
  for (const char* type : {"bool", "float", "int", "complex"}) {
    library
        .builtin(fmt::format("aten::tensor.{0}({0} t, {1}, bool requires_grad=False) -> Tensor", type, options),
                 marked_tensor_from)
        .also("aten::as_tensor");
  }
  library.builtin(fmt::format("aten::tensor(t[] data, {}, bool requires_grad=False) -> Tensor", options),
                  marked_tensor_from);
  library.builtin(fmt::format("aten::as_tensor.list(t[] data, {}) -> Tensor", options), tensor_from);
  library.builtin("aten::_shape_as_tensor(Tensor self) -> Tensor", [](const Tensor& self) {
    return tensor_of({self.sizes().begin(), self.sizes().end()}, {self.dim()}, DType::Long);
  });
  library.builtin({"prim::NumToTensor.Scalar(Scalar a) -> Tensor", "prim::NumToTensor.bool(bool a) -> Tensor"},
                  [](const Scalar& value) { return Tensor::scalar(value, value.exact_dtype()); });
});

}  // namespace
}  // namespace relight
