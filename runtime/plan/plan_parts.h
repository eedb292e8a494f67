#pragma once

#include <boost/container/small_vector.hpp>
#include <vector>

#include "runtime/dispatch/operator.h"

/// What the plans of all backends are made of.
namespace relight {

/// Where the memories of one call start: at null, for constants; then the arena, each input, and each result.
using Bases = boost::container::small_vector<std::byte*, 16>;

inline std::byte* displaced(std::byte* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's address is an offset from null.
  return reinterpret_cast<std::byte*>(reinterpret_cast<intptr_t>(base) + offset);
}

/// An offset in bytes from one of a call's `Bases`.
struct Address {
  static constexpr uint32_t absolute = 0;
  static constexpr uint32_t arena = 1;
  static constexpr uint32_t first_input = 2;

  std::byte* resolve(const Bases& bases, const SizeValues& values = {}) const {
    return displaced(bases[base], values(offset));
  }

  uint32_t base = absolute;
  Size offset;
};

/// A tensor without data, and where its first element will be.
struct Slot {
  /// The tensor in a call whose memories lie on `device`.
  Tensor resolve(const Bases& bases, const SizeValues& values, Device device) const;

  Tensor shape;
  Address address;
};

/// A call of an operator that has no generated code. It goes through the dispatcher, and runs on the CPU.
struct DispatchStep {
  /// Returns false if the operator raises. If the memories lie on another `device`, it works on copies.
  bool run(const Bases& bases, const SizeValues& values, Device device = {}) const;

  const Operator* op;
  std::vector<IValue> arguments;
  std::vector<Slot> inputs;  ///< They are in the order in which `map_tensors` meets them.
  std::vector<Slot> outputs;
};

/// The memory that a plan holds, and that it needs for each call besides the arena.
struct PlanMemory {
  std::vector<Tensor> constants;
  int64_t own_bytes = 0;  ///< The size of the constants that no other plan shares.
  std::vector<Size> result_bytes;
  std::vector<Address> new_contents;  ///< Where the arena holds what each written input is to become.
};

}  // namespace relight
