#pragma once

#include <bit>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tests/backends/cuda/simulator/device.h"
#include "tests/backends/cuda/simulator/ptx_matrices.h"

/// The part of PTX that LLVM writes for our kernels.
namespace simulator {

struct Type {
  enum class Kind : uint8_t { Unsigned, Signed, Real };

  Kind kind = Kind::Unsigned;
  int bits = 0;  ///< 1 for a predicate.
  Real real = Real::Float;
  bool is_pair = false;  ///< Two of them in one register.
};

/// A bit for each thread of a warp.
using LaneMask = uint32_t;

template <class Body>
void for_each_lane(LaneMask lanes, const Body& body) {
  for (; lanes != 0; lanes &= lanes - 1) body(std::countr_zero(lanes));
}

/// Computes a result from up to four operands, for one thread or for a whole warp.
class Operation {
 public:
  Operation(std::nullptr_t = nullptr) {}
  /// `function` must bear any bits, since it also gets those of threads that do not take part.
  template <std::invocable<uint64_t, uint64_t, uint64_t, uint64_t> Function>
  Operation(const Function& function)
      : on_thread_(function), on_warp_([function](const Lanes& a, const Lanes& b, const Lanes& c, const Lanes& d) {
          Lanes results;
          for (int lane = 0; lane < warp_size; ++lane) results[lane] = function(a[lane], b[lane], c[lane], d[lane]);
          return results;
        }) {}

  explicit operator bool() const { return on_thread_ != nullptr; }
  uint64_t operator()(uint64_t a, uint64_t b, uint64_t c, uint64_t d) const { return on_thread_(a, b, c, d); }
  Lanes operator()(const Lanes& a, const Lanes& b, const Lanes& c, const Lanes& d) const {
    return on_warp_(a, b, c, d);
  }

 private:
  std::function<uint64_t(uint64_t, uint64_t, uint64_t, uint64_t)> on_thread_;
  std::function<Lanes(const Lanes&, const Lanes&, const Lanes&, const Lanes&)> on_warp_;
};

/// An instruction's name, such as `cvt.rzi.s32.f32`, taken apart.
struct Mnemonic {
  explicit Mnemonic(const std::string& whole);

  bool has(const std::string& modifier) const;

  std::string text;
  std::string name;
  std::vector<std::string> modifiers;
  std::vector<Type> types;
};

/// Throws if it is no arithmetic that the simulator knows.
Operation operation_for(const Mnemonic& mnemonic);
/// The low bits of `value` that `type` has, extended as its kind asks.
inline uint64_t extended(uint64_t value, Type type) {
  const int spare = 64 - type.bits;
  return type.kind == Type::Kind::Signed ? static_cast<int64_t>(value << spare) >> spare : (value << spare) >> spare;
}

struct Instruction {
  enum class Kind : uint8_t {
    Compute,
    Pack,
    Unpack,
    Load,
    Store,
    Atomic,
    StartCopy,
    FinishCopies,
    Branch,
    Return,
    // All threads of a warp must take the rest together.
    Shuffle,
    LoadMatrices,
    MultiplyMatrices,
    Barrier,
  };

  /// An address: a register plus a number.
  struct Location {
    int base = 0;
    int64_t displacement = 0;
  };

  bool needs_whole_warp() const { return kind >= Kind::Shuffle; }

  Kind kind = Kind::Compute;
  Type type;
  int guard = -1;
  bool runs_if = true;
  /// Registers. Numbers, parameters and addresses have registers too, which nothing writes.
  std::vector<int> results;
  std::vector<int> operands;
  Location location;
  Location source;  ///< Only a copy has one.
  Operation operation;
  Factor factor = Factor::Half;
  bool transposes = false;
  size_t target = 0;
  bool is_target = false;
  size_t rank = 0;  ///< It grows along every path, but for the way back to the start of a loop.
};

/// What a launch has asked of memory. A request is one instruction of one warp.
struct Traffic {
  int64_t bytes_read = 0;  ///< This and the next four count global memory alone.
  int64_t bytes_written = 0;
  int64_t requests = 0;
  int64_t sectors = 0;         ///< The aligned pieces of 32 bytes that the requests touch.
  int64_t uncoalesced = 0;     ///< The requests that touch more than twice as many sectors as their bytes would fill.
  int64_t bank_conflicts = 0;  ///< The further turns that requests to shared memory take.
};

struct Kernel {
  /// Runs `blocks` blocks of `threads` threads.
  Traffic run(std::span<const uint64_t> arguments, unsigned blocks, unsigned threads) const;

  std::vector<Instruction> instructions;
  std::vector<uint64_t> initial_registers;
  std::vector<int> parameters;
  std::vector<std::pair<int, size_t>> shared;  ///< The register of each array's address, and its bytes.
  int thread_register = 0;
  int block_register = 0;
};

/// The kernels by name. Throws on what it does not know.
std::map<std::string, Kernel> parse_ptx(const std::string& text);

}  // namespace simulator
