#include "ir/values/sparse.h"

#include <algorithm>

namespace relight {
namespace {

using Kind = Parts::Kind;

void check_coordinates(const Tensor& indices, const Tensor& values, const Dims& sizes) {
  check(indices.dtype() == DType::Long && indices.dim() == 2, "the indices must be a Long matrix, but are {}", indices);
  const int64_t sparse_dims = std::ssize(sizes) - (values.dim() - 1);
  const bool fits = values.dim() > 0 && indices.sizes() == Dims{sparse_dims, values.size(0)} &&
                    std::equal(sizes.begin() + sparse_dims, sizes.end(), values.sizes().begin() + 1);
  check(fits, "the indices {} and the values {} make no sparse_coo tensor of the sizes {}", indices, values, sizes);
}

void check_compressed(Kind kind, const Tensor& offsets, const Tensor& indices, const Tensor& values,
                      const Dims& sizes) {
  check((offsets.dtype() == DType::Int || offsets.dtype() == DType::Long) && indices.dtype() == offsets.dtype(),
        "the offsets and the indices must both be Int or Long, but are {} and {}", offsets, indices);
  const auto require = [&](bool holds) {
    check(holds, "the offsets {}, the indices {} and the values {} make no {} tensor of the sizes {}", offsets, indices,
          values, kind, sizes);
  };
  const int64_t batch_dims = indices.dim() - 1;
  require(batch_dims >= 0 && std::ssize(sizes) >= batch_dims + 2 &&
          (!has_blocks(kind) || values.dim() > batch_dims + 2));
  const Dims block = has_blocks(kind) ? Dims{values.size(batch_dims + 1), values.size(batch_dims + 2)} : Dims{1, 1};
  for (const int64_t side : {0, 1}) require(block[side] > 0 && sizes[batch_dims + side] % block[side] == 0);

  Dims wanted(sizes.begin(), sizes.begin() + batch_dims);
  const int64_t side = is_by_columns(kind) ? 1 : 0;
  wanted.push_back((sizes[batch_dims + side] / block[side]) + 1);
  require(offsets.sizes() == wanted);
  wanted.back() = indices.size(-1);
  require(indices.sizes() == wanted);
  if (has_blocks(kind)) wanted.insert(wanted.end(), block.begin(), block.end());
  wanted.insert(wanted.end(), sizes.begin() + batch_dims + 2, sizes.end());
  require(values.sizes() == wanted);
}

}  // namespace

std::optional<Kind> sparse_kind(int64_t layout) {
  for (const Kind kind : {Kind::Coo, Kind::Csr, Kind::Csc, Kind::Bsr, Kind::Bsc}) {
    if (layout_code(kind) == layout) return kind;
  }
  return std::nullopt;
}

SparseForm::SparseForm(const Tensor& sparse) {
  const Parts& parts = *sparse.parts();
  const Tensor& indices = parts.tensors.end()[-2];
  count = indices.size(-1);
  if (parts.kind == Kind::Coo) {
    sparse_dims = sparse.dim() - (parts.tensors[1].dim() - 1);
  } else {
    batch_dims = indices.dim() - 1;
  }
  dense_dims = sparse.dim() - batch_dims - sparse_dims;
  if (has_blocks(parts.kind)) block = {parts.tensors[2].size(batch_dims + 1), parts.tensors[2].size(batch_dims + 2)};
}

Tensor make_sparse(Parts parts, const Dims& sizes) {
  std::vector<Tensor>& tensors = parts.tensors;
  const size_t count = parts.kind == Kind::Coo ? 2 : 3;
  const auto is_ordinary = [](const Tensor& part) { return has_strides(part) && !part.is_quantized(); };
  check(tensors.size() == count && std::ranges::all_of(tensors, is_ordinary),
        "a {} tensor is made of {} dense tensors that are not quantized", parts.kind, count);
  numel(sizes);  // Refuses sizes that are negative or overflow.
  if (parts.kind == Kind::Coo) {
    check_coordinates(tensors[0], tensors[1], sizes);
  } else {
    check_compressed(parts.kind, tensors[0], tensors[1], tensors[2], sizes);
  }
  parts.is_coalesced = parts.kind == Kind::Coo && (parts.is_coalesced || tensors[0].size(1) < 2);
  for (Tensor& part : tensors) part = part.view(part.geometry());  // Handles that nothing rebinds.
  return wrap(std::move(parts), sizes);
}

}  // namespace relight
