#pragma once

#include "tests/backends/cuda/simulator/ptx.h"

namespace simulator {

/// One access to memory by the threads of a warp.
struct Request {
  Lanes addresses;
  LaneMask lanes;
  size_t bytes;  ///< Each thread moves this many, from an address that is a multiple of it.
  bool writes;
  unsigned first_thread;
};

/// Where the host has the bytes that each thread asks for.
using Places = std::array<std::byte*, warp_size>;

/// Global memory, and the shared memory of the running block. It checks and counts each request.
class Memory {
 public:
  /// The address of shared array number `index`.
  static Address shared_address(size_t index) { return (index + 1) << offset_bits; }
  static bool is_shared(Address address) { return address <= UINT32_MAX; }

  explicit Memory(const Kernel& kernel);

  /// Throws on a bad address, and on a race in shared memory: an access to a byte that another thread has touched since
  /// the last barrier, unless both only read.
  Places access(const Request& request);
  void pass_barrier() { ++epoch_; }
  /// Leaves rubbish in shared memory.
  void start_block();

  const Traffic& traffic() const { return traffic_; }

 private:
  static constexpr int offset_bits = 24;

  /// The last write or the last reads of a byte. It has the epoch in its high bits, and the thread in the low ones.
  using Stamp = uint64_t;

  struct SharedArray {
    std::vector<std::byte> bytes;
    std::vector<Stamp> writes, reads;
  };

  Places access_global(const Request& request);
  Places access_shared(const Request& request);
  void check_order(SharedArray& array, size_t offset, const Request& request, unsigned thread) const;

  std::vector<SharedArray> arrays_;
  uint64_t epoch_ = 1;  ///< It counts barriers and blocks.
  Traffic traffic_;
};

}  // namespace simulator
