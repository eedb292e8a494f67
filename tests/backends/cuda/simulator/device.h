#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

/// What the simulated driver and libraries share.
namespace simulator {

/// An address on the device. The host cannot follow one, so code that tries to crashes.
using Address = uint64_t;

/// Throws unless `condition` holds. A real GPU would fail too, or worse, would not.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) throw std::runtime_error(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// An API function that throws this returns `status`. It is an answer that callers must expect, so it is not printed.
struct Refusal {
  int status;
};

/// Gives `bytes` of the host's an address on the device.
Address map_memory(std::byte* data, size_t bytes);
/// Lets an address that `map_memory` gave stand for other bytes.
void remap_memory(Address address, std::span<std::byte> memory);
void unmap_memory(Address address);
/// Throws unless the bytes lie in one live allocation, and start at a multiple of `alignment`.
std::byte* resolve(Address address, size_t bytes, size_t alignment = 1);

/// The start of each mapping that `resolve` has reached since the last call.
std::vector<Address> take_touched();

/// Runs the body of an API function under the simulator's lock. If it throws, that is printed and counted under
/// "failures", and the status is not zero. Each call counts under `name`.
int api(const char* name, const std::function<void()>& body, bool needs_context = true);
/// A number that tests read with `simulator_count`. It needs the lock, which API functions and submitted work have.
int64_t& counter(const std::string& name);
/// The number in an environment variable, by which a test changes the machine.
int64_t setting(const char* name, int64_t otherwise);

/// Launches one kernel on `stream`, or records it if that is being captured. `work` is done as late as the order of the
/// streams allows, so it must own all that it refers to.
void submit(void* stream, const std::function<void()>& work);

enum class Real : uint8_t { Half, BFloat16, Float, Double };

size_t width_of(Real type);
double decode(Real type, uint64_t bits);
uint64_t encode(Real type, double value);

}  // namespace simulator
