#pragma once

#include <vector>

#include "backends/emit.h"

/// The instructions that attention needs beyond those of backends/emit.h. A word is an `I32`.
namespace relight::cuda {

/// The most that one thread moves at once.
inline constexpr int64_t chunk_bytes = 16;

/// The bits of a vector, cut into other elements.
emit::Val recut(emit::Val vector, emit::Element element);
/// The larger of two floats. If one is NaN, it gives the other.
emit::Val larger_number(emit::Val a, emit::Val b);
/// `exp` of a float, within a few units in the last place near zero. It gives zero where that would be denormal.
emit::Val quick_exp(emit::Val x);

/// Starts to copy a chunk from global to shared memory, or to fill it with zeros unless `is_wanted`. It needs sm_80.
void start_copy(emit::Val to, emit::Val from, emit::Val is_wanted);
/// Waits for the copies that this thread has started.
void finish_copies();

/// The word in which tensor cores take a float. It needs sm_80.
emit::Val round_to_tf32(emit::Val number);
/// The word in which they take two floats as Half, or from sm_80 on as BFloat16.
emit::Val round_pair(DType dtype, emit::Val first, emit::Val second);

// All threads of a warp must take part in these. fragments.h says what each of them gives and gets.

/// Reads 16 x 16 elements of half precision from shared memory, as the words of two right matrices: first the one with
/// the first eight columns.
std::vector<emit::Val> load_transposed(emit::Val source);
/// Adds a product to `sums`. `dtype` is Half or BFloat16, or Float for TF32. Without `is_ampere` only Half is possible.
void multiply_fragments(DType dtype, bool is_ampere, std::span<const emit::Val> left, std::span<const emit::Val> right,
                        std::span<emit::Val> sums);

}  // namespace relight::cuda
