#pragma once

#include <array>
#include <cstdint>

#include "backends/cuda/driver/library_files.h"

namespace relight::cuda {

/// The part of `cublasLt.h` that Relight uses.
class Cublas final : public NvidiaLibrary {
 public:
  /// Throws an `ErrorKind::Unsupported` error if it is not installed.
  static const Cublas& get() {
    static const auto* const library = new Cublas;  // Never freed: plans may need it to the end.
    return *library;
  }

  // Statuses.
  static constexpr int architecture_mismatch = 8;
  static constexpr int not_supported = 15;
  // Element types.
  static constexpr int real_32 = 0;
  static constexpr int real_64 = 1;
  static constexpr int real_16 = 2;
  static constexpr int real_bf16 = 14;
  static constexpr int integer_8 = 3;
  static constexpr int integer_32 = 10;
  // Compute types.
  static constexpr int compute_32 = 68;
  static constexpr int compute_64 = 70;
  static constexpr int compute_integer_32 = 72;
  static constexpr int compute_tf32 = 77;
  // Attributes of a product.
  static constexpr int transposes_a = 3;
  static constexpr int transposes_b = 4;
  static constexpr int epilogue = 7;
  static constexpr int bias_pointer = 8;
  // Epilogues. The last two may be combined.
  static constexpr uint32_t no_epilogue = 1;
  static constexpr uint32_t with_relu = 2;
  static constexpr uint32_t with_bias = 4;
  // Attributes of a layout.
  static constexpr int batch_count = 5;
  static constexpr int batch_stride = 6;
  // Attributes of a preference. The alignments of B, C and D follow that of A.
  static constexpr int most_workspace = 1;
  static constexpr int reduction_schemes = 3;
  static constexpr int alignment_of_a = 5;
  /// The reduction scheme that keeps partial sums in the compute type.
  static constexpr uint32_t in_compute_type = 2;

  struct Heuristic {
    std::array<uint64_t, 8> algorithm;
    size_t workspace_bytes;
    std::array<int32_t, 6> unused;
  };

  using Setter = Function<Handle, int, const void*, size_t>;

  Function<Handle*> create{*this, "cublasLtCreate"};
  /// The compute type, and that of the scale factors.
  Function<Handle*, int, int> create_product{*this, "cublasLtMatmulDescCreate"};
  Setter set_product{*this, "cublasLtMatmulDescSetAttribute"};
  Function<Handle> destroy_product{*this, "cublasLtMatmulDescDestroy"};
  /// The element type, the rows, the columns, and the stride of a column.
  Function<Handle*, int, uint64_t, uint64_t, int64_t> create_layout{*this, "cublasLtMatrixLayoutCreate"};
  Setter set_layout{*this, "cublasLtMatrixLayoutSetAttribute"};
  Function<Handle> destroy_layout{*this, "cublasLtMatrixLayoutDestroy"};
  Function<Handle*> create_preference{*this, "cublasLtMatmulPreferenceCreate"};
  Setter set_preference{*this, "cublasLtMatmulPreferenceSetAttribute"};
  Function<Handle> destroy_preference{*this, "cublasLtMatmulPreferenceDestroy"};
  /// The library, the product, the layouts of A to D, the preference, and room for the results.
  Function<Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Heuristic*, int*> choose_algorithm{
      *this, "cublasLtMatmulAlgoGetHeuristic"};
  /// `D = alpha * A * B + beta * C`. A layout follows each matrix. Then the algorithm, the workspace and the stream.
  Function<Handle, Handle, const void*, const void*, Handle, const void*, Handle, const void*, const void*, Handle,
           void*, Handle, const void*, void*, size_t, Handle>
      multiply{*this, "cublasLtMatmul"};

 private:
  Cublas() : NvidiaLibrary(cublas_files()) {}

  const char* describe(int status) const override {
    return reinterpret_cast<const char* (*)(int)>(symbol("cublasLtGetStatusString"))(status);
  }
};

}  // namespace relight::cuda
