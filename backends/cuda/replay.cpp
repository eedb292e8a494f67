#include "backends/cuda/replay.h"

#include <algorithm>

namespace relight::cuda {
namespace {

constexpr size_t most_recordings = 8;
constexpr size_t most_captures = 8;
/// After these it stops trying, since a library may never let itself be captured.
constexpr int most_failures = 3;

OwnedHandle capture(Gpu& gpu, const Stretch& stretch, const Stretch::Part& part, const Bases& bases) {
  const Driver& driver = gpu.driver();
  const std::scoped_lock lock(gpu.launch_mutex());
  Handle stream = gpu.recording_stream();
  Handle graph = nullptr;
  driver.begin_capture(stream, Driver::capture_relaxed);
  try {
    for (const Stretch::Step& step : part.steps) stretch.enqueue(step, bases, stream);
  } catch (...) {
    if (driver.end_capture.status(stream, &graph) == 0) driver.destroy_graph.status(graph);
    throw;
  }
  driver.end_capture(stream, &graph);
  return {graph, [&driver](Handle spent) { driver.destroy_graph.status(spent); }};
}

bool have_same_chain(const Stretch& a, const Stretch& b) {
  return std::ranges::equal(a.parts, b.parts, {}, &Stretch::Part::ends_checks, &Stretch::Part::ends_checks);
}

}  // namespace

bool Replay::Recording::select(const Queue& queue, size_t index, const Bases& bases) {
  const Stretch::Part& part = stretch->parts[index];
  std::list<Capture>& captures = children[index].captures;
  const auto address_of = [&](uint32_t base) { return bases[base]; };
  const auto known = std::ranges::find_if(captures, [&](const Capture& each) {
    return std::ranges::equal(each.addresses, part.bases, {}, {}, address_of);
  });
  if (known != captures.end()) {
    const bool is_another = known != captures.begin();
    captures.splice(captures.begin(), captures, known);
    return is_another;
  }
  if (captures.size() == most_captures) captures.pop_back();
  captures.push_front({.graph = capture(queue.gpu(), *stretch, part, bases)});
  std::ranges::transform(part.bases, std::back_inserter(captures.front().addresses), address_of);
  return true;
}

void Replay::Recording::instantiate(const Queue& queue) {
  const Driver& driver = queue.gpu().driver();
  executable.reset();
  graph = Driver::own(driver.create_graph, driver.destroy_graph, 0);
  first_stretch = stretch;
  Handle last = nullptr;
  for (size_t i = 0; i < children.size(); ++i) {
    Child& child = children[i];
    driver.add_child(&child.node, graph.get(), last ? &last : nullptr, last ? 1 : 0,
                     child.captures.front().graph.get());
    last = child.node;
    if (stretch->parts[i].ends_checks)
      driver.add_event_record(&last, graph.get(), &child.node, 1, queue.checks_event());
  }
  executable = Driver::own(driver.instantiate_graph, driver.destroy_executable_graph, graph.get(), 0);
}

void Replay::Recording::update(const Queue& queue, const std::shared_ptr<const Stretch>& next, const Bases& bases) {
  const std::shared_ptr<const Stretch> previous = std::exchange(stretch, next);
  bool fits = previous == next;
  if (!fits) {
    fits = previous && have_same_chain(*previous, *next);
    children.resize(next->parts.size());
    for (Child& child : children) child.captures.clear();
  }
  for (size_t i = 0; i < children.size(); ++i) {
    if (!select(queue, i, bases) || !fits) continue;
    // The driver refuses a child with other nodes, as when a library takes another algorithm for new sizes.
    Handle child = children[i].captures.front().graph.get();
    fits = queue.gpu().driver().replace_child.status(executable.get(), children[i].node, child) == 0;
  }
  if (!fits) instantiate(queue);
}

void Replay::choose(const std::shared_ptr<const Stretch>& stretch, bool has_run) {
  auto chosen = std::ranges::find(recordings_, stretch, &Recording::stretch);
  // Sizes that come only once, as those of a growing cache do, pass through one recording.
  if (chosen == recordings_.end() && !has_run) chosen = std::ranges::find(recordings_, false, &Recording::is_repeated);
  if (chosen == recordings_.end()) {
    if (recordings_.size() < most_recordings) recordings_.emplace_back();
    chosen = std::prev(recordings_.end());
  }
  chosen->is_repeated = has_run;
  recordings_.splice(recordings_.begin(), recordings_, chosen);
}

bool Replay::launch(const Queue& queue, const std::shared_ptr<const Stretch>& stretch, const Bases& bases) {
  const bool has_run = stretch->has_run.exchange(true);
  if (!std::exchange(is_warm_, true) || failures_in_a_row_ == most_failures) return false;
  choose(stretch, has_run);
  // One that fails halfway must not stay.
  std::list<Recording> taken;
  taken.splice(taken.end(), recordings_, recordings_.begin());
  try {
    taken.front().update(queue, stretch, bases);
    queue.gpu().driver().launch_graph(taken.front().executable.get(), queue.stream());
  } catch (const Error&) {
    ++failures_in_a_row_;
    return false;
  }
  recordings_.splice(recordings_.begin(), taken);
  failures_in_a_row_ = 0;
  return true;
}

}  // namespace relight::cuda
