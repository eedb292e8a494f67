#include "runtime/dispatch/library.h"
#include "runtime/ops/quantized/quantization.h"
#include "runtime/ops/spatial.h"

/// The layers that `optimize_for_mobile` packs for XNNPACK: ordinary ones, with a clamp.
namespace relight {
namespace {

Tensor run(const Tensor& input, const IValue& packed) {
  const PackedLayer layer = PackedLayer::of(packed);
  const Tensor result =
      layer.stride.empty()
          ? linear(input, layer.weight, layer.bias)
          : in_layout_of(input, call<"aten::convolution">(input, layer.weight, layer.bias, layer.stride, layer.padding,
                                                          layer.dilation, layer.is_transposed, layer.output_padding,
                                                          layer.groups));
  return layer.lowest.is_none() && layer.highest.is_none() ? result
                                                           : call<"aten::clamp">(result, layer.lowest, layer.highest);
}

IValue prepack(PackedClass packed, Args args) {
  PackedLayer layer{.weight = fixed(args[0].to_tensor()),
                    .bias = fixed(unbox<Tensor>(args[1])),
                    .is_transposed = packed == PackedClass::MobileTransposedConv2d,
                    .lowest = args[args.size() - 2],
                    .highest = args.back()};
  if (packed != PackedClass::MobileLinear) {
    const auto setting = [&](size_t index) { return per_dimension(args[index].to_dims(), 2, "each setting"); };
    layer.stride = setting(2);
    layer.padding = setting(3);
    layer.output_padding = layer.is_transposed ? setting(4) : Dims{0, 0};
    layer.dilation = setting(args.size() - 4);
    layer.groups = args[args.size() - 3].to_int();
  }
  return layer.pack(packed);
}

void define(Library& library, PackedClass packed, std::string_view name, std::string_view settings) {
  library.builtin(fmt::format("prepacked::{}_clamp_prepack(Tensor W, Tensor? B{}, Scalar? output_min=None, Scalar? "
                              "output_max=None) -> {}",
                              name, settings, name_of(packed)),
                  [packed](Args args) { return prepack(packed, args); });
  library.composite(fmt::format("prepacked::{}_clamp_run(Tensor X, {} W_prepack) -> Tensor Y", name, name_of(packed)),
                    run);
}

const Family family("mobile_layers", [](Library& library) {
  define(library, PackedClass::MobileLinear, "linear", "=None");
  define(library, PackedClass::MobileConv2d, "conv2d", ", int[2] stride, int[2] padding, int[2] dilation, int groups");
  define(library, PackedClass::MobileTransposedConv2d, "conv2d_transpose",
         ", int[2] stride, int[2] padding, int[2] output_padding, int[2] dilation, int groups");
});

}  // namespace
}  // namespace relight
