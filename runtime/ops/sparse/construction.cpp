#include "ir/sizes/extents.h"
#include "runtime/ops/schemas.h"
#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"

/// The operators that put sparse tensors together, and those that take them apart.
namespace relight {
namespace {

using Kind = Parts::Kind;
using OptionalDType = std::optional<DType>;
using Layout = std::optional<int64_t>;
using Ignored = const IValue&;

/// The least size that holds all of `indices`.
int64_t size_for(const Tensor& indices) {
  return indices.numel() == 0 ? 0 : item(call<"aten::max">(indices)).to_int() + 1;
}

Tensor from_coordinates(const Tensor& indices, const Tensor& values, const Dims& sizes, OptionalDType dtype, Ignored,
                        Ignored, Ignored, std::optional<bool> is_coalesced) {
  const Tensor elements = cast(with_a_dim(values), dtype.value_or(values.dtype()));
  return make_sparse({Kind::Coo, {indices, elements}, is_coalesced.value_or(false)}, sizes);
}

Tensor from_coordinates_alone(const Tensor& indices, const Tensor& values, OptionalDType dtype, Ignored, Ignored,
                              Ignored, std::optional<bool> is_coalesced) {
  check(indices.dim() == 2, "the indices must be a matrix, but are {}", indices);
  Dims sizes;
  for (const Tensor& index : unbind(indices, 0)) sizes.emplace_back(size_for(index));
  if (values.dim() > 0) sizes.insert(sizes.end(), values.sizes().begin() + 1, values.sizes().end());
  return from_coordinates(indices, values, sizes, dtype, {}, {}, {}, is_coalesced);
}

void define_coordinate_factories(Library& library) {
  constexpr std::string_view flag = ", bool? is_coalesced=None";
  library
      .composite({factory("sparse_coo_tensor.indices_size(Tensor indices, Tensor values, int[] size", flag),
                  factory("_sparse_coo_tensor_unsafe(Tensor indices, Tensor values, SymInt[] size", flag)},
                 from_coordinates)
      .may_return_input();
  library.composite(factory("sparse_coo_tensor.indices(Tensor indices, Tensor values", flag), from_coordinates_alone)
      .may_return_input();
  library
      .composite(
          factory("_sparse_coo_tensor_with_dims_and_tensors(int sparse_dim, int dense_dim, SymInt[] size, Tensor "
                  "indices, Tensor values",
                  flag),
          [](Ignored, Ignored, const Dims& sizes, const Tensor& indices, const Tensor& values, OptionalDType dtype,
             Ignored, Ignored, Ignored, std::optional<bool> is_coalesced) {
            return from_coordinates(indices, values, sizes, dtype, {}, {}, {}, is_coalesced);
          })
      .may_return_input();
  library.composite(factory("sparse_coo_tensor.size(int[] size"), [](const Dims& sizes, OptionalDType dtype) {
    return stored(Entries::none(sizes, std::ssize(sizes), dtype.value_or(DType::Float)));
  });
  library.composite(factory("_sparse_coo_tensor_with_dims(int sparse_dim, int dense_dim, int[] size"),
                    [](int64_t sparse_dims, Ignored, const Dims& sizes, OptionalDType dtype) {
                      return stored(Entries::none(sizes, sparse_dims, dtype.value_or(DType::Float)));
                    });
}

/// The least sizes that hold these parts.
Dims compressed_sizes(Kind kind, const Tensor& offsets, const Tensor& indices, const Tensor& values) {
  const int64_t batch_dims = offsets.dim() - 1;
  const int64_t first_dense = batch_dims + (has_blocks(kind) ? 3 : 1);
  check(batch_dims >= 0 && values.dim() >= first_dense, "the offsets {} do not fit the values {}", offsets, values);
  std::array<Size, 2> sides{offsets.size(-1) - 1, size_for(indices)};
  if (is_by_columns(kind)) std::swap(sides[0], sides[1]);
  Dims sizes(offsets.sizes().begin(), offsets.sizes().end() - 1);
  for (const int64_t side : {0, 1})
    sizes.push_back(has_blocks(kind) ? bounded_product(sides[side], values.size(batch_dims + 1 + side)) : sides[side]);
  sizes.insert(sizes.end(), values.sizes().begin() + first_dense, values.sizes().end());
  return sizes;
}

/// Without a `kind`, the argument `layout` must name one.
void define_compressed_factories(Library& library, std::string_view name, std::string_view overload,
                                 std::string_view offsets_name, std::string_view indices_name,
                                 std::optional<Kind> kind) {
  const auto make = [kind](const Tensor& offsets, const Tensor& indices, const Tensor& values,
                           const std::optional<Dims>& sizes, OptionalDType dtype, Layout layout) {
    const std::optional<Kind> chosen = layout ? sparse_kind(*layout) : kind;
    check(chosen && chosen != Kind::Coo && kind.value_or(*chosen) == chosen, "it needs the layout that it is to make");
    return make_sparse({*chosen, {offsets, indices, cast(values, dtype.value_or(values.dtype()))}},
                       sizes ? *sizes : compressed_sizes(*chosen, offsets, indices, values));
  };
  const std::string parts = fmt::format("(Tensor {}, Tensor {}, Tensor values", offsets_name, indices_name);
  library
      .composite({factory(fmt::format("sparse_{}_tensor.{}_value_size{}, int[] size", name, overload, parts)),
                  factory(fmt::format("_sparse_{}_tensor_unsafe{}, int[] size", name, parts))},
                 make)
      .may_return_input();
  library
      .composite(factory(fmt::format("sparse_{}_tensor.{}_value{}", name, overload, parts)),
                 [make](const Tensor& offsets, const Tensor& indices, const Tensor& values, OptionalDType dtype,
                        Layout layout) { return make(offsets, indices, values, std::nullopt, dtype, layout); })
      .may_return_input();
}

/// A new handle of the part that `name` gives, for an operator such as `col_indices` or `_values`.
Tensor part_of(const Tensor& self, std::string_view name) {
  const bool takes_duplicates = name.starts_with('_');
  check(is_sparse(self) && (!takes_duplicates || wraps(self, Kind::Coo)), "{} has no {}", self, name);
  check(takes_duplicates || is_coalesced(self), "the tensor is not coalesced; call coalesce() first");
  const Parts& parts = *self.parts();
  for (size_t i = 0; i < parts.tensors.size(); ++i) {
    if (part_name(parts, i) == name.substr(takes_duplicates ? 1 : 0))
      return parts.tensors[i].view(parts.tensors[i].geometry());
  }
  fail("{} has no {}", self, name);
}

Tensor marked(const Tensor& self, bool is_coalesced) {
  check(wraps(self, Kind::Coo), "it needs a sparse_coo tensor, but got {}", self);
  return make_sparse({Kind::Coo, self.parts()->tensors, is_coalesced}, self.sizes());
}

void define_accessors(Library& library) {
  for (const std::string_view name :
       {"indices", "_indices", "values", "_values", "crow_indices", "col_indices", "ccol_indices", "row_indices"}) {
    sparse_composite(library, fmt::format("aten::{}(Tensor(a) self) -> Tensor(a)", name),
                     [name](const Tensor& self) { return part_of(self, name); });
    sparse_composite(library, fmt::format("aten::{}_copy(Tensor self) -> Tensor", name),
                     [name](const Tensor& self) { return packed(clone(part_of(self, name))); });
  }
  library.builtin("aten::_nnz(Tensor self) -> int", [](const Tensor& self) {
    check(is_sparse(self), "it needs a sparse tensor, but got {}", self);
    return SparseForm(self).count;
  });
  library.builtin("aten::is_coalesced(Tensor self) -> bool", [](const Tensor& self) {
    check(wraps(self, Kind::Coo), "it needs a sparse_coo tensor, but got {}", self);
    return is_coalesced(self);
  });
  sparse_composite(library, "aten::_coalesced(Tensor self, bool coalesced) -> Tensor", marked);
  sparse_composite(library, "aten::_coalesced_(Tensor(a!) self, bool coalesced) -> Tensor(a!)",
                   [](const Tensor& self, bool is_coalesced) {
                     rebind(self, marked(self, is_coalesced));
                     return self;
                   });
}

Tensor coordinates_from_offsets(const Tensor& offsets, const Tensor& columns, bool is_narrow, bool transposes) {
  Dims sizes = with_a_dim(offsets).sizes();
  sizes.back() -= 1;
  sizes.emplace_back(1);  // Nothing reads the count of columns.
  Tensors indices = Entries::of(make_sparse({Kind::Csr, {offsets, columns, columns}}, sizes)).indices;
  if (transposes) std::swap(indices.end()[-2], indices.back());
  return cast(stack(indices, 0), is_narrow ? DType::Int : DType::Long);
}

void define_index_conversions(Library& library) {
  library.composite("aten::_convert_indices_from_coo_to_csr(Tensor self, int size, *, bool out_int32=False) -> Tensor",
                    [](const Tensor& self, Size size, bool is_narrow) {
                      return cast(call<"relight::count_offsets">(self, size, false),
                                  is_narrow ? DType::Int : DType::Long);
                    });
  library.composite(
      "aten::_convert_indices_from_csr_to_coo(Tensor crow_indices, Tensor col_indices, *, bool out_int32=False, bool "
      "transpose=False) -> Tensor",
      coordinates_from_offsets);
}

const Family family("sparse_construction", [](Library& library) {
  define_coordinate_factories(library);
  define_compressed_factories(library, "csr", "crow_col", "crow_indices", "col_indices", Kind::Csr);
  define_compressed_factories(library, "csc", "ccol_row", "ccol_indices", "row_indices", Kind::Csc);
  define_compressed_factories(library, "bsr", "crow_col", "crow_indices", "col_indices", Kind::Bsr);
  define_compressed_factories(library, "bsc", "ccol_row", "ccol_indices", "row_indices", Kind::Bsc);
  define_compressed_factories(library, "compressed", "comp_plain", "compressed_indices", "plain_indices", std::nullopt);
  define_accessors(library);
  define_index_conversions(library);
});

}  // namespace
}  // namespace relight
