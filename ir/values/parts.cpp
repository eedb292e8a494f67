#include "ir/values/parts.h"

#include <algorithm>
#include <array>

#include "ir/values/sparse.h"

namespace relight {
namespace {

struct KindInfo {
  Parts::Kind kind;
  std::string_view name;
  int64_t layout;
  std::array<std::string_view, 2> structure;  ///< The names of the parts before the values.
};

constexpr std::array<KindInfo, 8> kinds{{
    {Parts::Kind::Coo, "sparse_coo", 1, {"indices"}},
    {Parts::Kind::Csr, "sparse_csr", 2, {"crow_indices", "col_indices"}},
    {Parts::Kind::Csc, "sparse_csc", 4, {"ccol_indices", "row_indices"}},
    {Parts::Kind::Bsr, "sparse_bsr", 5, {"crow_indices", "col_indices"}},
    {Parts::Kind::Bsc, "sparse_bsc", 6, {"ccol_indices", "row_indices"}},
    {Parts::Kind::Mkldnn, "mkldnn", 3, {}},
    {Parts::Kind::Nested, "nested", 0, {}},
    {Parts::Kind::Batch, "batched", 0, {}},
}};

const KindInfo& info(Parts::Kind kind) { return kinds[static_cast<size_t>(kind)]; }

/// `tensor` with the lazy marks and the quantizer of `model`.
Tensor marked_like(const Tensor& model, const Tensor& tensor) {
  constexpr DispatchKeySet marks{DispatchKey::Conjugate, DispatchKey::Negative};
  if ((model.keys() & marks).empty() && !model.is_quantized()) return tensor;
  return tensor.with_keys(tensor.keys() | (model.keys() & marks)).with_quantizer(model.quantizer());
}

}  // namespace

DispatchKey key_of(Parts::Kind kind) {
  switch (kind) {
    case Parts::Kind::Coo: return DispatchKey::SparseCPU;
    case Parts::Kind::Mkldnn: return DispatchKey::MkldnnCPU;
    case Parts::Kind::Nested: return DispatchKey::NestedTensorCPU;
    case Parts::Kind::Batch: return DispatchKey::Batched;
    default: return DispatchKey::SparseCsrCPU;
  }
}

std::string_view to_string(Parts::Kind kind) { return info(kind).name; }

std::optional<Parts::Kind> kind_from_name(std::string_view name) {
  const auto* const found = std::ranges::find(kinds, name, &KindInfo::name);
  return found == kinds.end() ? std::nullopt : std::optional(found->kind);
}

int64_t layout_code(Parts::Kind kind) { return info(kind).layout; }

std::string_view part_name(const Parts& parts, size_t index) {
  constexpr std::array<std::string_view, 3> bounds_by_form{"places", "offsets", "lengths"};
  if (parts.kind == Parts::Kind::Nested && index == 0) return bounds_by_form[static_cast<size_t>(parts.nesting.form)];
  return index + 1 == parts.tensors.size() ? "values" : info(parts.kind).structure.at(index);
}

std::shared_ptr<Storage> Storage::of_parts(Parts parts, Size bytes) {
  std::shared_ptr<Storage> storage = without_data(bytes);
  storage->parts_ = std::make_shared<const Parts>(std::move(parts));
  return storage;
}

Tensor wrap(Parts parts, const Dims& sizes) {
  const DType dtype = parts.tensors.back().dtype();
  return {Storage::of_parts(std::move(parts), size_of(dtype)), dtype, {sizes, Dims(sizes.size(), 0)}};
}

Tensor checked_wrap(Parts parts, const Dims& sizes) {
  if (parts.kind <= Parts::Kind::Bsc) return make_sparse(std::move(parts), sizes);
  if (parts.kind == Parts::Kind::Mkldnn) {
    const bool is_whole = parts.tensors.size() == 1 && parts.tensors[0].is_plain() && parts.tensors[0].is_contiguous();
    check(is_whole && parts.tensors[0].sizes() == sizes, "an Mkldnn tensor needs one contiguous part of its own sizes");
    return wrap(std::move(parts), sizes);
  }
  fail(ErrorKind::Unsupported, "a {} tensor cannot be made from parts", parts.kind);
}

Tensor batched(const Tensor& samples) {
  Geometry one{samples.sizes(), samples.strides()};
  one.sizes.erase(one.sizes.begin());
  one.strides.erase(one.strides.begin());
  const Size bytes = one.span() * size_of(samples.dtype());
  const Tensor anchor = samples.view(samples.geometry());  // A handle that nothing rebinds.
  return marked_like(samples, {Storage::of_parts({Parts::Kind::Batch, {anchor}}, bytes), samples.dtype(), one});
}

Tensor samples_of(const Tensor& tensor) {
  const Tensor& anchor = tensor.parts()->tensors[0];
  const auto in_elements = [&](Size count) {
    if (anchor.dtype() == tensor.dtype()) return count;
    const Size bytes = count * size_of(anchor.dtype());
    check(bytes % size_of(tensor.dtype()) == 0, "the samples of {} do not lie whole elements of {} apart", anchor,
          tensor.dtype());
    return bytes / size_of(tensor.dtype());
  };
  Geometry all = tensor.geometry();
  all.sizes.insert(all.sizes.begin(), anchor.sizes()[0]);
  all.strides.insert(all.strides.begin(), in_elements(anchor.strides()[0]));
  all.offset = all.offset + in_elements(anchor.offset());
  return marked_like(tensor, {anchor.storage(), tensor.dtype(), std::move(all), anchor.device()});
}

std::vector<Tensor> dense_parts(const Tensor& wrapper) {
  return is_batched(wrapper) ? std::vector{samples_of(wrapper)} : wrapper.parts()->tensors;
}

Tensor with_parts(const Tensor& model, std::vector<Tensor> parts) {
  const Parts& old = *model.parts();
  Tensor wrapper = is_batched(model) ? batched(parts[0])
                                     : wrap({old.kind, std::move(parts), old.is_coalesced, old.nesting}, model.sizes());
  wrapper.set_requires_grad(model.requires_grad());
  return wrapper;
}

}  // namespace relight
