#include "runtime/ops/named_arguments.h"

/// Convolutions and samplers under the names of PyTorch's kernels. `torch.jit.optimize_for_inference` puts those with a
/// ReLU into models that are on a GPU.
namespace relight {
namespace {

Tensor convolve_by_name(const NamedArguments& given, int64_t groups = 1) {
  return call<"aten::convolution">(given.first(), given.get("weight"), given.get("bias"), given.get<Dims>("stride"),
                                   given.get<Dims>("padding"), given.get<Dims>("dilation", {1}),
                                   given.has("output_padding"), given.get<Dims>("output_padding", {0}),
                                   given.get<int64_t>("groups", groups));
}

Tensor convolve_and_rectify(const NamedArguments& given) {
  const Tensor result = convolve_by_name(given);
  if (!given.has("z")) return call<"aten::relu">(result);
  return call<"aten::relu">(call<"aten::add.Tensor">(result, given.get("z"), given.get<Scalar>("alpha", 1)));
}

std::string schema(std::string_view name, std::string_view rest) {
  return fmt::format("aten::{}(Tensor self, Tensor weight, {}) -> Tensor", name, rest);
}

void define_library_forms(Library& library) {
  const auto plain = [](const NamedArguments& given) { return convolve_by_name(given); };
  const std::string hints =
      "SymInt[] stride, SymInt[] dilation, SymInt groups, bool benchmark, bool deterministic, bool allow_tf32";
  composite_by_name(library, schema("cudnn_convolution", "SymInt[] padding, " + hints), plain);
  composite_by_name(
      library, schema("cudnn_convolution_transpose", "SymInt[] padding, SymInt[] output_padding, " + hints), plain);
  const std::string settings = "Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups";
  composite_by_name(library, schema("cudnn_convolution_relu", settings), convolve_and_rectify)
      .also("aten::miopen_convolution_relu");
  composite_by_name(library, schema("cudnn_convolution_add_relu", "Tensor z, Scalar? alpha, " + settings),
                    convolve_and_rectify)
      .also("aten::miopen_convolution_add_relu");

  library.composite(
      "aten::cudnn_grid_sampler(Tensor self, Tensor grid) -> Tensor output",
      [](const Tensor& self, const Tensor& grid) { return call<"aten::grid_sampler">(self, grid, 0, 0, true); });
  library.composite("aten::cudnn_affine_grid_generator(Tensor theta, int N, int C, int H, int W) -> Tensor grid",
                    [](const Tensor& theta, int64_t batch, int64_t channels, int64_t height, int64_t width) {
                      return call<"aten::affine_grid_generator">(theta, Dims{batch, channels, height, width}, true);
                    });
}

void define_own_forms(Library& library, int64_t rank) {
  const auto plain = [](const NamedArguments& given) { return convolve_by_name(given); };
  const auto setting = [&](std::string_view rest) { return fmt::format(", SymInt[{}] {}", rank, rest); };
  const std::string kernel = fmt::format("SymInt[{}] kernel_size, Tensor? bias", rank);
  const std::string usual = kernel + "=None" + setting("stride=1") + setting("padding=0");
  composite_by_name(library, schema(rank == 2 ? "thnn_conv2d" : "slow_conv3d", usual), plain)
      .also(rank == 2 ? "aten::_slow_conv2d_forward" : "aten::slow_conv3d_forward");
  composite_by_name(library, schema(fmt::format("slow_conv_dilated{}d", rank), usual + setting("dilation=1")), plain);
  composite_by_name(
      library,
      schema(fmt::format("slow_conv_transpose{}d", rank), usual + setting("output_padding=0") + setting("dilation=1")),
      plain);
  composite_by_name(library,
                    schema(rank == 2 ? "_conv_depthwise2d" : "conv_depthwise3d",
                           kernel + setting("stride") + setting("padding") + setting("dilation")),
                    [](const NamedArguments& given) { return convolve_by_name(given, given.get("self").size(1)); });
}

const Family family("convolution_forms", [](Library& library) {
  define_library_forms(library);
  for (const int64_t rank : {2, 3}) define_own_forms(library, rank);
});

}  // namespace
}  // namespace relight
