#include "ir/sizes/extents.h"
#include "runtime/ops/quantized/widening_products.h"
#include "runtime/ops/spatial.h"

/// Matrix products whose operands are plain tensors of 8 or 4 bits an element, as torchao and others make them.
namespace relight {
namespace {

Tensor integer_product(const Tensor& a, const Tensor& b) {
  check(a.dim() == 2 && b.dim() == 2 && (a.dtype() == DType::Char || a.dtype() == DType::Byte) &&
            b.dtype() == DType::Char,
        "it needs two matrices of 8-bit integers, but got {} and {}", a, b);
  if (a.dtype() == DType::Byte) return widening_matmul(a, b);
  constexpr int64_t middle = 128;  // The machine multiplies unsigned bytes by signed ones.
  const Tensor sums = widening_matmul(cast(cast(a, DType::Int) + middle, DType::Byte), b);
  return packed(sums - (sum(cast(b, DType::Int), {0}) * middle));
}

void check_rows(const Tensor& input) {
  check(input.dim() == 2 && is_floating(input.dtype()), "the input must be a floating-point matrix, but is {}", input);
}

Tensor int8_linear(const Tensor& input, const Tensor& weight, const Tensor& scales) {
  check_rows(input);
  check(weight.dim() == 2 && weight.dtype() == DType::Char && scales.sizes() == Dims{weight.size(0)},
        "it needs a matrix of Char and a scale for each of its rows, but got {} and {}", weight, scales);
  const Tensor rows = widen(input);
  return cast(linear(rows, cast(weight, rows.dtype()), {}) * scales, input.dtype());
}

// Weights of 4 bits are packed by blocks of rows, and each block column by column. In a full block, a byte pairs a row
// of its first half with one of the second. In the last, shorter block it pairs neighbours.

/// PyTorch picks the height of a block by the host's vectors. Packed weights do not record it.
int64_t block_height() { return call<"aten::_get_cpu_capability", std::string>() == "AVX512" ? 64 : 32; }

/// Two views of a matrix as `[blocks, columns, bytes, 2]`, for its full blocks and for the rest.
std::array<Tensor, 2> in_packed_order(const Tensor& matrix) {
  const int64_t half = block_height() / 2;
  const int64_t blocks = matrix.size(0) / block_height();
  const int64_t rest = matrix.size(0) % block_height();
  const Tensors parts = split(matrix, {matrix.size(0) - rest, rest}, 0);
  return {permute(unflatten(parts[0], 0, {blocks, 2, half}), {0, 3, 2, 1}),
          permute(unflatten(parts[1], 0, {1, rest / 2, 2}), {0, 3, 1, 2})};
}

Tensor pack_int4(const Tensor& weight) {
  check(weight.dim() == 2 && weight.dtype() == DType::Int && weight.size(0) % 16 == 0 && weight.size(1) % 2 == 0,
        "it needs a matrix of Int whose rows come in sixteens and whose columns in pairs, but got {}", weight);
  Tensors bytes;
  for (const Tensor& pairs : in_packed_order(weight)) {
    const Tensor joined = cast(select(pairs, -1, 0) | (select(pairs, -1, 1) * 16), DType::Byte);
    bytes.push_back(reshape(joined, {joined.numel()}));
  }
  return view(cat(bytes, 0), {weight.size(0), weight.size(1) / 2});
}

Tensor unpack_int4(const Tensor& bytes) {
  check(bytes.dim() == 2 && bytes.dtype() == DType::Byte && bytes.size(0) % 2 == 0,
        "the packed weight must be a matrix of Byte with an even number of rows, but is {}", bytes);
  const Tensor all = reshape(bytes, {bytes.numel()});
  Tensor weight = empty(Dims{bytes.size(0), bounded_product(bytes.size(1), 2)}, DType::Byte);
  int64_t done = 0;
  for (const Tensor& pairs : in_packed_order(weight)) {
    const Tensor part = view(narrow(all, 0, done, pairs.numel() / 2), with_last_sizes(pairs, 1, {}));
    copy_(select(pairs, -1, 0), part & 15);
    copy_(select(pairs, -1, 1), call<"aten::__rshift__.Scalar">(part, 4));
    done += part.numel();
  }
  return weight;
}

/// `ranges` is `[groups of columns, rows, 2]`: a scale, and the value that the integer 8 stands for.
Tensor int4_linear(const Tensor& input, const Tensor& bytes, const IValue& group, const Tensor& ranges) {
  check_rows(input);
  const Tensor integers = unpack_int4(bytes);
  const int64_t width = group.is_tensor() ? item(group.to_tensor()).to_int() : group.to_int();
  check(
      width > 0 && integers.size(1) % width == 0 && ranges.sizes() == Dims{integers.size(1) / width, bytes.size(0), 2},
      "the scales and zeros {} do not fit the weight {} in groups of {}", ranges, integers, width);
  const Tensor rows = widen(input);
  const Tensors by_row = chunk(transpose(cast(ranges, rows.dtype()), 0, 1), 2, -1);
  const Tensor steps = cast(unflatten(integers, 1, {ranges.size(0), width}), rows.dtype()) - 8;
  return cast(linear(rows, reshape((steps * by_row[0]) + by_row[1], integers.sizes()), {}), input.dtype());
}

const Family family("integer_products", [](Library& library) {
  library.composite("aten::_int_mm(Tensor self, Tensor mat2) -> Tensor", integer_product);
  library.composite("aten::_weight_int8pack_mm(Tensor self, Tensor mat2, Tensor scales) -> Tensor", int8_linear);
  library.composite("aten::_convert_weight_to_int4pack_for_cpu(Tensor self, int innerKTiles) -> Tensor", pack_int4);
  library.composite(
      {"aten::_weight_int4pack_mm_for_cpu(Tensor self, Tensor mat2, int qGroupSize, Tensor qScaleAndZeros) -> Tensor",
       "quantized::int4mm_packed_weight_cpu(Tensor self, Tensor mat2, Tensor qGroupSize, Tensor qScaleAndZeros) -> "
       "Tensor"},
      int4_linear);
});

}  // namespace
}  // namespace relight
