#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "tests/backends/cuda/simulator/streams.h"

// What all API functions share, and the functions by which tests watch and steer the simulator.
namespace simulator {
namespace {

constexpr int not_initialized = 3;
constexpr int failed = 999;

struct State {
  std::mutex mutex;
  pid_t process = getpid();
  std::map<std::string, int64_t> counters;
  std::map<std::string, int> planned_refusals;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

}  // namespace

int64_t& counter(const std::string& name) { return state().counters[name]; }

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoll(text) : otherwise;
}

int api(const char* name, const std::function<void()>& body, bool needs_context) {
  if (getpid() != state().process) return not_initialized;  // The driver does not survive a fork.
  const std::scoped_lock lock(state().mutex);
  ++counter(name);
  if (const auto planned = state().planned_refusals.extract(name)) return planned.mapped();
  try {
    require(!needs_context || !Context::stack().empty(), "no context is current");
    body();
    return 0;
  } catch (const Refusal& refusal) {
    return refusal.status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "simulator: %s: %s\n", name, error.what());
    ++counter("failures");
    return failed;
  }
}

// NOLINTBEGIN(misc-use-internal-linkage): tests find these by name.
extern "C" {

/// How often the API function `name` has been called, or one of these:
///
///     launches     Kernels, the libraries' too, that were put on a stream and not into a graph.
///     kernels      Kernels that have run, also those of graphs.
///     pending      Operations that wait on a stream.
///     waits        Calls in which the host has waited for the device.
///     uploaded     Bytes that were copied to the device. "downloaded" and "copied" count the other directions.
///     bytes        Bytes that are allocated. "peak bytes" is their maximum since `simulator_reset_peak`.
///     spoiled      Captures that a forbidden call has invalidated.
///     bytes read   What our own kernels ask of memory, with "bytes written", "requests", "sectors", "uncoalesced" and
///                  "bank conflicts". `Traffic` in ptx.h defines them.
///     failures     Calls and operations that broke a rule.
int64_t simulator_count(const char* name) {
  const std::scoped_lock lock(state().mutex);
  return counter(name);
}

void simulator_reset_peak() {
  const std::scoped_lock lock(state().mutex);
  counter("peak bytes") = counter("bytes");
}

/// Makes the next call of the API function `name` do nothing, and return `status`.
void simulator_refuse(const char* name, int status) {
  const std::scoped_lock lock(state().mutex);
  state().planned_refusals[name] = status;
}

/// Does all work that is pending.
int simulator_finish() { return api(__func__, finish_all, false); }
}
// NOLINTEND(misc-use-internal-linkage)

}  // namespace simulator
