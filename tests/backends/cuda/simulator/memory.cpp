#include <algorithm>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <utility>

#include "tests/backends/cuda/simulator/streams.h"

// The driver's allocations and copies. SIMULATED_BYTES is the size of the memory.
namespace simulator {
namespace {

constexpr int out_of_memory = 2;
constexpr int not_supported = 801;

/// It is allocated and released in the order of streams. Its address may be handed out again before either has run.
struct Allocation {
  const Context* context;
  size_t bytes;
  Clock start;
  std::optional<Clock> release;
  std::vector<std::byte> memory;
};

using Allocations = std::map<Address, std::shared_ptr<Allocation>>;

struct State {
  Allocations newest;  ///< The last one that was handed out at each address.
  Allocations mapped;  ///< The one that operations now find at each address.
  std::list<std::vector<std::byte>> on_host;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

/// Like a pool, it gives the same addresses to the same sequence of calls.
Address free_address(const Stream& stream) {
  Clock known = host_clock();
  known.join(stream.clock);
  for (const auto& [address, allocation] : state().newest) {
    if (allocation->release && known.includes(*allocation->release)) return address;
  }
  return map_memory(nullptr, 0);
}

Address allocate(size_t bytes, Stream& stream) {
  if (std::cmp_greater(bytes, setting("SIMULATED_BYTES", int64_t{1} << 34) - counter("bytes")))
    throw Refusal{out_of_memory};
  const Address address = free_address(stream);
  const auto allocation = std::make_shared<Allocation>(stream.context, bytes);
  allocation->start = stream.enqueue([address, allocation] {
    allocation->memory.assign(allocation->bytes, std::byte{0xFF});  // As floats, these are NaN.
    remap_memory(address, allocation->memory);
    state().mapped[address] = allocation;
  });
  state().newest[address] = allocation;
  counter("peak bytes") = std::max(counter("peak bytes"), counter("bytes") += static_cast<int64_t>(bytes));
  return address;
}

void release(Address address, Stream& stream) {
  const auto found = state().newest.find(address);
  require(found != state().newest.end() && !found->second->release, "{:#x} is not allocated", address);
  Allocation& allocation = *found->second;
  allocation.release = stream.enqueue([address] {
    remap_memory(address, {});
    state().mapped.at(address)->memory = std::vector<std::byte>();
    state().mapped.erase(address);
  });
  counter("bytes") -= static_cast<int64_t>(allocation.bytes);
  require(allocation.release->includes(allocation.start), "the release is not ordered after the allocation");
}

/// The host's side of a copy is taken to be pinned, so that the caller must keep it until it has waited.
int copy(const char* name, const char* direction, size_t bytes, void* stream, const std::function<void()>& work) {
  return api(name, [&] {
    counter(direction) += static_cast<int64_t>(bytes);
    Stream::of(stream).add({Node::Kind::Copy, work});
  });
}

}  // namespace

void check_lifetimes(const Context& context, const Clock& operation) {
  for (const Address address : take_touched()) {
    const auto found = state().mapped.find(address);
    if (found == state().mapped.end()) continue;
    const Allocation& allocation = *found->second;
    require(allocation.context == &context, "{:#x} lies on another device", address);
    require(operation.includes(allocation.start), "a use of {:#x} is not ordered after its allocation", address);
    require(!allocation.release || allocation.release->includes(operation),
            "a use of {:#x} is not ordered before its release", address);
  }
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

int cuMemPoolCreate(void** pool, const void* /*properties*/) {
  return api(__func__, [&] {
    if (setting("SIMULATED_POOLS", 1) == 0) throw Refusal{not_supported};
    *pool = &state();
  });
}

int cuMemPoolSetAttribute(void* pool, int /*attribute*/, void* /*value*/) {
  return api(__func__, [&] { require(pool != nullptr, "there is no pool"); });
}

int cuMemAllocFromPoolAsync(Address* address, size_t bytes, void* pool, void* stream) {
  return api(__func__, [&] {
    require(pool != nullptr, "there is no pool");
    *address = allocate(bytes, Stream::of(stream));
  });
}

int cuMemFreeAsync(Address address, void* stream) {
  return api(__func__, [&] {
    if (setting("SIMULATED_POOLS", 1) == 0) throw Refusal{not_supported};
    release(address, Stream::of(stream));
  });
}

int cuMemAlloc_v2(Address* address, size_t bytes) {
  return api(__func__, [&] {
    Stream& stream = *Context::stack().back()->host_stream;
    *address = allocate(bytes, stream);
    wait_for(stream.clock);
  });
}

/// It waits for no stream, since the manual does not promise that.
int cuMemFree_v2(Address address) {
  return api(__func__, [&] {
    Stream& stream = *Context::stack().back()->host_stream;
    release(address, stream);
    wait_for(stream.clock);
  });
}

int cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return api(__func__, [&] { *memory = state().on_host.emplace_back(bytes).data(); });
}

int cuMemHostGetDevicePointer_v2(Address* address, void* memory, unsigned /*flags*/) {
  return api(__func__, [&] {
    for (std::vector<std::byte>& allocation : state().on_host) {
      if (allocation.data() == memory) *address = map_memory(allocation.data(), allocation.size());
    }
  });
}

int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, void* stream) {
  return copy(__func__, "uploaded", bytes, stream, [=] { std::memcpy(resolve(to, bytes), from, bytes); });
}

int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, void* stream) {
  return copy(__func__, "downloaded", bytes, stream, [=] { std::memcpy(to, resolve(from, bytes), bytes); });
}

int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, void* stream) {
  return copy(__func__, "copied", bytes, stream, [=] {
    require(to + bytes <= from || from + bytes <= to, "the two sides overlap");
    std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes);
  });
}

int cuMemsetD8Async(Address to, uint8_t value, size_t bytes, void* stream) {
  return copy(__func__, "filled", bytes, stream, [=] { std::memset(resolve(to, bytes), value, bytes); });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
