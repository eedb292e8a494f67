#include "backends/cuda/driver/replay.h"

#include <algorithm>

namespace relight::cuda {
namespace {

constexpr size_t most_recordings = 16;

OwnedHandle record(const Gpu& gpu, const std::function<void(Handle)>& enqueue) {
  const Driver& driver = gpu.driver();
  Handle stream = gpu.recording_stream();
  Handle graph = nullptr;
  driver.begin_capture(stream, Driver::capture_relaxed);
  try {
    enqueue(stream);
  } catch (...) {
    if (driver.end_capture.status(stream, &graph) == 0) driver.destroy_graph.status(graph);
    throw;
  }
  driver.end_capture(stream, &graph);
  const OwnedHandle owner(graph, [&](Handle spent) { driver.destroy_graph.status(spent); });
  return Driver::own(driver.instantiate_graph, driver.destroy_executable_graph, graph, 0);
}

}  // namespace

void Replay::run(Gpu& gpu, const Addresses& addresses, const std::function<void(Handle)>& enqueue) {
  const auto known = std::ranges::find(recordings_, addresses, &Recording::addresses);
  if (known == recordings_.end()) {
    if (recordings_.size() == most_recordings) recordings_.pop_back();
    recordings_.push_front({addresses});
    enqueue(Driver::default_stream);
    return;
  }
  recordings_.splice(recordings_.begin(), recordings_, known);
  if (!known->graph) known->graph = record(gpu, enqueue);
  gpu.driver().launch_graph(known->graph.get(), Driver::default_stream);
}

}  // namespace relight::cuda
