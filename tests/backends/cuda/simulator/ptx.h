#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tests/backends/cuda/simulator/device.h"

/// The part of PTX that LLVM writes for our kernels.
namespace simulator {

struct Type {
  enum class Kind : uint8_t { Unsigned, Signed, Real };

  Kind kind = Kind::Unsigned;
  int bits = 0;  ///< 1 for a predicate.
  Real real = Real::Float;
  bool is_pair = false;  ///< Two of them in one register.
};

/// Computes a result from up to four operands.
using Operation = std::function<uint64_t(uint64_t, uint64_t, uint64_t, uint64_t)>;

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
uint64_t extended(uint64_t value, Type type);

struct Instruction {
  enum class Kind : uint8_t { Compute, Pack, Unpack, Load, Store, Atomic, Branch, Shuffle, Barrier, Return };

  Kind kind = Kind::Compute;
  Type type;
  int guard = -1;
  bool runs_if = true;
  /// Registers. Numbers, parameters and addresses have registers too, which nothing writes.
  std::vector<int> results;
  std::vector<int> operands;
  int address = 0;
  int64_t displacement = 0;
  Operation operation;
  size_t target = 0;
};

struct Kernel {
  /// Runs `blocks` blocks of `threads` threads.
  void run(std::span<const uint64_t> arguments, unsigned blocks, unsigned threads) const;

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
