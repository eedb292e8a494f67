#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/shape/copies.h"

/// The operators that PyTorch derives from a view: `t_copy` copies it, `t_` makes the tensor become it, and
/// `select_scatter` replaces its elements in a copy.
namespace relight {
namespace {

/// Calls the view that the schema `variant` is named after: its full name is the same but for `suffix`.
IValue call_view_behind(std::string_view variant, std::string_view suffix, Args args) {
  std::string name(variant.substr(0, variant.find('(')));
  name.erase(name.rfind(suffix, name.find('.')), suffix.size());
  return find_operator(name.c_str()).call(args);
}

Definition define_copy(Library& library, const char* schema) {
  return library.composite(
      schema, [schema](Args args) { return map_tensors(call_view_behind(schema, "_copy", args), contiguous_copy); });
}

void define_copies(Library& library) {
  for (const char* schema : {
           "aten::alias_copy(Tensor self) -> Tensor",
           "aten::detach_copy(Tensor self) -> Tensor",
           "aten::diagonal_copy(Tensor self, int offset=0, int dim1=0, int dim2=1) -> Tensor",
           "aten::expand_copy(Tensor self, SymInt[] size, *, bool implicit=False) -> Tensor",
           "aten::lift_fresh_copy(Tensor self) -> Tensor",
           "aten::narrow_copy(Tensor self, int dim, SymInt start, SymInt length) -> Tensor",
           "aten::permute_copy(Tensor self, int[] dims) -> Tensor",
           "aten::select_copy.int(Tensor self, int dim, SymInt index) -> Tensor",
           "aten::split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
           "aten::split_with_sizes_copy(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
           "aten::squeeze_copy(Tensor self) -> Tensor",
           "aten::squeeze_copy.dim(Tensor self, int dim) -> Tensor",
           "aten::squeeze_copy.dims(Tensor self, int[] dim) -> Tensor",
           "aten::t_copy(Tensor self) -> Tensor",
           "aten::transpose_copy.int(Tensor self, int dim0, int dim1) -> Tensor",
           "aten::unbind_copy.int(Tensor self, int dim=0) -> Tensor[]",
           "aten::unfold_copy(Tensor self, int dimension, int size, int step) -> Tensor",
           "aten::unsqueeze_copy(Tensor self, int dim) -> Tensor",
           "aten::view_as_complex_copy(Tensor self) -> Tensor",
           "aten::view_as_real_copy(Tensor self) -> Tensor",
       }) {
    define_copy(library, schema);
  }
  define_copy(
      library,
      "aten::slice_copy.Tensor(Tensor self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor");
  define_copy(
      library,
      "aten::as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor")
      .ends_region();
  library.composite("aten::view_copy(Tensor self, SymInt[] size) -> Tensor",
                    [](const Tensor& self, const Dims& sizes) { return view(contiguous_copy(self), sizes); });
}

Definition define_rebinding(Library& library, const char* schema) {
  return library.composite(schema, [schema](Args args) {
    rebind(args[0].to_tensor(), call_view_behind(schema, "_", args).to_tensor());
    return args[0];
  });
}

Tensor rebound(const Tensor& self, const Tensor& other) {
  rebind(self, other);
  return self;
}

/// All of the storage from the first element of `self` on, as a vector.
Tensor rest_of_storage(const Tensor& self) {
  const int64_t count = std::max<int64_t>((self.storage()->bytes() / size_of(self.dtype())) - self.offset(), 0);
  return self.view({{count}, {1}, self.offset()});
}

/// Keeps the storage if it is large enough, and else continues its elements with zeros.
Tensor resize(const Tensor& self, const Dims& sizes, std::optional<int64_t> format) {
  if (sizes == self.sizes() && !format) return self;
  Tensor memory = rest_of_storage(self);
  if (memory.numel() < numel(sizes)) memory = constant_pad(memory, {0, numel(sizes) - memory.numel()}, 0);
  const Geometry layout = layout_for(Tensor::meta(self.dtype(), sizes), format);
  return rebound(self, memory.view({sizes, layout.strides, memory.offset()}));
}

void define_rebindings(Library& library) {
  for (const char* schema : {
           "aten::squeeze_(Tensor(a!) self) -> Tensor(a!)",
           "aten::squeeze_.dim(Tensor(a!) self, int dim) -> Tensor(a!)",
           "aten::squeeze_.dims(Tensor(a!) self, int[] dim) -> Tensor(a!)",
           "aten::swapaxes_(Tensor(a!) self, int axis0, int axis1) -> Tensor(a!)",
           "aten::t_(Tensor(a!) self) -> Tensor(a!)",
           "aten::unsqueeze_(Tensor(a!) self, int dim) -> Tensor(a!)",
       }) {
    define_rebinding(library, schema);
  }
  define_rebinding(library, "aten::swapdims_(Tensor(a!) self, int dim0, int dim1) -> Tensor(a!)")
      .also("aten::transpose_");
  define_rebinding(
      library,
      "aten::as_strided_(Tensor(a!) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a!)")
      .ends_region();

  library
      .composite("aten::resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
                 resize)
      .ends_region();
  library
      .composite(
          "aten::resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
          [](const Tensor& self, const Tensor& other, std::optional<int64_t> format) {
            return resize(self, other.sizes(), format);
          })
      .ends_region();
  library.composite("aten::set_(Tensor(a!) self) -> Tensor(a!)",
                    [](const Tensor& self) { return rebound(self, empty(Dims{0}, self.dtype())); });
  library.composite("aten::set_.source_Tensor(Tensor(a!) self, Tensor source) -> Tensor(a!)", rebound)
      .may_return_input();
  library
      .composite(
          "aten::set_.source_Tensor_storage_offset(Tensor(a!) self, Tensor source, SymInt storage_offset, SymInt[] "
          "size, "
          "SymInt[] stride=[]) -> Tensor(a!)",
          [](const Tensor& self, const Tensor& source, int64_t offset, const Dims& sizes, const Dims& strides) {
            check(source.is_contiguous(), "the source must be contiguous");
            return rebound(self, call<"aten::as_strided">(
                                     source, sizes, strides.empty() ? Geometry::contiguous(sizes).strides : strides,
                                     source.offset() + bounded(offset)));
          })
      .may_return_input()
      .ends_region();
  library.composite("aten::set_data(Tensor(a!) self, Tensor new_data) -> ()", rebind).may_return_input();
}

/// Writes `source` into `part`, which views `whole`.
Tensor with_part(const Tensor& whole, const Tensor& part, const Tensor& source) {
  check(source.sizes() == part.sizes(), "the source has the sizes {}, but the part that it replaces has {}",
        source.sizes(), part.sizes());
  copy_(part, source);
  return whole;
}

void define_scatters(Library& library) {
  using Index = std::optional<int64_t>;
  library.composite("aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
                    [](const Tensor& self, const Tensor& source, int64_t dim, int64_t index) {
                      const Tensor result = clone(self);
                      return with_part(result, select(result, dim, index), source);
                    });
  library.composite(
      "aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> "
      "Tensor",
      [](const Tensor& self, const Tensor& source, int64_t dim, Index start, Index end, int64_t step) {
        const Tensor result = clone(self);
        return with_part(result, slice(result, dim, start, end, step), source);
      });
  library.composite("aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
                    [](const Tensor& self, const Tensor& source, int64_t offset, int64_t rows, int64_t columns) {
                      const Tensor result = clone(self);
                      return with_part(result, call<"aten::diagonal">(result, offset, rows, columns), source);
                    });
  library
      .composite(
          "aten::as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, "
          "SymInt? storage_offset=None) -> Tensor",
          [](const Tensor& self, const Tensor& source, const Dims& sizes, const Dims& strides, Index offset) {
            const Tensor memory = clone(rest_of_storage(self.view({{0}, {1}, 0})));
            const Tensor part = memory.view({sizes, strides, offset.value_or(self.offset())});
            return clone(with_part(memory.view(self.geometry()), part, source));
          })
      .ends_region();
}

const Family family("view_variants", [](Library& library) {
  define_copies(library);
  define_rebindings(library);
  define_scatters(library);
});

}  // namespace
}  // namespace relight
