#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace relight {

/// The bytes that one prefetch brings.
inline constexpr int64_t cache_line = 64;

/// The instruction with which a processor adds four products of bytes to each lane of its widest vectors.
enum class ByteDot : uint8_t {
  None,
  Signed,  ///< Both operands are signed, as for Arm's `sdot`.
  Mixed,   ///< One is unsigned, as for VNNI and Arm's `usdot`.
};

/// A processor that code is generated for.
struct Machine {
  /// `host`; `avx2` or `avx512` for any x86-64 processor that has those; `aarch64`, with NEON; `aarch64-dot`, which
  /// also has `sdot`; or `aarch64-i8mm`, which has `usdot` and `bfdot` too. For tests on a host without AVX-512,
  /// `avx512-on-avx2` has its kernels, with each vector split in two. Throws an `ErrorKind::Usage` error.
  static Machine named(std::string_view name);
  /// What `choice` names; if that is empty, what `RELIGHT_ISA` names; or else the host.
  static Machine preferred(std::string_view choice = {});
  /// An NVIDIA GPU, such as `sm_90`. Throws an `ErrorKind::Usage` error if LLVM knows none of that name.
  static Machine gpu(std::string_view architecture);

  /// Whether it is an x86 processor with fused multiply-adds.
  bool has_x86_fma() const;
  bool is_arm() const;
  /// What a processor must be to run its code, as compilers spell it: `x86-64-v3` or `aarch64+neon+dotprod`.
  std::string description() const;

  std::string triple;
  std::string cpu;
  std::string features;
  int vector_bytes;
  int vector_registers;
  bool converts_halves;  ///< Whether it has instructions that convert half precision.
  bool runs_here;
  int64_t cache_bytes;  ///< The size of one core's second-level cache.
  ByteDot byte_dot = ByteDot::None;
  bool multiplies_bfloat16 = false;  ///< Whether it has AVX-512 BF16, or Arm's `bfdot`.
};

}  // namespace relight
