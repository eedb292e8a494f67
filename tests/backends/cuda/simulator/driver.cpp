#include <array>
#include <cstring>
#include <list>

#include "tests/backends/cuda/simulator/ptx.h"
#include "tests/backends/cuda/simulator/streams.h"

// The driver's devices, contexts, modules and launches. The environment can change the machine: SIMULATED_GPUS,
// SIMULATED_CAPABILITY, SIMULATED_CUDA_VERSION, SIMULATED_CUDNN_CUDA_VERSION and SIMULATED_POOLS.
namespace simulator {
namespace {

constexpr int no_device = 100;

std::list<std::map<std::string, Kernel>>& modules() {
  static auto* const all = new std::list<std::map<std::string, Kernel>>;
  return *all;
}

template <class T>
int give(T* result, T value) {
  *result = value;
  return 0;
}

using Dimensions = std::array<uint64_t, 3>;

void check_launch(const Dimensions& grid, const Dimensions& block) {
  constexpr Dimensions largest_grid{0x7FFFFFFF, 65535, 65535};
  constexpr Dimensions largest_block{1024, 1024, 64};
  for (size_t dim = 0; dim < grid.size(); ++dim) {
    require(grid[dim] > 0 && grid[dim] <= largest_grid[dim], "dimension {} of a grid cannot be {}", dim, grid[dim]);
    require(block[dim] > 0 && block[dim] <= largest_block[dim], "dimension {} of a block cannot be {}", dim,
            block[dim]);
  }
  require(block[0] * block[1] * block[2] <= largest_block[0], "the block has too many threads");
}

void count(const Traffic& traffic) {
  counter("bytes read") += traffic.bytes_read;
  counter("bytes written") += traffic.bytes_written;
  counter("requests") += traffic.requests;
  counter("sectors") += traffic.sectors;
  counter("uncoalesced") += traffic.uncoalesced;
  counter("bank conflicts") += traffic.bank_conflicts;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

int cuInit(unsigned /*flags*/) {
  const auto start = [] {
    if (setting("SIMULATED_GPUS", 2) == 0) throw Refusal{no_device};
  };
  return api(__func__, start, false);
}
int cuDriverGetVersion(int* version) {
  return give(version, static_cast<int>(setting("SIMULATED_CUDA_VERSION", 13000)));
}
size_t cudnnGetCudartVersion() { return setting("SIMULATED_CUDNN_CUDA_VERSION", 12010); }
int cuGetErrorString(int status, const char** text) {
  return give(text, status == no_device ? "no device" : "refused");
}
int cuDeviceGetCount(int* count) { return give(count, static_cast<int>(setting("SIMULATED_GPUS", 2))); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) { return give(bytes, size_t{1} << 34); }

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int64_t capability = setting("SIMULATED_CAPABILITY", 90);
  const std::map<int, int64_t> attributes{
      {75, capability / 10}, {76, capability % 10}, {115, setting("SIMULATED_POOLS", 1)}};
  return api(__func__, [&] { *value = static_cast<int>(attributes.at(attribute)); }, false);
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
  return api(__func__, [&] { *context = &Context::of(device); }, false);
}
int cuCtxPushCurrent_v2(Context* context) {
  return api(__func__, [&] { Context::stack().push_back(context); }, false);
}
int cuCtxPopCurrent_v2(void** /*context*/) {
  return api(__func__, [] { Context::stack().pop_back(); });
}

int cuModuleLoadData(void** module, const char* text) {
  return api(__func__, [&] { *module = &modules().emplace_back(parse_ptx(text)); });
}

int cuModuleGetFunction(Kernel** function, std::map<std::string, Kernel>* module, const char* name) {
  return api(__func__, [&] { *function = &module->at(name); });
}

int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra) {
  return api(__func__, [&] {
    check_launch({blocks, blocks_y, blocks_z}, {threads, threads_y, threads_z});
    require(blocks_y * blocks_z * threads_y * threads_z == 1 && shared_bytes == 0 && !extra, "this is not simulated");
    std::vector<uint64_t> words(kernel->parameters.size());
    for (size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], arguments[i], sizeof(uint64_t));
    submit(stream, [=] { count(kernel->run(words, blocks, threads)); });
  });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
