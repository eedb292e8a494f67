#include "runtime/ops/quantized/quantization.h"
#include "runtime/ops/schemas.h"

/// Less common spellings of quantized operators: those that write into a tensor, and those that make one.
namespace relight {
namespace {

using Ignored = const IValue&;

Tensor written(const Tensor& out, const IValue& result) {
  copy_(out, result.to_tensor());
  return out;
}

/// The result of two tensors takes the quantizer of `out`. With a number, `out` takes that of the result.
void define_outputs(Library& library, std::string_view name, std::string_view relu) {
  const auto schema = [&](std::string_view infix, std::string_view suffix, std::string_view second) {
    return fmt::format("quantized::{}{}{}{}(Tensor qa, {}, Tensor(a!) out) -> Tensor(a!) out", name, infix, relu,
                       suffix, second);
  };
  library.composite(
      {schema("", ".out", "Tensor qb"), schema("", "_out", "Tensor qb")},
      [pure = fmt::format("quantized::{}{}", name, relu)](const Tensor& a, const Tensor& b, const Tensor& out) {
        const Quantizer& quantizer = single_quantizer(out);
        return written(
            out, find_operator(pure.c_str()).call(std::array<IValue, 4>{a, b, quantizer.scale, quantizer.zero_point}));
      });
  library.composite(
      {schema("", ".Scalar_out", "Scalar b"), schema("_scalar", "_out", "Scalar b"),
       schema("_scalar", "_out.Tensor", "Tensor b")},
      [pure = fmt::format("quantized::{}{}.Scalar", name, relu)](const Tensor& a, const IValue& b, const Tensor& out) {
        const Scalar number = b.is_tensor() ? item(b.to_tensor()) : b.to_scalar();
        return written(out, find_operator(pure.c_str()).call(std::array<IValue, 2>{a, number}));
      });
}

Tensor empty_quantized(const Dims& sizes, std::optional<int64_t> code, Ignored, Ignored, Ignored, double scale,
                       int64_t zero_point, std::optional<int64_t> format) {
  const QuantizedTypeInfo* type = code ? find_quantized_type(*code) : nullptr;
  check(type != nullptr, "it needs a quantized element type");
  const Geometry layout = layout_for(Tensor::meta(type->integers, sizes), format);
  return as_quantized(full(layout, 0, type->integers), {type->type, scale, zero_point});
}

const Family family("quantized_forms", [](Library& library) {
  for (const std::string_view relu : {"", "_relu"}) {
    define_outputs(library, "add", relu);
    define_outputs(library, "mul", relu);
    library.composite(
        fmt::format("quantized::cat{}_out(Tensor[] qx, int dim, Tensor(a!) out) -> Tensor(a!)", relu),
        [pure = fmt::format("quantized::cat{}", relu)](const IValue& parts, int64_t dim, const Tensor& out) {
          const Quantizer& quantizer = single_quantizer(out);
          return written(out, find_operator(pure.c_str())
                                  .call(std::array<IValue, 4>{parts, dim, quantizer.scale, quantizer.zero_point}));
        });
  }
  library.composite(factory("_empty_affine_quantized(SymInt[] size",
                            ", float scale=1., int zero_point=0, MemoryFormat? memory_format=0"),
                    empty_quantized);
  library.composite("aten::_choose_qparams_per_tensor(Tensor self, bool reduce_range=False) -> (float, int)",
                    [](const Tensor& self, bool reduces_range) {
                      const auto [scale, zero_point] = fit_range(self, reduces_range ? INT8_MAX : UINT8_MAX);
                      return std::pair(item(scale).to_double(), item(zero_point).to_int());
                    });
});

}  // namespace
}  // namespace relight
