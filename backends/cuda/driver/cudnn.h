#pragma once

#include "backends/cuda/driver/library_files.h"

namespace relight::cuda {

/// The part of `cudnn.h` that Relight uses.
class Cudnn final : public NvidiaLibrary {
 public:
  /// Throws an `ErrorKind::Unsupported` error if it is not installed.
  static const Cudnn& get() {
    static const auto* const library = new Cudnn;  // Never freed: plans may need it to the end.
    return *library;
  }

  // Element types.
  static constexpr int data_float = 0;
  static constexpr int data_double = 1;
  static constexpr int data_half = 2;
  static constexpr int data_bfloat16 = 9;
  // Kinds of arithmetic.
  static constexpr int tensor_core_math = 1;
  static constexpr int fma_math = 3;
  // Activations.
  static constexpr int relu = 1;
  static constexpr int identity = 5;

  static constexpr int propagates_nan = 1;
  static constexpr int channels_last = 1;
  static constexpr int cross_correlation = 1;
  /// The algorithm that takes channels-last tensors with any stride, dilation and groups, and a bias without a ReLU.
  static constexpr int implicit_precomputed_gemm = 1;

  Function<Handle*> create{*this, "cudnnCreate"};
  Function<Handle, Handle> set_stream{*this, "cudnnSetStream"};

  Function<Handle*> create_tensor{*this, "cudnnCreateTensorDescriptor"};
  /// The element type, the rank, the sizes and the strides.
  Function<Handle, int, int, const int*, const int*> set_tensor{*this, "cudnnSetTensorNdDescriptor"};
  Function<Handle> destroy_tensor{*this, "cudnnDestroyTensorDescriptor"};

  Function<Handle*> create_filter{*this, "cudnnCreateFilterDescriptor"};
  /// The element type, the format, the rank and the sizes.
  Function<Handle, int, int, int, const int*> set_filter{*this, "cudnnSetFilterNdDescriptor"};
  Function<Handle> destroy_filter{*this, "cudnnDestroyFilterDescriptor"};

  Function<Handle*> create_convolution{*this, "cudnnCreateConvolutionDescriptor"};
  /// The rank, the padding, the stride, the dilation, the mode and the compute type.
  Function<Handle, int, const int*, const int*, const int*, int, int> set_convolution{
      *this, "cudnnSetConvolutionNdDescriptor"};
  Function<Handle, int> set_groups{*this, "cudnnSetConvolutionGroupCount"};
  Function<Handle, int> set_math{*this, "cudnnSetConvolutionMathType"};
  Function<Handle> destroy_convolution{*this, "cudnnDestroyConvolutionDescriptor"};

  Function<Handle*> create_activation{*this, "cudnnCreateActivationDescriptor"};
  Function<Handle, int, int, double> set_activation{*this, "cudnnSetActivationDescriptor"};
  Function<Handle> destroy_activation{*this, "cudnnDestroyActivationDescriptor"};

  /// The library, the descriptors of x, w, the convolution and y, and the algorithm.
  Function<Handle, Handle, Handle, Handle, Handle, int, size_t*> workspace_bytes{
      *this, "cudnnGetConvolutionForwardWorkspaceSize"};
  /// `y = alpha * convolution(x, w) + beta * y`. A descriptor comes before each tensor.
  Function<Handle, const void*, Handle, const void*, Handle, const void*, Handle, int, void*, size_t, const void*,
           Handle, void*>
      convolve{*this, "cudnnConvolutionForward"};
  /// `y = activation(alpha * convolution(x, w) + beta * z + bias)`.
  Function<Handle, const void*, Handle, const void*, Handle, const void*, Handle, int, void*, size_t, const void*,
           Handle, const void*, Handle, const void*, Handle, Handle, void*>
      convolve_with_tail{*this, "cudnnConvolutionBiasActivationForward"};

 private:
  Cudnn() : NvidiaLibrary(cudnn_files()) {}

  const char* describe(int status) const override {
    return reinterpret_cast<const char* (*)(int)>(symbol("cudnnGetErrorString"))(status);
  }
};

}  // namespace relight::cuda
