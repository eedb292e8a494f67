#include "ir/values/parts.h"
#include "runtime/cpp_function.h"
#include "runtime/ops/functional.h"

/// The operators of Mkldnn tensors, as `torch.utils.mkldnn` calls them. But for the conversions, they are defined on
/// dense tensors, which the key MkldnnCPU unwraps for them.
namespace relight {
namespace {

Tensor copied_as(const Tensor& self, std::optional<DType> dtype) {
  return copy_as(self, dtype.value_or(self.dtype()), Geometry::contiguous(self.sizes()).strides);
}

Tensor to_mkldnn(const Tensor& self, std::optional<DType> dtype) {
  check(has_strides(self) && !self.is_quantized(), "it needs a plain strided tensor, not {}", self);
  for (const DType each : {self.dtype(), dtype.value_or(self.dtype())}) {
    const bool is_held = each == DType::Float || each == DType::BFloat16 || each == DType::Half ||
                         each == DType::Byte || each == DType::Char;
    check(is_held, "an Mkldnn tensor holds floats of 32 or 16 bits or integers of 8, and not {}", each);
  }
  return wrap({Parts::Kind::Mkldnn, {copied_as(self, dtype)}}, self.sizes());
}

Tensor to_dense(const Tensor& self, std::optional<DType> dtype) { return copied_as(self.parts()->tensors[0], dtype); }

/// Calls `layer` on the input, the weight and the bias. Beside half precision, the bias may be a float.
Tensor with_bias(const Tensor& input, const Tensor& weight, const Tensor& bias,
                 const std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>& layer) {
  check_same_dtype({input, weight});
  if (!bias.defined() || bias.dtype() == input.dtype()) return layer(input, weight, bias);
  return cast(layer(widen(input), widen(weight), widen(bias)), input.dtype());
}

Tensor convolution(const Tensor& self, const Tensor& weight, const Tensor& bias, const Dims& padding,
                   const Dims& stride, const Dims& dilation, int64_t groups) {
  return with_bias(self, weight, bias, [&](const Tensor& x, const Tensor& filters, const Tensor& shifts) {
    return call<"aten::convolution">(x, filters, shifts, stride, padding, dilation, false, Dims{0}, groups);
  });
}

void define_for_rank(Library& library, int64_t rank) {
  library.composite(
      fmt::format("aten::mkldnn_reorder_conv{0}d_weight(Tensor self, SymInt[{0}] padding=0, SymInt[{0}] stride=1, "
                  "SymInt[{0}] dilation=1, SymInt groups=1, SymInt[]? input_size=None) -> Tensor",
                  rank),
      [](const Tensor& self) { return clone(self); });
  library.composite(
      fmt::format(
          "aten::mkldnn_max_pool{0}d(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], int[{0}] padding=0, "
          "int[{0}] dilation=1, bool ceil_mode=False) -> Tensor",
          rank),
      [rank](Args args) { return find_operator(rank == 2 ? "aten::max_pool2d" : "aten::max_pool3d").call(args); });
}

const Family family("mkldnn_forms", [](Library& library) {
  // As a builtin, it is not captured whole. A plan holds no wrapper, but only the copy.
  library.builtin("aten::to_mkldnn(Tensor self, ScalarType? dtype=None) -> Tensor", to_mkldnn);
  for (const char* name : {"aten::to_dense", "aten::_to_dense"})
    library.impl(name, DispatchKey::MkldnnCPU, {to_dense, NoInferSchemaTag()});

  library.composite("aten::mkldnn_linear(Tensor self, Tensor weight, Tensor? bias=None) -> Tensor",
                    [](const Tensor& self, const Tensor& weight, const Tensor& bias) {
                      return with_bias(self, weight, bias, linear);
                    });
  library.composite(
      "aten::mkldnn_convolution(Tensor self, Tensor weight, Tensor? bias, SymInt[] padding, SymInt[] stride, "
      "SymInt[] dilation, SymInt groups) -> Tensor",
      convolution);
  for (const int64_t rank : {2, 3}) define_for_rank(library, rank);
  library.composite(
      "aten::mkldnn_adaptive_avg_pool2d(Tensor self, int[2] output_size) -> Tensor",
      [](const Tensor& self, const Dims& sizes) { return call<"aten::adaptive_avg_pool2d">(self, sizes); });
  library.composite("aten::_mkldnn_reshape(Tensor self, int[] shape) -> Tensor", reshape).may_return_input();
  library.composite(
      "aten::_mkldnn_transpose(Tensor self, int dim0, int dim1) -> Tensor",
      [](const Tensor& self, int64_t a, int64_t b) { return copied_as(transpose(self, a, b), std::nullopt); });
});

}  // namespace
}  // namespace relight
