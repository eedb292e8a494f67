#include "runtime/ops/quantized/narrow_products.h"

#include "runtime/ops/spatial.h"

namespace relight {
namespace {

/// Joins the two integers along the last dimension.
Tensor join_nibbles(const Tensor& pairs) {
  return cast(select(pairs, -1, 0) | (select(pairs, -1, 1) * 16), DType::Byte);
}

/// Undoes `join_nibbles`, into `pairs`.
void split_nibbles(const Tensor& pairs, const Tensor& bytes) {
  copy_(select(pairs, -1, 0), bytes & 15);
  copy_(select(pairs, -1, 1), call<"aten::__rshift__.Scalar">(bytes, 4));
}

/// Two views of a matrix as `[blocks, columns, bytes, 2]`, for its full blocks and for the rest.
std::array<Tensor, 2> in_block_order(const Tensor& matrix, int64_t height) {
  const int64_t rows = std::abs(height);
  const int64_t blocks = matrix.size(0) / rows;
  const int64_t rest = matrix.size(0) % rows;
  const Tensors parts = split(matrix, {matrix.size(0) - rest, rest}, 0);
  const auto pairing_neighbours = [](const Tensor& part, int64_t count, int64_t pairs) {
    return permute(unflatten(part, 0, {count, pairs, 2}), {0, 3, 1, 2});
  };
  return {height < 0 ? pairing_neighbours(parts[0], blocks, rows / 2)
                     : permute(unflatten(parts[0], 0, {blocks, 2, rows / 2}), {0, 3, 2, 1}),
          pairing_neighbours(parts[1], 1, rest / 2)};
}

/// The nibbles of `right` as `[columns, pairs, 2]`.
Tensor unpacked_nibbles(const Tensor& right, int64_t block) {
  const Tensor bytes = transpose(right, 0, 1);
  Tensor nibbles = empty(Dims{bytes.size(0), bytes.size(1), 2}, DType::Byte);
  if (block == 0) {
    split_nibbles(nibbles, bytes);
    return nibbles;
  }
  const Tensor all = reshape(bytes, {bytes.numel()});
  int64_t done = 0;
  for (const Tensor& pairs : in_block_order(view(nibbles, {bytes.size(0), bytes.size(1) * 2}), block)) {
    split_nibbles(pairs, view(narrow(all, 0, done, pairs.numel() / 2), with_last_sizes(pairs, 1, {})));
    done += pairs.numel() / 2;
  }
  return nibbles;
}

NarrowMatmulCall narrow_call(Args args) { return *NarrowMatmulCall::of({operator_for(Primitive::NarrowMatmul), args}); }

IValue narrow_shape(Args args) {
  const auto [left, right, ranges, group, block] = narrow_call(args);
  const bool has_nibbles = right.dtype() == DType::Byte;
  const bool is_narrow =
      has_nibbles || right.dtype() == DType::Char || right.dtype() == DType::Half || right.dtype() == DType::BFloat16;
  check(left.dim() == 2 && right.dim() == 2 && is_floating(left.dtype()) && is_narrow, "{} cannot be multiplied by {}",
        left, right);
  const Size depth = left.size(1);
  const Size columns = right.size(1);
  check(right.size(0) == (has_nibbles ? ceil_div(depth, 2) : depth),
        "the input has {} features, but the weight expects {}", depth, right.size(0) * (has_nibbles ? 2 : 1));
  check(block == 0 || (has_nibbles && bounded(block) % 2 == 0 && columns % 2 == 0),
        "{} cannot be packed in blocks of {}", right, block);
  if (ranges.defined()) {
    check(bounded(group) > 0 && is_floating(ranges.dtype()) &&
              (ranges.sizes() == Dims{ceil_div(depth, group), 1, columns} ||
               ranges.sizes() == Dims{ceil_div(depth, group), 2, columns}),
          "the scales {} do not fit {} columns of {} rows in groups of {}", ranges, columns, depth, group);
  }
  return Tensor::meta(left.dtype(), Dims{left.size(0), columns});
}

IValue narrow_reference(Args args) {
  narrow_shape(args);
  const auto [left, right, ranges, group, block] = narrow_call(args);
  const Size depth = left.size(1);
  const Size columns = right.size(1);
  Tensor weight = right.dtype() == DType::Byte ? view(cast(unpacked_nibbles(right, block), left.dtype()) - nibble_zero,
                                                      {columns, right.size(0) * 2})
                                               : cast(transpose(right, 0, 1), left.dtype());
  if (ranges.defined()) {
    const Size whole = ranges.size(0) * group;
    const Tensors factors = chunk(permute(cast(ranges, left.dtype()), {2, 0, 1}), 2, -1);
    if (whole != weight.size(1)) weight = constant_pad(weight, {0, whole - weight.size(1)}, 0);
    weight = unflatten(weight, 1, {ranges.size(0), group}) * factors[0];
    weight = reshape(factors.size() == 2 ? weight + factors[1] : weight, {columns, whole});
  }
  return linear(left, narrow(weight, 1, 0, depth), {});
}

const Family family("narrow_products", [](Library& library) {
  library
      .contraction("relight::narrow_matmul(Tensor a, Tensor b, Tensor? ranges, int group, int block) -> Tensor",
                   narrow_shape, narrow_reference)
      .batched(BatchForm::RowsOfFirst)
      .is(Primitive::NarrowMatmul)
      .computes(Products::Matrix);
});

}  // namespace

Tensor narrow_matmul(const NarrowMatmulCall& product) {
  const auto& [left, right, ranges, group, block] = product;
  return call<"relight::narrow_matmul">(left, right, ranges, group, block);
}

Tensor pack_int4_blocks(const Tensor& matrix, int64_t height) {
  Tensors bytes;
  for (const Tensor& pairs : in_block_order(matrix, height))
    bytes.push_back(reshape(join_nibbles(pairs), {pairs.numel() / 2}));
  return view(cat(bytes, 0), {matrix.size(0), matrix.size(1) / 2});
}

Tensor nibbles_from_blocks(const Tensor& right, int64_t height) {
  return transpose(join_nibbles(unpacked_nibbles(right, height)), 0, 1);
}

}  // namespace relight
