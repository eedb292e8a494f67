#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"

/// Views that move, add and cut dimensions, in terms of the basic ones.
namespace relight {
namespace {

Tensor move_dims(const Tensor& self, const Dims& from, const Dims& to) {
  check(from.size() == to.size(), "the source {} and the destination {} differ in length", from, to);
  const Dims moved = wrap_dims(from, self.dim());
  if (wrap_dims(to, self.dim()).empty()) return self.view(self.geometry());
  Dims order(self.dim(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[wrap_dim(to[i], self.dim())] = wrap_dim(from[i], self.dim());
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (!std::ranges::binary_search(moved, dim)) *std::ranges::find(order, -1) = dim;
  }
  return permute(self, order);
}

Tensor reverse_dims(const Tensor& self) {
  Dims order = identity_order(self.dim());
  std::ranges::reverse(order);
  return permute(self, order);
}

Tensor transpose_matrices(const Tensor& self) {
  check(self.dim() != 1, "it needs a matrix or a batch of matrices, not a vector");
  return self.dim() == 0 ? self : transpose(self, -2, -1);
}

/// `x.name` compiles to the overload `a`.
Schemas property(std::string_view name) {
  return {fmt::format("aten::{}(Tensor(a) self) -> Tensor(a)", name),
          fmt::format("aten::{}.a(Tensor(a) self) -> Tensor(a)", name)};
}

void define_transpositions(Library& library) {
  library.view("aten::movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)", movedim)
      .also("aten::moveaxis");
  library.view("aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)", move_dims)
      .also("aten::moveaxis");
  library.view(property("numpy_T"), reverse_dims);
  library.view(property("mT"), transpose_matrices);
  library.composite(property("mH"), [](const Tensor& self) { return call<"aten::conj">(transpose_matrices(self)); })
      .also("aten::adjoint");
  library.composite(property("matrix_H"), [](const Tensor& self) {
    check(self.dim() <= 2, "it needs a matrix, not {}; use mH for a batch", self);
    return call<"aten::mH">(self);
  });
}

Tensor with_rank_at_least(int64_t rank, Tensor tensor) {
  // A vector becomes a row, and a matrix gains a depth.
  while (tensor.dim() < rank) tensor = unsqueeze(tensor, tensor.dim() == 2 ? 2 : 0);
  return tensor;
}

Tensors broadcast_tensors(Tensors tensors) {
  Dims sizes;
  for (const Tensor& tensor : tensors) sizes = broadcast_sizes(sizes, tensor.sizes());
  for (Tensor& tensor : tensors) tensor = expand(tensor, sizes);
  return tensors;
}

Tensors meshgrid(Tensors vectors, const std::string& indexing) {
  check(indexing == "ij" || indexing == "xy", "indexing must be 'ij' or 'xy', but is '{}'", indexing);
  check(!vectors.empty(), "it needs at least one tensor");
  const bool swaps_first_two = indexing == "xy" && vectors.size() > 1;
  for (size_t i = 0; i < vectors.size(); ++i) {
    check(vectors[i].dim() <= 1 && vectors[i].dtype() == vectors[0].dtype(),
          "it needs vectors of one dtype, but got {}", vectors[i]);
    Dims sizes(vectors.size(), 1);
    sizes[swaps_first_two && i < 2 ? 1 - i : i] = vectors[i].numel();
    vectors[i] = view(vectors[i], sizes);
  }
  return broadcast_tensors(std::move(vectors));
}

void define_broadcasts(Library& library) {
  for (const int64_t rank : {1, 2, 3}) {
    library
        .view(fmt::format("aten::atleast_{}d(Tensor self) -> Tensor", rank),
              [rank](const Tensor& self) { return with_rank_at_least(rank, self); })
        .may_return_input();
    library
        .view(fmt::format("aten::atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank),
              [rank](Tensors tensors) {
                for (Tensor& tensor : tensors) tensor = with_rank_at_least(rank, tensor);
                return tensors;
              })
        .may_return_input();
  }
  library.view("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcast_tensors).may_return_input();
  library
      .view("aten::meshgrid(Tensor[] tensors) -> Tensor[]",
            [](const Tensors& vectors) { return meshgrid(vectors, "ij"); })
      .may_return_input();
  library.view("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", meshgrid).may_return_input();
}

/// The first parts are one longer if the sections cannot be equal.
Tensors split_into(const Tensor& self, int64_t sections, int64_t dim) {
  check(sections > 0, "the number of sections must be positive, but is {}", sections);
  require_room<Geometry>(sections);
  Dims sizes(sections, self.size(dim) / sections);
  for (int64_t i = 0; i < self.size(dim) % sections; ++i) ++sizes[i];
  return split(self, sizes, dim);
}

Tensors split_at(const Tensor& self, const Dims& cuts, int64_t dim) {
  Tensors parts;
  int64_t start = 0;
  for (const int64_t cut : cuts) parts.push_back(slice(self, dim, std::exchange(start, cut), cut));
  parts.push_back(slice(self, dim, start, std::nullopt));
  return parts;
}

Tensors split_by_tensor(const Tensor& self, const Tensor& how, int64_t dim) {
  check(how.dim() <= 1 && how.dtype() == DType::Long, "the sections must be a Long number or vector, not {}", how);
  if (how.dim() == 0) return split_into(self, item(how).to_int(), dim);
  const Tensor cuts = contents(contiguous(how));
  return split_at(self, Dims(cuts.data<int64_t>(), cuts.data<int64_t>() + cuts.numel()), dim);
}

/// Defines `vsplit`, `hsplit` or `dsplit`, for the dimension 0, 1 or 2.
void define_split_along(Library& library, std::string_view name, int64_t axis) {
  library.view({fmt::format("aten::{}.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", name),
                fmt::format("aten::{}.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", name)},
               [axis](const Tensor& self, const IValue& how) {
                 const int64_t dim = axis == 1 && self.dim() == 1 ? 0 : axis;  // A vector is a row.
                 check(axis != 0 || self.dim() > 1, "it needs at least 2 dimensions, but the tensor is {}", self);
                 if (!how.is_number()) return split_at(self, how.to_dims(), dim);
                 check(how.to_int() > 0 && self.size(dim) % how.to_int() == 0,
                       "a size of {} cannot be split into {} equal sections", self.size(dim), how);
                 return split_into(self, how.to_int(), dim);
               });
}

void define_splits(Library& library) {
  library.view("aten::tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]",
               split_into);
  library.view("aten::tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]", split_at);
  library.composite(
      "aten::tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor tensor_indices_or_sections, "
      "int dim=0) -> Tensor(a)[]",
      split_by_tensor);
  define_split_along(library, "vsplit", 0);
  define_split_along(library, "hsplit", 1);
  define_split_along(library, "dsplit", 2);
}

const Family family("axes", [](Library& library) {
  define_transpositions(library);
  define_broadcasts(library);
  define_splits(library);
});

}  // namespace
}  // namespace relight
