#include "runtime/ops/nn/layer_gradients.h"

#include "runtime/autograd/pull_back.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/named_arguments.h"
#include "runtime/ops/spatial.h"

/// The backward operators of layers. Most differentiate the forward operator.
namespace relight {
namespace {

using Ignored = const IValue&;
using Wanted = std::vector<bool>;
using enum GradientLayout;

Tensor laid_out(GradientLayout layout, const Tensor& input, const Tensor& gradient) {
  return layout == Inherited ? in_layout_of(input, gradient) : packed(gradient);
}

/// Adds the gradient of each maximum to the pixel that it came from.
Tensor max_pool_backward(const Tensor& gradient, const Tensor& self, const Tensor& indices, int64_t rank) {
  check_spatial_rank(self, rank);
  check(indices.sizes() == gradient.sizes() && gradient.dim() == self.dim() &&
            with_last_sizes(gradient, rank, {}) == with_last_sizes(self, rank, {}),
        "the gradient {} and the indices {} do not fit the input {}", gradient, indices, self);
  const auto as_rows = [&](const Tensor& images) { return call<"aten::flatten.using_ints">(images, -rank); };
  const Tensor zeros = as_rows(full(self.sizes(), 0, gradient.dtype()));
  return view(call<"aten::scatter_add">(zeros, -1, as_rows(indices), as_rows(gradient)), self.sizes());
}

void define_pooling(Library& library, int64_t rank) {
  const auto schema = [&](std::string_view prefix, std::string_view suffix, std::string_view rest) {
    return fmt::format("aten::{}_pool{}d{}_backward(Tensor grad_output, Tensor self{}) -> Tensor", prefix, rank, suffix,
                       rest);
  };
  const auto define_maximum = [&](const std::string& text, GradientLayout layout) {
    library.composite(text, [rank, layout](Args args) {
      const Tensor& self = args[1].to_tensor();
      return laid_out(layout, self, max_pool_backward(args[0].to_tensor(), self, args.back().to_tensor(), rank));
    });
  };
  const GradientLayout usual = rank == 2 ? Inherited : Contiguous;
  const std::string window = fmt::format(", int[{0}] kernel_size, int[{0}] stride, int[{0}] padding", rank);
  define_maximum(
      schema("max", "_with_indices", fmt::format("{}, int[{}] dilation, bool ceil_mode, Tensor indices", window, rank)),
      Inherited);
  define_maximum(schema("adaptive_max", "", ", Tensor indices"), usual);
  define_maximum(
      schema("fractional_max", "", fmt::format(", int[{0}] kernel_size, int[{0}] output_size, Tensor indices", rank)),
      Contiguous);

  define_backward(library,
                  schema("avg", "", window + ", bool ceil_mode, bool count_include_pad, int? divisor_override"),
                  fmt::format("aten::avg_pool{}d", rank), usual);
  library.composite(schema("_adaptive_avg", "", ""), [rank, usual](const Tensor& gradient, const Tensor& self) {
    check_spatial_rank(gradient, rank);
    const Dims counts = last_sizes(gradient, rank);
    const auto pool = [&](const Tensor& x) {
      return rank == 2 ? call<"aten::adaptive_avg_pool2d">(x, counts) : call<"aten::adaptive_avg_pool3d">(x, counts);
    };
    return laid_out(usual, self, pull_back(self, gradient, pool));
  });
}

void define_padding(Library& library, std::string_view mode, int64_t rank) {
  const std::string name = fmt::format("aten::{}_pad{}d", mode, rank);
  define_backward(
      library,
      fmt::format("{}_backward(Tensor grad_output, Tensor self, SymInt[{}] padding) -> Tensor", name, 2 * rank), name,
      Inherited);
}

void define_upsampling(Library& library, const std::string& name, int64_t rank, bool is_nearest,
                       GradientLayout layout = Inherited) {
  define_backward(
      library,
      fmt::format(
          "aten::{}_backward(Tensor grad_output, SymInt[{}] output_size, SymInt[{}] input_size, {}{}{}) -> Tensor",
          name, rank, rank + 2, is_nearest ? "" : "bool align_corners, ", rank == 3 ? "float? scales_d=None, " : "",
          rank == 1 ? "float? scales=None" : "float? scales_h=None, float? scales_w=None"),
      "aten::" + name, layout);
}

IValue convolution_backward(const Tensor& gradient, const Tensor& input, const Tensor& weight, Ignored /*bias_sizes*/,
                            const Dims& stride, const Dims& padding, const Dims& dilation, bool is_transposed,
                            const Dims& output_padding, int64_t groups, const Wanted& wanted) {
  const Tensor bias = full(Dims{gradient.size(1)}, 0, input.dtype());
  Tensors gradients = pull_back({input, weight, bias}, wanted, {gradient}, [&](const Tensors& x) {
    return Tensors{
        call<"aten::convolution">(x[0], x[1], x[2], stride, padding, dilation, is_transposed, output_padding, groups)};
  });
  for (Tensor& each : gradients) {
    if (each.defined()) each = in_layout_of(is_channels_last(weight) ? weight : input, each);
  }
  return as_results(gradients);
}

/// The gradient of the grid is computed whether it is wanted or not.
IValue grid_sampler_backward(const NamedArguments& given) {
  const Tensor input = given.get("input", given.get("self"));
  const Wanted wanted = given.get<Wanted>("output_mask", {true});
  Tensors gradients =
      pull_back({contiguous(input), contiguous(given.get("grid"))}, {!wanted.empty() && wanted[0], true},
                {given.get("grad_output")}, [&](const Tensors& x) {
                  return Tensors{call<"aten::grid_sampler">(x[0], x[1], given.get<int64_t>("interpolation_mode"),
                                                            given.get<int64_t>("padding_mode"),
                                                            given.get<bool>("align_corners", true))};
                });
  return as_results(gradients);
}

Tensor embedding_backward(const Tensor& gradient, const Tensor& indices, int64_t rows, int64_t padding,
                          bool divides_by_count) {
  const Tensor words = as_vector(indices);
  Tensor terms = reshape(gradient, {words.numel(), gradient.size(-1)});
  if (divides_by_count) {
    const Tensor counts =
        scatter(full(Dims{rows}, 0, DType::Long), {words}, Tensor::scalar(1, DType::Long), Combine::Add);
    terms = terms / unsqueeze(gather(counts, {words}), 1);
  }
  const Tensor is_padding = unsqueeze(words == padding, 1);
  return scatter(full(Dims{rows, terms.size(1)}, 0, terms.dtype()), {words}, where(is_padding, 0, terms), Combine::Add);
}

/// The gradient of the table or of the weights of the samples, in each of which sums and means of bags are linear.
Tensor embedding_bag_backward(const NamedArguments& given) {
  const Tensor gradient = given.get("grad");
  const Tensor indices = given.get("indices");
  const Tensor offsets = given.get("offsets");
  const auto mode = given.get<int64_t>("mode");
  constexpr int64_t maximum_mode = 2;
  if (mode == maximum_mode || given.get<bool>("scale_grad_by_freq") || given.get<bool>("sparse"))
    fail(ErrorKind::Unsupported, "only dense gradients of sums and means are supported, without scale_grad_by_freq");
  const auto bags = [&](const Tensor& table, const Tensor& weights) {
    return call<"aten::_embedding_bag", Tensors>(table, indices, offsets, false, mode, false, weights,
                                                 offsets.numel() > gradient.size(0),
                                                 given.get<int64_t>("padding_idx"))[0];
  };
  if (given.has("weight")) {
    return pull_back(full(indices.sizes(), 0, gradient.dtype()), gradient,
                     [&](const Tensor& weights) { return bags(given.get("weight"), weights); });
  }
  return pull_back(full(Dims{given.get<int64_t>("num_weights"), gradient.size(1)}, 0, gradient.dtype()), gradient,
                   [&](const Tensor& table) { return bags(table, given.get("per_sample_weights")); });
}

void define_embeddings(Library& library) {
  library.composite(
      "aten::embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, SymInt padding_idx, bool "
      "scale_grad_by_freq) -> Tensor",
      embedding_backward);
  composite_by_name(
      library,
      "aten::_embedding_bag_backward(Tensor grad, Tensor indices, Tensor offsets, Tensor offset2bag, Tensor bag_size, "
      "Tensor maximum_indices, SymInt num_weights, bool scale_grad_by_freq, int mode, bool sparse, Tensor? "
      "per_sample_weights, int padding_idx=-1) -> Tensor",
      embedding_bag_backward);
  composite_by_name(
      library,
      "aten::_embedding_bag_per_sample_weights_backward(Tensor grad, Tensor weight, Tensor indices, Tensor offsets, "
      "Tensor offset2bag, int mode, int padding_idx=-1) -> Tensor",
      embedding_bag_backward);
}

const Family family("layer_gradients", [](Library& library) {
  for (const int64_t rank : {1, 2, 3}) {
    define_padding(library, "reflection", rank);
    define_padding(library, "replication", rank);
    define_upsampling(library, fmt::format("upsample_nearest{}d", rank), rank, true,
                      rank == 2 ? Inherited : Contiguous);
    define_upsampling(library, fmt::format("_upsample_nearest_exact{}d", rank), rank, true,
                      rank == 2 ? Inherited : Contiguous);
  }
  define_upsampling(library, "upsample_linear1d", 1, false);
  for (const char* name : {"upsample_bilinear2d", "_upsample_bilinear2d_aa"})
    define_upsampling(library, name, 2, false);
  for (const char* name : {"upsample_bicubic2d", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa"})
    define_upsampling(library, name, 2, false, Contiguous);
  define_upsampling(library, "upsample_trilinear3d", 3, false);

  for (const int64_t rank : {2, 3}) {
    define_pooling(library, rank);
    composite_by_name(
        library,
        fmt::format(
            "aten::grid_sampler_{}d_backward(Tensor grad_output, Tensor input, Tensor grid, int "
            "interpolation_mode, int padding_mode, bool align_corners, bool[2] output_mask) -> (Tensor, Tensor)",
            rank),
        grid_sampler_backward);
  }
  composite_by_name(library,
                    "aten::cudnn_grid_sampler_backward(Tensor self, Tensor grid, Tensor grad_output) -> (Tensor "
                    "grad_self, Tensor grad_grid)",
                    grid_sampler_backward);
  library.composite(
      "aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, SymInt[] "
      "stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool[3] "
      "output_mask) -> (Tensor, Tensor, Tensor)",
      convolution_backward);
  define_embeddings(library);
});

}  // namespace

void define_backward(Library& library, const std::string& schema, const std::string& forward, GradientLayout layout) {
  composite_by_name(library, schema, [forward, layout](const NamedArguments& given) {
    const Operator& op = find_operator(forward.c_str());
    const Tensor& gradient = given.first().to_tensor();
    std::vector<IValue> arguments = given.arguments_for(op.schema);
    const bool has_input = !arguments[0].is_none();
    const Tensor input =
        has_input ? arguments[0].to_tensor() : full(given.get<Dims>("input_size"), 0, gradient.dtype());
    const Tensor result = pull_back(input, gradient, [&](const Tensor& x) {
      arguments[0] = x;
      return op.call(arguments).to_tensor();
    });
    return laid_out(layout, has_input ? input : gradient, result);
  });
}

}  // namespace relight
