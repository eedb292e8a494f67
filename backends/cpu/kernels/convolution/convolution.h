#pragma once

#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/convolution/winograd_scheme.h"
#include "backends/cpu/kernels/tile.h"

/// The three kernels for convolutions, among which `make_convolution_kernel` chooses.
namespace relight::cpu {

/// A plain or widening convolution whose weight is a constant.
struct Convolution : Sliding {
  explicit Convolution(const ConvolutionNode& node)
      : Sliding(node.sliding),
        input(node.input),
        image(input->type()->geometry()),
        weight(constant_tensor(node.weight)) {}

  Value* input;
  Geometry image;  ///< The sizes and strides of `input`.
  Tensor weight;

  DType operands() const { return input->type()->dtype(); }
  /// The elements in one filter.
  int64_t depth() const { return weight.numel() / weight.size(0); }
  /// How far each tap lies from its window's start in each dimension, in the weight's order.
  std::vector<Dims> taps() const;
  /// The weight as panels with a batch for each group and a term for each tap, under the name `format`.
  Tensor packed_filters(const std::string& format, const Tile& tile, const Context& context) const;
};

/// A convolution's weight as `[groups, taps, channels of a group, filters of a group]`.
Tensor filters_as_matrices(const Tensor& weight, int64_t groups);

/// Turns the space of a convolution's result into `[groups, pixels..., filters of a group]`.
void arrange_by_groups(LoopForm& form, int64_t groups);
/// The workspace's name for a `format` of weights that depends on the groups.
std::string in_groups(std::string_view format, const Convolution& convolution);
/// Its name for the weights of the direct algorithm, in tiles or in strips.
std::string direct_format(const Convolution& convolution);

/// Kernels count pixels in 32 bits.
inline constexpr int64_t most_pixels = int64_t{1} << 30;
/// Up to this many channels in a group, the direct kernel finds each element of a window through a table.
inline constexpr int64_t few_channels = 7;
/// What one thread reads from main memory in a cycle. Weights come from there, since a network's rarely fit in a cache.
inline constexpr int64_t streamed_bytes_per_cycle = 5;

/// A matrix product over the input's windows, which are never copied.
std::unique_ptr<KernelCode> make_direct_kernel(LoopForm form, const Convolution& convolution, const Context& context);

/// One filter for each channel, which reads that channel alone or its narrow group.
bool suits_strips(const Dims& weight, const Sliding& sliding, DType operands);
std::unique_ptr<KernelCode> make_strip_kernel(LoopForm form, const Convolution& convolution, const Context& context);

/// 3 x 3 filters with fewer multiplications and more weights, which the workspace holds under the scheme's name
/// `in_groups`.
bool suits_winograd(const Convolution& convolution);
Size winograd_cycles(const WinogradScheme& scheme, const Convolution& convolution, const Dims& result,
                     const Context& context);
std::unique_ptr<KernelCode> make_winograd_kernel(LoopForm form, const WinogradScheme& scheme,
                                                 const Convolution& convolution, const Context& context);

}  // namespace relight::cpu
