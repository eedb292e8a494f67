#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "tests/backends/cuda/simulator/ptx.h"

// The driver API. Work is done at once, so it is as if every call waited. The environment can change the machine:
// SIMULATED_GPUS, SIMULATED_CAPABILITY, SIMULATED_CUDA_VERSION and SIMULATED_BYTES.
namespace simulator {
namespace {

constexpr int out_of_memory = 2;
constexpr int no_device = 100;
constexpr int failed = 999;

using Graph = std::vector<std::function<void()>>;

struct Stream {
  std::optional<Graph> capture;
};

struct State {
  std::mutex mutex;
  std::map<std::string, int64_t> counts;
  std::map<Address, std::vector<std::byte>> allocations;
  int64_t allocated_bytes = 0;
  std::list<std::map<std::string, Kernel>> modules;
  std::list<Stream> streams;
  std::list<std::vector<std::byte>> host_allocations;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

thread_local int pushed_contexts = 0;

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoll(text) : otherwise;
}

template <class T>
int give(T* result, T value) {
  *result = value;
  return 0;
}

}  // namespace

int api(const char* name, const std::function<void()>& body, bool needs_context) {
  const std::scoped_lock lock(state().mutex);
  ++state().counts[name];
  try {
    require(!needs_context || pushed_contexts > 0, "no context is current");
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "simulator: %s: %s\n", name, error.what());
    return failed;
  }
}

void submit(void* stream, const std::function<void()>& work) {
  if (!stream) {
    work();
    return;
  }
  std::optional<Graph>& capture = static_cast<Stream*>(stream)->capture;
  if (!capture) throw std::runtime_error("work on another stream than the default one is not ordered with its memory");
  capture->push_back(work);
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

/// For tests: how often an API function has been called, or how many "bytes" are allocated or have been "uploaded".
int64_t simulator_count(const char* name) {
  const std::scoped_lock lock(state().mutex);
  return std::string_view(name) == "bytes" ? state().allocated_bytes : state().counts[name];
}

int cuInit(unsigned /*flags*/) { return setting("SIMULATED_GPUS", 2) > 0 ? 0 : no_device; }
int cuDriverGetVersion(int* version) {
  return give(version, static_cast<int>(setting("SIMULATED_CUDA_VERSION", 13000)));
}
int cuGetErrorString(int status, const char** text) {
  return give(text, status == no_device ? "no device" : "refused");
}
int cuDeviceGetCount(int* count) { return give(count, static_cast<int>(setting("SIMULATED_GPUS", 2))); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) { return give(bytes, size_t{1} << 34); }

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  constexpr int major = 75;
  const auto capability = static_cast<int>(setting("SIMULATED_CAPABILITY", 90));
  return give(value, attribute == major ? capability / 10 : capability % 10);
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return give<void*>(context, &state()); }
int cuCtxPushCurrent_v2(void* context) { return context ? give(&pushed_contexts, pushed_contexts + 1) : failed; }
int cuCtxPopCurrent_v2(void** /*context*/) {
  return api(__func__, [] { --pushed_contexts; });
}
int cuCtxSynchronize() {
  return api(__func__, [] {});
}
int cuStreamSynchronize(void* /*stream*/) {
  return api(__func__, [] {});
}

int cuMemPoolCreate(void** pool, const void* /*properties*/) { return give<void*>(pool, &state()); }
int cuMemPoolSetAttribute(void* /*pool*/, int /*attribute*/, void* /*value*/) { return 0; }

int cuMemAllocFromPoolAsync(Address* address, size_t bytes, void* /*pool*/, void* /*stream*/) {
  bool fits = false;
  const int status = api(__func__, [&] {
    fits = bytes <= static_cast<size_t>(setting("SIMULATED_BYTES", int64_t{1} << 34) - state().allocated_bytes);
    if (!fits) return;
    std::vector<std::byte> memory(bytes, std::byte{0xFF});  // As floats, these are NaN.
    *address = map_memory(memory.data(), bytes);
    state().allocated_bytes += std::ssize(memory);
    state().allocations[*address] = std::move(memory);
  });
  return status == 0 && !fits ? out_of_memory : status;
}

int cuMemFreeAsync(Address address, void* /*stream*/) {
  return api(__func__, [&] {
    state().allocated_bytes -= std::ssize(state().allocations.at(address));
    state().allocations.erase(address);
    unmap_memory(address);
  });
}

int cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return api(__func__, [&] { *memory = state().host_allocations.emplace_back(bytes).data(); });
}

int cuMemHostGetDevicePointer_v2(Address* address, void* memory, unsigned /*flags*/) {
  return api(__func__, [&] {
    for (std::vector<std::byte>& allocation : state().host_allocations) {
      if (allocation.data() == memory) *address = map_memory(allocation.data(), allocation.size());
    }
  });
}

int cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) {
  return api(__func__, [&] {
    std::memcpy(resolve(to, bytes), from, bytes);
    state().counts["uploaded"] += static_cast<int64_t>(bytes);
  });
}

int cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) {
  return api(__func__, [&] { std::memcpy(to, resolve(from, bytes), bytes); });
}

int cuMemcpyDtoD_v2(Address to, Address from, size_t bytes) {
  return api(__func__, [&] {
    require(to + bytes <= from || from + bytes <= to, "the two sides overlap");
    std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes);
  });
}

int cuModuleLoadData(void** module, const char* text) {
  return api(__func__, [&] { *module = &state().modules.emplace_back(parse_ptx(text)); });
}

int cuModuleGetFunction(Kernel** function, std::map<std::string, Kernel>* module, const char* name) {
  return api(__func__, [&] { *function = &module->at(name); });
}

int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra) {
  return api(__func__, [&] {
    require(blocks_y * blocks_z * threads_y * threads_z == 1 && shared_bytes == 0 && !extra, "this is not simulated");
    std::vector<uint64_t> words(kernel->parameters.size());
    for (size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], arguments[i], sizeof(uint64_t));
    submit(stream, [=] { kernel->run(words, blocks, threads); });
  });
}

int cuStreamCreate(Stream** stream, unsigned /*flags*/) {
  return api(__func__, [&] { *stream = &state().streams.emplace_back(); });
}

int cuStreamBeginCapture_v2(Stream* stream, int /*mode*/) {
  return api(__func__, [&] {
    require(stream && !stream->capture, "this stream cannot be captured");
    stream->capture.emplace();
  });
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
  return api(__func__, [&] { *graph = new Graph(std::exchange(stream->capture, std::nullopt).value()); });
}

int cuGraphInstantiateWithFlags(Graph** executable, const Graph* graph, uint64_t /*flags*/) {
  return api(__func__, [&] { *executable = new Graph(*graph); });
}

int cuGraphLaunch(const Graph* executable, void* stream) {
  return api(__func__, [&] {
    for (const auto& work : *executable) submit(stream, work);
  });
}

int cuGraphDestroy(const Graph* graph) {
  return api(__func__, [&] { delete graph; }, false);
}
int cuGraphExecDestroy(const Graph* executable) {
  return api(__func__, [&] { delete executable; }, false);
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
