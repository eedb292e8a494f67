#include "ir/sizes/extents.h"
#include "runtime/ops/quantized/narrow_products.h"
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
  return cast(narrow_matmul({widen(input), transpose(weight, 0, 1)}) * scales, input.dtype());
}

/// PyTorch picks the form of a block by the host's vectors: it has a row for each float in four of them. Packed weights
/// do not record it.
int64_t block_height() {
  const auto kernels = call<"aten::_get_cpu_capability", std::string>();
  if (kernels.starts_with("AVX")) return kernels == "AVX512" ? 64 : 32;
#ifdef __aarch64__
  if (kernels == "DEFAULT") return -16;
#endif
  return -32;
}

Tensor pack_int4(const Tensor& weight) {
  check(weight.dim() == 2 && weight.dtype() == DType::Int && weight.size(0) % 16 == 0 && weight.size(1) % 2 == 0,
        "it needs a matrix of Int whose rows come in sixteens and whose columns in pairs, but got {}", weight);
  return pack_int4_blocks(weight, block_height());
}

/// `ranges` is `[groups of columns, rows, 2]`: a scale, and the value that the integer 8 stands for.
Tensor int4_linear(const Tensor& input, const Tensor& bytes, const IValue& group, const Tensor& ranges) {
  check_rows(input);
  check(bytes.dim() == 2 && bytes.dtype() == DType::Byte && bytes.size(0) % 2 == 0,
        "the packed weight must be a matrix of Byte with an even number of rows, but is {}", bytes);
  const Size depth = bounded_product(bytes.size(1), 2);
  const int64_t width = group.is_tensor() ? item(group.to_tensor()).to_int() : group.to_int();
  check(width > 0 && depth % width == 0 && ranges.sizes() == Dims{depth / width, bytes.size(0), 2},
        "the scales and zeros {} do not fit the packed weight {} in groups of {}", ranges, bytes, width);
  return cast(narrow_matmul({widen(input), transpose(bytes, 0, 1), transpose(ranges, 1, 2), width, block_height()}),
              input.dtype());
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
