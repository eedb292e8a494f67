#include <algorithm>

#include "runtime/fallback/overlap.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/shape/copies.h"

// Each operator is written as its in-place form, which takes time only for the elements that it writes.
namespace relight {
namespace {

/// `reduction` is as for `scatter_reduce`, or empty to replace elements.
void reduce_into(const Tensor& self, const Tensors& indices, const Tensor& source, const std::string& reduction,
                 bool include_self) {
  if (reduction.empty() || (reduction == "sum" && include_self)) {
    scatter_(self, indices, source, reduction.empty() ? Combine::Replace : Combine::Add);
  } else {
    copy_(self, scatter_reduce(self, indices, source, reduction, include_self));
  }
}

void check_destination(const Tensor& self, const Tensor& index, const Tensor& source) {
  check_same_dtype({self, source});
  check_no_repeats(self);
  check_no_overlap(self, index);
  check_no_overlap(self, source);
}

// Operators that place each element on its own: `self[i][index[i][j]] = src[i][j]`, if `dim` is 1.

/// The indices that make `scatter` put elements where `index` does along `dim`.
Tensors indices_along(const Tensor& self, int64_t dim, Tensor index) {
  check(index.dim() == self.dim(), "the index {} must have as many dimensions as the input {}", index, self);
  dim = wrap_dim(dim, self.dim());
  // Graph networks expand an index over whole rows of features, which can then move as slices.
  const auto repeats_over = [&](int64_t last) {
    return index.size(last) == self.size(last) && (index.stride(last) == 0 || index.size(last) == 1);
  };
  while (index.dim() - 1 > dim && repeats_over(index.dim() - 1)) index = select(index, -1, 0);
  Tensors indices;
  for (int64_t other = 0; other < index.dim(); ++other) {
    check(other == dim || index.size(other) <= self.size(other),
          "the index is larger than the input {} in dimension {}", self, other);
    indices.push_back(other == dim ? index : with_unit_dims(iota(index.size(other)), -1, index.dim() - 1 - other));
  }
  return indices;
}

void scatter_along(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                   const std::string& reduction, bool include_self = true) {
  dim = wrap_dim(dim, self.dim());
  check_destination(self, index, src);
  if (index.numel() == 0) return;
  check_index(index);
  const Tensor target = with_a_dim(self);
  const Tensor positions = with_a_dim(index);
  Tensor source = with_a_dim(src);
  check(source.dim() == positions.dim(), "the index {} must have as many dimensions as the source {}", index, src);
  for (int64_t each = 0; each < source.dim(); ++each) source = narrow(source, each, 0, positions.size(each));
  reduce_into(target, indices_along(target, dim, positions), source, reduction, include_self);
}

/// A tensor as it is, and a number repeated for each element of `index`.
Tensor source_for(const Tensor& self, const Tensor& index, const IValue& src) {
  return src.is_tensor() ? src.to_tensor() : expand(as_element(src, self.dtype()), index.sizes());
}

// Operators that place whole slices: `self[:, index[i]] = source[:, i]`, if `dim` is 1.

/// `self` with `dim` first.
Tensor slices_of(const Tensor& self, int64_t dim, const Tensor& index) {
  check(index.dim() <= 1, "the index must be a vector, but is {}", index);
  check_index(index);
  return movedim(with_a_dim(self), dim, 0);
}

void index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  const std::string& reduction, bool include_self) {
  check_destination(self, index, source);
  const Tensor target = slices_of(self, dim, index);
  const Tensor slices = movedim(with_a_dim(source), dim, 0);
  Dims sizes = target.sizes();
  sizes[0] = index.numel();
  check(slices.sizes() == sizes, "the source {} does not fit {} slices of {} along dimension {}", source, index.numel(),
        self, dim);
  if (self.numel() > 0) reduce_into(target, {with_a_dim(index)}, slices, reduction, include_self);
}

void index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
  check(source.dim() == self.dim(), "the source {} must have as many dimensions as the input {}", source, self);
  check_no_overlap(self, source);
  index_reduce(self, dim, index, alpha == 1 ? source : source * as_element(alpha, source.dtype()), "sum", true);
}

void index_fill(const Tensor& self, int64_t dim, const Tensor& index, const IValue& value) {
  check_long_index(index);
  check_no_overlap(self, index);
  const Tensor slices = slices_of(self, dim, index);
  const Tensor fill = as_element(value, self.dtype());
  if (self.numel() > 0 || slices.size(0) == 0) scatter_(slices, {with_a_dim(index)}, fill, Combine::Replace, true);
}

// Assignment to a subscript.

Combine add_if(bool accumulate) { return accumulate ? Combine::Add : Combine::Replace; }

/// The only index, if that is a mask, with dimensions added so that it broadcasts with `self`.
std::optional<Tensor> only_mask(const Tensor& self, const Tensors& indices) {
  const auto mask = std::ranges::find_if(indices, &Tensor::defined);
  if (std::ranges::count_if(indices, &Tensor::defined) != 1 || !is_mask(*mask)) return std::nullopt;
  const int64_t dim = mask - indices.begin();
  check_mask(self, dim, *mask);
  return with_unit_dims(cast(*mask, DType::Bool), -1, self.dim() - dim - mask->dim());
}

/// Writes `self[indices] = values` without reading the mask, if that is the only index and each place gets the same
/// values. Returns whether it did.
bool assign_under_mask(const Tensor& self, const Tensors& indices, Tensor values, bool accumulate) {
  const std::optional<Tensor> condition = only_mask(self, indices);
  if (!condition) return false;
  if (values.numel() == 1 && !accumulate) {  // Only here may the value have another type.
    call<"aten::masked_fill_.Tensor">(self, *condition, view(values, {}));
    return true;
  }
  const int64_t mask_rank = std::ranges::find_if(indices, &Tensor::defined)->dim();
  if (values.dtype() != self.dtype() || has_repeats(self) || values.dim() > self.dim() - mask_rank + 1) return false;
  while (values.dim() > 0 && values.size(0) == 1) values = select(values, 0, 0);
  if (values.dim() > condition->dim() - mask_rank) return false;
  check_no_overlap(self, values);
  const Tensor spread = expand(values, self.sizes());
  copy_(self, where(*condition, accumulate ? self + spread : spread, self));
  return true;
}

void index_put(const Tensor& self, const Tensors& indices, Tensor values, bool accumulate) {
  check_index_count(self, std::ssize(indices));
  if (assign_under_mask(self, indices, values, accumulate)) return;
  check(self.dtype() == values.dtype(), "the destination is {}, but the values are {}", self.dtype(), values.dtype());
  check_no_overlap(self, values);
  for (const Tensor& index : indices) {
    if (index.defined()) check_no_overlap(self, index);
  }

  const Subscript subscript(self, indices);
  Dims order = subscript.indexed;
  order.insert(order.end(), subscript.others.begin(), subscript.others.end());

  const int64_t rank = std::ssize(subscript.sizes) + std::ssize(subscript.others);
  check(values.dim() <= rank, "the values {} have more than the {} dimensions of what is indexed", values, rank);
  values = with_unit_dims(values, 0, rank - values.dim());
  for (int64_t dim = 0; dim < std::ssize(subscript.sizes); ++dim)
    values = movedim(values, subscript.position + dim, dim);
  scatter_(permute(self, order), subscript.indices, values, add_if(accumulate), true);
}

Tensor put(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  check_long_index(index);
  check(index.numel() == source.numel(), "the index {} and the source {} must have as many elements", index, source);
  const Tensor result = scatter(as_vector(self), {as_vector(index)}, as_vector(source), add_if(accumulate), true);
  return in_layout_of_clone(self, view(result, self.sizes()));
}

/// Defines `aten::name_` as `write`, and `aten::name` as the same on a `copy` of `self`.
/// `rest` is the schema's arguments after `self`. Returns the definition of the latter.
Definition define_writer(Library& library, std::string_view name, std::string_view overload, std::string_view rest,
                         Tensor (*copy)(const Tensor&), const Kernel& write) {
  const std::string suffix = overload.empty() ? "" : fmt::format(".{}", overload);
  library.composite(fmt::format("aten::{}_{}(Tensor(a!) self, {}) -> Tensor(a!)", name, suffix, rest),
                    [write](Args args) {
                      write(args);
                      return args[0];
                    });
  return library.composite(fmt::format("aten::{}{}(Tensor self, {}) -> Tensor", name, suffix, rest),
                           [write, copy](Args args) {
                             std::vector<IValue> on_copy(args.begin(), args.end());
                             on_copy[0] = copy(args[0].to_tensor());
                             write(on_copy);
                             return on_copy[0];
                           });
}

void define_scatters(Library& library) {
  const auto define = [&](std::string_view name, std::string_view overload, std::string_view rest,
                          const Kernel& write) {
    define_writer(library, name, overload, fmt::format("int dim, Tensor index, {}", rest), contiguous_copy, write);
  };
  const Kernel replace = boxed([](const Tensor& self, int64_t dim, const Tensor& index, const IValue& src) {
    scatter_along(self, dim, index, source_for(self, index, src), "");
  });
  const Kernel combine =
      boxed([](const Tensor& self, int64_t dim, const Tensor& index, const IValue& src, const std::string& reduce) {
        check(reduce == "add" || reduce == "multiply", "reduce must be 'add' or 'multiply', not '{}'", reduce);
        scatter_along(self, dim, index, source_for(self, index, src), reduce == "add" ? "sum" : "prod");
      });
  define("scatter", "src", "Tensor src", replace);
  define("scatter", "value", "Scalar value", replace);
  define("scatter", "reduce", "Tensor src, *, str reduce", combine);
  define("scatter", "value_reduce", "Scalar value, *, str reduce", combine);
  define("scatter_add", "", "Tensor src",
         boxed([](const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
           scatter_along(self, dim, index, src, "sum");
         }));
  define("scatter_reduce", "two", "Tensor src, str reduce, *, bool include_self=True", boxed(scatter_along));
  define("index_add", "", "Tensor source, *, Scalar alpha=1", boxed(index_add));
  define("index_reduce", "", "Tensor source, str reduce, *, bool include_self=True", boxed(index_reduce));
  define("index_copy", "", "Tensor source",
         boxed([](const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
           check_long_index(index);
           index_reduce(self, dim, index, source, "", true);
         }));
}

const Family family("scatter", [](Library& library) {
  define_scatters(library);
  define_writer(library, "index_fill", "int_Tensor", "int dim, Tensor index, Tensor value", clone, boxed(index_fill));
  define_writer(library, "index_fill", "int_Scalar", "int dim, Tensor index, Scalar value", clone, boxed(index_fill));
  const std::string subscript = "Tensor?[] indices, Tensor values, bool accumulate=False";
  define_writer(library, "index_put", "", subscript, clone, boxed(index_put)).autocast(CastPolicy::Widen);
  define_writer(library, "_unsafe_index_put", "", subscript, clone, boxed(index_put));
  define_writer(library, "_index_put_impl", "", subscript + ", bool unsafe=False", clone, boxed(index_put));
  library.composite("aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor", put)
      .in_place();
});

}  // namespace
}  // namespace relight
