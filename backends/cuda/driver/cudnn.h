#pragma once

#include <cstdint>

#include "backends/cuda/driver/library_files.h"

namespace relight::cuda {

/// The part of `cudnn_graph.h` that Relight uses.
class Cudnn final : public NvidiaLibrary {
 public:
  /// Throws an `ErrorKind::Unsupported` error if it is not installed.
  static const Cudnn& get() {
    static const auto* const library = new Cudnn;  // Never freed: plans may need it to the end.
    return *library;
  }

  /// The thousands of a status that say that nothing is wrong, but that the library cannot do this.
  static constexpr int not_supported = 3000;
  static constexpr bool is_refusal(int status) { return status / 1000 * 1000 == not_supported; }

  // Element types.
  static constexpr int data_float = 0;
  static constexpr int data_double = 1;
  static constexpr int data_half = 2;
  static constexpr int data_bfloat16 = 9;
  // Settings of operations.
  static constexpr int cross_correlation = 1;
  static constexpr int add = 0;
  static constexpr int relu = 100;
  static constexpr int propagates_nan = 1;
  // Modes of the heuristic.
  static constexpr int fastest_first = 3;
  static constexpr int most_general = 2;

  /// The kinds of descriptor.
  enum class Kind : int {
    Pointwise = 0,
    Convolution = 1,
    Engine = 2,
    Configuration = 3,
    Heuristic = 4,
    Plan = 5,
    ConvolutionStep = 10,
    PointwiseStep = 13,
    Graph = 15,
    Arguments = 16,
    Tensor = 17,
  };

  /// The types of attributes.
  enum class Type : int {
    Library = 0,
    ElementType = 1,
    Bool = 2,
    Integer = 3,
    Float = 4,
    Double = 5,
    Pointer = 6,
    ConvolutionMode = 7,
    HeuristicMode = 8,
    NanMode = 10,
    Note = 11,
    PointwiseMode = 14,
    Descriptor = 15,
  };

  /// Each name starts with that of the kind of descriptor that has the attribute.
  enum class Attribute : int {
    PointwiseMode = 0,
    PointwiseComputeType = 1,
    PointwiseNanMode = 2,
    ConvolutionComputeType = 100,
    ConvolutionMode = 101,
    ConvolutionDilation = 102,
    ConvolutionStride = 103,
    ConvolutionPadAfter = 104,
    ConvolutionPadBefore = 105,
    ConvolutionRank = 106,
    HeuristicMode = 200,
    HeuristicGraph = 201,
    HeuristicResults = 202,
    ConfigurationEngine = 300,
    PlanLibrary = 400,
    PlanConfiguration = 401,
    PlanWorkspaceBytes = 402,
    ConvolutionStepAlpha = 700,
    ConvolutionStepBeta = 701,
    ConvolutionStepSettings = 702,
    ConvolutionStepWeight = 703,
    ConvolutionStepInput = 704,
    ConvolutionStepResult = 705,
    PointwiseStepSettings = 750,
    PointwiseStepInput = 751,
    PointwiseStepOther = 752,
    PointwiseStepResult = 753,
    GraphLibrary = 800,
    GraphSteps = 801,
    TensorAlignment = 900,
    TensorElementType = 901,
    TensorSizes = 902,
    TensorStrides = 903,
    TensorId = 906,
    TensorIsVirtual = 907,
    ArgumentsIds = 1000,
    ArgumentsAddresses = 1001,
    ArgumentsWorkspace = 1003,
    EngineNotes = 1303,
  };

  /// What an engine says of its arithmetic.
  enum class Note : int {
    TensorCores = 0,
    NarrowsOperands = 1,
    NarrowsSums = 2,
    Fourier = 3,
    Nondeterministic = 4,
    Winograd = 5,
  };

  Function<Handle*> create{*this, "cudnnCreate"};
  Function<Handle, Handle> set_stream{*this, "cudnnSetStream"};

  Function<Kind, Handle*> create_descriptor{*this, "cudnnBackendCreateDescriptor"};
  Function<Handle> destroy_descriptor{*this, "cudnnBackendDestroyDescriptor"};
  /// The last two are the number of values and their address.
  Function<Handle, Attribute, Type, int64_t, const void*> set{*this, "cudnnBackendSetAttribute"};
  /// The last three are the number of values that there is room for, the number that there are, and that room.
  Function<Handle, Attribute, Type, int64_t, int64_t*, void*> read{*this, "cudnnBackendGetAttribute"};
  Function<Handle> finalize{*this, "cudnnBackendFinalize"};
  /// The library, the plan and the arguments.
  Function<Handle, Handle, Handle> execute{*this, "cudnnBackendExecute"};

 private:
  Cudnn() : NvidiaLibrary(cudnn_files()) {}

  const char* describe(int status) const override {
    return reinterpret_cast<const char* (*)(int)>(symbol("cudnnGetErrorString"))(status);
  }
};

}  // namespace relight::cuda
