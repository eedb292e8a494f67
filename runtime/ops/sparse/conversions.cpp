#include <algorithm>

#include "runtime/autograd/backward.h"
#include "runtime/ops/named_arguments.h"
#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"

/// The operators that change the layout or the element type of a tensor, or copy a sparse one.
namespace relight {
namespace {

using Kind = Parts::Kind;
using OptionalDType = std::optional<DType>;
using OptionalInt = std::optional<int64_t>;

Kind kind_for(int64_t layout) {
  const std::optional<Kind> kind = sparse_kind(layout);
  check(kind.has_value(), "the layout {} is not sparse", layout);
  return *kind;
}

Tensor converted(const Tensor& self, Kind kind, const std::optional<Dims>& block, OptionalInt dense_dims) {
  SparseLayout layout = is_sparse(self) ? SparseLayout::of(self) : SparseLayout();
  const bool stays = is_sparse(self) && layout.kind == kind && block.value_or(layout.block) == layout.block;
  layout = {kind, block.value_or(layout.block), layout.index_type};
  if (!is_sparse(self)) return stored(Entries::nonzero_in(self, self.dim() - dense_dims.value_or(0)), layout);
  check(dense_dims.value_or(SparseForm(self).dense_dims) == SparseForm(self).dense_dims,
        "a conversion cannot change the number of dense dimensions");
  return stays ? self : with_own_memory(stored(Entries::of(self), layout), std::array{IValue(self)}).to_tensor();
}

void define_to_sparse(Library& library, std::string_view prefix) {
  const auto define = [&](std::string_view name, std::string_view arguments, const auto& function) {
    sparse_composite(library, fmt::format("aten::{}to_sparse{}(Tensor self, {}) -> Tensor", prefix, name, arguments),
                     function)
        .may_return_input();
  };
  define(".sparse_dim", "int sparse_dim", [](const Tensor& self, int64_t sparse_dims) {
    check(sparse_dims <= self.dim() && sparse_dims >= std::min<int64_t>(self.dim(), 1),
          "{} cannot have {} sparse dimensions", self, sparse_dims);
    return converted(self, Kind::Coo, std::nullopt, self.dim() - sparse_dims);
  });
  define("", "*, Layout? layout=None, int[2]? blocksize=None, int? dense_dim=None",
         [](const Tensor& self, OptionalInt layout, const std::optional<Dims>& block, OptionalInt dense_dims) {
           return converted(self, layout ? kind_for(*layout) : Kind::Coo, block, dense_dims);
         });
  for (const auto& [name, kind] : {std::pair("_csr", Kind::Csr), {"_csc", Kind::Csc}}) {
    define(name, "int? dense_dim=None", [kind](const Tensor& self, OptionalInt dense_dims) {
      return converted(self, kind, std::nullopt, dense_dims);
    });
  }
  for (const auto& [name, kind] : {std::pair("_bsr", Kind::Bsr), {"_bsc", Kind::Bsc}}) {
    define(name, "int[2] blocksize, int? dense_dim=None",
           [kind](const Tensor& self, const Dims& block, OptionalInt dense_dims) {
             return converted(self, kind, block, dense_dims);
           });
  }
}

Tensor as_dense(const Tensor& self, OptionalDType dtype) {
  return cast(is_sparse(self) ? to_dense(self) : self, dtype.value_or(self.dtype()));
}

Tensor checked_coalesce(const Tensor& self) {
  check(wraps(self, Kind::Coo), "it needs a sparse_coo tensor, but got {}", self);
  return coalesce(self);
}

Tensor zeros_like(const Tensor& self, OptionalDType dtype, OptionalInt layout) {
  if (layout && !sparse_kind(*layout)) return full(self.sizes(), 0, dtype.value_or(self.dtype()));
  SparseLayout wanted = SparseLayout::of(self);
  if (layout) wanted.kind = kind_for(*layout);
  if (is_by_columns(wanted.kind) != is_by_columns(self.parts()->kind)) std::ranges::reverse(wanted.block);
  const int64_t sparse_dims = self.dim() - SparseForm(self).dense_dims;
  return stored(Entries::none(self.sizes(), sparse_dims, dtype.value_or(self.dtype())), wanted);
}

/// A factory such as `randn_like` fills what a compressed tensor stores. An empty COO tensor stores nothing.
IValue fill_like(const Operator& op, Args args) {
  const NamedArguments given(op.schema, args);
  const Tensor& self = args[0].to_tensor();
  const int64_t own_layout = layout_code(self.parts()->kind);
  const auto layout = given.get<int64_t>("layout", own_layout);
  std::vector<IValue> strided(args.begin(), args.end());
  strided[*op.schema.find_argument("layout")] = {};
  if (!sparse_kind(layout)) {
    strided[0] = empty(self.sizes(), self.dtype());
    return op.call(strided);
  }
  if (wraps(self, Kind::Coo) && !op.traits.is_random)
    return zeros_like(self, given.get<DType>("dtype", self.dtype()), layout);
  check(!wraps(self, Kind::Coo), "it cannot draw a sparse_coo tensor");
  strided[0] = converted(self, kind_for(layout), std::nullopt, std::nullopt);
  return call_on_values(op, strided);
}

Tensor copy_into(const Tensor& self, const Tensor& source) {
  check(is_sparse(self) && wraps(source, self.parts()->kind), "{} cannot be copied to {}; convert it first", source,
        self);
  rebind(self, copy_as(source, self.dtype(), source.strides()));
  return self;
}

void serve_copies(Library& library) {
  serve_sparse(library, {"relight::copy"},
               [](const Tensor& self, DType dtype) { return with_values(self, cast(values_of(self), dtype)); });
  serve_sparse(library, {"relight::contents"}, [](const Tensor& self) { return contents(to_dense(self)); });
  // These only choose between their argument and a copy of it.
  serve_sparse_with(
      library,
      {"aten::to.device", "aten::to.dtype", "aten::to.other", "aten::to.dtype_layout", "aten::to.prim_Device",
       "aten::to.prim_dtype", "aten::to.prim_other", "aten::_to_copy", "aten::as_tensor", "aten::type_as", "aten::cpu",
       "aten::cuda", "aten::clone", "aten::positive", "aten::resolve_conj", "aten::resolve_neg", "aten::dropout",
       "aten::_autocast_to_reduced_precision", "aten::_autocast_to_full_precision"},
      [](const Operator& op, Args args) { return op.body(args); });
  // These read no more than its element type and layout.
  serve_sparse_with(library, {"aten::new_zeros", "aten::new_empty"},
                    [](const Operator& op, Args args) { return op.body(args); });
  serve_sparse(library, {"aten::detach", "aten::data", "prim::data"},
               [](const Tensor& self) { return deep_copy(self, [](const Tensor& part) { return detach(part); }); });
  serve_sparse(library, {"aten::copy_"}, copy_into);
  sparse_composite(library,
                   "aten::copy_sparse_to_sparse_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
                   copy_into);
  serve_sparse(library, {"aten::zeros_like"}, zeros_like);
  serve_sparse(library, {"aten::zero_"}, [](const Tensor& self) {
    rebind(self, zeros_like(self, std::nullopt, std::nullopt));
    return self;
  });
  serve_sparse_with(library, {"aten::empty_like", "aten::randn_like"}, fill_like);
}

const Family family("sparse_conversions", [](Library& library) {
  define_to_sparse(library, "");
  define_to_sparse(library, "_");
  sparse_composite(library,
                   {"aten::to_dense(Tensor self, ScalarType? dtype=None, *, bool? masked_grad=None) -> Tensor",
                    "aten::_to_dense(Tensor self, ScalarType? dtype=None, bool? masked_grad=None) -> Tensor"},
                   as_dense)
      .may_return_input();
  sparse_composite(library, {"aten::coalesce(Tensor(a) self) -> Tensor(a)", "aten::_coalesce(Tensor self) -> Tensor"},
                   checked_coalesce);
  serve_copies(library);
});

}  // namespace
}  // namespace relight
