#pragma once

#include <map>
#include <optional>

#include "tests/backends/cuda/simulator/libraries.h"

/// The graphs of cuDNN that are simulated: a forward convolution, and the steps that its ready-made engines take after
/// it. The numbers are those of `cudnn_graph.h`.
namespace simulator::cudnn {

using Integers = std::vector<int64_t>;

// clang-format off
enum Kind : uint8_t {
  Pointwise = 0, Convolution, Engine, Configuration, Heuristic, Plan, ConvolutionStep = 10, PointwiseStep = 13,
  Graph = 15, Arguments, Tensor,
};

enum Attribute : uint16_t {
  PointwiseMode = 0, PointwiseComputeType, NanMode,
  ComputeType = 100, ConvolutionMode, Dilation, Stride, PadAfter, PadBefore, Rank,
  HeuristicMode = 200, HeuristicGraph, Proposals,
  ConfigurationEngine = 300,
  PlanHandle = 400, PlanConfiguration, WorkspaceBytes,
  Alpha = 700, Beta, ConvolutionSettings, ConvolutionWeight, ConvolutionInput, ConvolutionResult,
  PointwiseSettings = 750, PointwiseInput, PointwiseOther, PointwiseResult,
  GraphHandle = 800, Steps,
  Alignment = 900, ElementType, Sizes, Strides, Id = 906, IsVirtual,
  Ids = 1000, Addresses, Workspace = 1003,
  EngineGraph = 1300, EngineIndex, Notes = 1303,
};
// clang-format on

/// An object of the graph API. An attribute holds a copy of the descriptors that it was given.
struct Descriptor {
  int64_t number(Attribute attribute) const { return numbers.at(attribute).at(0); }
  const Descriptor& part(Attribute attribute) const { return parts.at(attribute).at(0); }

  Kind kind;
  bool is_finalized = false;
  std::map<Attribute, Integers> numbers;
  std::map<Attribute, std::vector<Descriptor>> parts;
};

/// How an engine departs from exact arithmetic.
struct Arithmetic {
  bool rounds_to_tf32 = false;
  bool keeps_nan = true;
};

/// `relu(convolution(input, weight) + residual + bias)`.
class Computation {
 public:
  /// Throws if the steps of `graph` contradict each other.
  explicit Computation(const Descriptor& graph);

  /// Whether the ready-made engines take these steps, types and layouts.
  bool is_supported() const { return is_supported_; }
  Number type() const { return input_.type; }
  int64_t batch() const { return input_.sizes[0]; }
  bool has_bias() const { return bias_.has_value(); }
  bool asks_to_keep_nan() const { return asks_to_keep_nan_; }
  /// The numbers of the tensors that are not virtual, in ascending order.
  Integers ids() const;

  void run(const std::map<int64_t, Address>& addresses, Arithmetic arithmetic) const;

 private:
  struct Operand {
    explicit Operand(const Descriptor& tensor);

    int64_t pixels() const;
    Elements elements(const std::map<int64_t, Address>& addresses) const;

    Number type;
    Integers sizes;
    int64_t id, alignment;
    bool is_virtual;
    bool is_channels_last = true;
  };

  void check_sizes() const;
  void add_step(const Descriptor& step);
  int64_t source_pixel(int64_t pixel, int64_t tap) const;
  std::vector<double> windows_of(const double* image, int64_t group) const;

  Descriptor settings_;
  Operand input_, weight_, result_;
  std::optional<Operand> residual_, bias_;
  bool has_relu_ = false;
  bool asks_to_keep_nan_ = false;
  bool is_supported_ = true;
};

}  // namespace simulator::cudnn
