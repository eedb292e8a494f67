#include <algorithm>

#include "runtime/keys/nested/rules.h"

// The views of nested tensors, and joining them.
namespace relight::nested {
namespace {

/// `dim` as a dimension of the nested tensor, of which there are `rank`.
int64_t inner_dim(int64_t dim, int64_t rank) {
  dim = wrap_dim(dim, rank);
  check(dim > 0, "it cannot change dimension 0 of a nested tensor, which counts the components");
  return dim;
}

Tensor map_components(const Tensor& self, const std::function<Tensor(const Tensor&)>& map) {
  Tensors components = components_of(self);
  std::ranges::transform(components, components.begin(), map);
  return from_results(self, components);
}

Tensor permuted(const Tensor& self, const Dims& given) {
  check(std::ssize(given) == self.dim() && wrap_dim(given[0], self.dim()) == 0,
        "{} is no order of {} dimensions that keeps the components first", given, self.dim());
  Dims order;
  for (const int64_t dim : given) order.push_back(wrap_dim(dim, self.dim()));
  if (const auto ragged = Ragged::of(self)) {
    const Tensor values = permute(ragged->values, order);
    return ragged->with(values, std::ranges::find(order, ragged->dim) - order.begin());
  }
  order.erase(order.begin());
  for (Size& dim : order) dim = inner_dim(dim, self.dim()) - 1;
  return map_components(self, [&](const Tensor& component) { return permute(component, order); });
}

Tensor transposed(const Tensor& self, int64_t a, int64_t b) {
  if (wrap_dim(a, self.dim()) == wrap_dim(b, self.dim())) return self;
  Dims order = identity_order(self.dim());
  std::swap(order[inner_dim(a, self.dim())], order[inner_dim(b, self.dim())]);
  return permuted(self, order);
}

Tensor unsqueezed(const Tensor& self, int64_t dim) {
  dim = inner_dim(dim, self.dim() + 1);
  if (const auto ragged = Ragged::of(self))
    return ragged->with(unsqueeze(ragged->values, dim), ragged->dim + (dim <= ragged->dim ? 1 : 0));
  return map_components(self, [&](const Tensor& component) { return unsqueeze(component, dim - 1); });
}

/// A dimension goes only if all components have size 1 in it.
Tensor squeezed(const Tensor& self, const Dims& dims) {
  Tensor result = self;
  for (Dims left = wrap_dims(dims, self.dim()); !left.empty(); left.pop_back()) {
    const int64_t dim = inner_dim(left.back(), self.dim());
    if (regular_size(result, dim) == 1) result = call<"aten::select.int">(result, dim, 0);
  }
  return result;
}

bool is_along_components(Args args) { return wrap_dim(args[1].to_int(), args[0].to_tensor().dim()) == 0; }

IValue selected(const Operator& op, DispatchKeySet keys, Args args) {
  if (!is_along_components(args)) return along_dims(op, keys, args);
  const Tensors components = components_of(args[0].to_tensor());
  const int64_t index = args[2].to_int();
  check(index >= -std::ssize(components) && index < std::ssize(components),
        "index {} is out of range for a nested tensor of {} components", index, components.size());
  return components[index < 0 ? index + std::ssize(components) : index];
}

/// Cuts by `narrow` or `slice`.
IValue cut(const Operator& op, DispatchKeySet keys, Args args) {
  if (!is_along_components(args)) return along_dims(op, keys, args);
  const Tensor& self = args[0].to_tensor();
  // The same cut of a vector without elements says which components stay.
  const Tensor all = Tensor::meta(DType::Bool, Dims{size(self, 0)});
  const Tensor kept = op.body(replaced(replaced(args, 0, all), 1, 0)).to_tensor();
  const Tensors components = components_of(self);
  Tensors chosen;
  for (int64_t i = 0; i < kept.numel(); ++i) chosen.push_back(components[kept.offset() + (i * kept.stride(0))]);
  return from_results(self, chosen);
}

/// A model spells `x[:, :, :4]` as three slices, of which the second must not take the components apart.
IValue sliced(const Operator& op, DispatchKeySet keys, Args args) {
  const Tensor& self = args[0].to_tensor();
  const Size longest = self.size(args[1].to_int());
  const bool keeps_all = unbox<std::optional<Size>>(args[2]).value_or(0) == 0 &&
                         unbox<std::optional<Size>>(args[3]).value_or(longest) >= longest && args[4].to_int() == 1;
  return keeps_all ? call<"aten::alias">(self) : cut(op, keys, args);
}

Tensors unbound(const Tensor& self, int64_t dim) {
  check(wrap_dim(dim, self.dim()) == 0, "a nested tensor can be unbound only along dimension 0, not {}", dim);
  return components_of(self);
}

/// A size of -1 keeps the size that each component has there. In the jagged layout, it does so only where that is
/// ragged.
IValue reshaped(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensor& self = args[0].to_tensor();
  const Dims sizes = args[1].to_dims();
  check(!sizes.empty() && (sizes[0] == -1 || sizes[0] == size(self, 0)),
        "the sizes {} do not keep the {} components of the nested tensor", sizes, size(self, 0));
  const auto ragged = Ragged::of(self);
  // `part` is the values, or a component with a first dimension of size 1.
  const auto reshape_part = [&](const Tensor& part) {
    Dims own = sizes;
    own[0] = part.size(0);
    for (int64_t dim = 1; dim < std::min(part.dim(), std::ssize(own)); ++dim) {
      if (own[dim] == -1 && (!ragged || !ragged->is_jagged || dim <= ragged->dim)) own[dim] = part.size(dim);
    }
    return op.call(std::array<IValue, 2>{part, own}).to_tensor();
  };
  const auto is_kept = [&](Size wanted, Size present) { return wanted == -1 || wanted == present; };
  if (ragged && ragged->dim < std::ssize(sizes) && sizes[ragged->dim] == -1 &&
      std::equal(sizes.begin() + 1, sizes.begin() + ragged->dim, ragged->values.sizes().begin() + 1, is_kept))
    return ragged->with(reshape_part(ragged->values));
  return map_components(self,
                        [&](const Tensor& component) { return select(reshape_part(unsqueeze(component, 0)), 0, 0); });
}

Tensor reshaped_as(const Tensor& self, const Tensor& other) {
  check(is_nested(self), "a tensor that is not nested cannot take the sizes of one that is");
  Dims sizes = other.sizes();
  for (int64_t dim = 0; is_nested(other) && dim < other.dim(); ++dim)
    sizes[dim] = regular_size(other, dim).value_or(-1);
  return call<"aten::reshape">(self, sizes);
}

IValue joined(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const auto tensors = unbox<Tensors>(args[0]);
  const auto is_like_first = [&](const Tensor& x) { return is_nested(x) && x.dim() == tensors[0].dim(); };
  check(std::ranges::all_of(tensors, is_like_first), "a nested tensor joins only nested ones of the same rank");
  const int64_t dim = wrap_dim(args[1].to_int(), tensors[0].dim());
  if (dim == 0) {
    Tensors components;
    for (const Tensor& tensor : tensors) std::ranges::move(components_of(tensor), std::back_inserter(components));
    return join(components, is_jagged(tensors[0]));
  }
  const auto first = Ragged::of(tensors[0]);
  Tensors values;
  for (const Tensor& tensor : tensors) {
    const auto ragged = Ragged::of(tensor);
    if (!first || dim == first->dim || !ragged || ragged->dim != first->dim || !ragged->is_aligned_with(*first))
      return per_component(op, replaced(args, 1, dim - 1));
    values.push_back(ragged->values);
  }
  return first->with(cat(values, dim));
}

const Family family("nested_shapes", [](Library& library) {
  constexpr NoInferSchemaTag as_given;
  serve(library,
        {"aten::chunk", "aten::split.Tensor", "aten::split.sizes", "aten::split_with_sizes", "aten::unflatten.int",
         "aten::flatten.using_ints"},
        along_dims);
  serve(library, {"aten::permute"}, {permuted, as_given});
  serve(library, {"aten::transpose.int", "aten::swapaxes", "aten::swapdims"}, {transposed, as_given});
  serve(library, {"aten::mT"}, {[](const Tensor& self) { return transposed(self, -2, -1); }, as_given});
  serve(library, {"aten::unsqueeze"}, {unsqueezed, as_given});
  serve(library, {"aten::squeeze.dims"}, {squeezed, as_given});
  serve(library, {"aten::squeeze.dim"},
        {[](const Tensor& self, int64_t dim) { return squeezed(self, {dim}); }, as_given});
  serve(library, {"aten::select.int"}, selected);
  serve(library, {"aten::narrow"}, cut);
  serve(library, {"aten::slice.Tensor"}, sliced);
  serve(library, {"aten::unbind.int"}, {unbound, as_given});
  serve(library, {"aten::view", "aten::reshape"}, reshaped);
  serve(library, {"aten::reshape_as"}, {reshaped_as, as_given});
  serve(library, {"aten::cat", "aten::concat", "aten::concatenate"}, joined);
});

}  // namespace
}  // namespace relight::nested
