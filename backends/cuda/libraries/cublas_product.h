#pragma once

#include "backends/cuda/libraries/library_call.h"
#include "ir/types/dtype.h"

namespace relight::cuda {

/// All that the choice of an algorithm for `result = input * weight` depends on.
struct ProductProblem {
  /// A batch of matrices. Each is stored as lines of neighbouring elements, which are its rows unless it is transposed.
  struct Matrices {
    auto operator<=>(const Matrices&) const = default;

    int64_t lines;
    int64_t line_length;
    int64_t line_stride;
    bool is_transposed;
    int64_t batch_stride = 0;
    int64_t alignment = 0;  ///< Each matrix starts at a multiple of this many bytes.
  };

  auto operator<=>(const ProductProblem&) const = default;

  DType operand_type;
  DType result_type;  ///< It is that of the operands, or Float for BFloat16, or Int for Char.
  Matrices input;
  Matrices weight;
  Matrices result;  ///< It is not transposed.
  int64_t batch;
  Epilogue epilogue;
  bool allows_tf32;
};

/// The fastest call of cuBLASLt that `accepts` lets pass, or null. The GPU must be current.
std::unique_ptr<LibraryCall> choose_call(Gpu& gpu, const ProductProblem& problem, const CallFilter& accepts);

}  // namespace relight::cuda
