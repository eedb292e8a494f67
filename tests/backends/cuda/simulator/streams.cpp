#include "tests/backends/cuda/simulator/streams.h"

#include <algorithm>
#include <list>
#include <map>

// The driver's streams and events. With SIMULATED_KERNELS=0, kernels are counted but not run.
namespace simulator {
namespace {

constexpr int capture_unsupported = 900;
constexpr int capture_invalidated = 901;
constexpr uintptr_t legacy_handle = 1;
constexpr unsigned non_blocking = 1;

struct Operation {
  const Context* context;
  Clock clock;
  std::function<void()> work;
};

struct State {
  std::map<int, Context> contexts;
  std::list<Stream> streams;
  std::list<Operation> pending;  ///< They are in the order of their submission.
  Clock host;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

Stream* new_stream(Context& context, bool is_blocking) {
  const size_t number = state().streams.size();
  return context.streams.emplace_back(&state().streams.emplace_back(&context, number, is_blocking));
}

void run(const Clock& clock) {
  std::list<Operation>& pending = state().pending;
  for (auto next = pending.begin(); next != pending.end();) {
    if (!clock.includes(next->clock)) {
      ++next;
      continue;
    }
    const Operation operation = std::move(*next);
    next = pending.erase(next);
    if (!operation.work) continue;
    --counter("pending");
    take_touched();
    operation.work();
    check_lifetimes(*operation.context, operation.clock);
  }
  state().host.join(clock);
}

Clock end_of(const Context& context) {
  Clock all;
  for (const Stream* stream : context.streams) all.join(stream->clock);
  return all;
}

}  // namespace

bool Clock::includes(const Clock& other) const {
  return other.counts_.size() <= counts_.size() &&
         std::equal(other.counts_.begin(), other.counts_.end(), counts_.begin(), std::less_equal());
}

void Clock::join(const Clock& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t i = 0; i < other.counts_.size(); ++i) counts_[i] = std::max(counts_[i], other.counts_[i]);
}

void Clock::tick(size_t stream) {
  counts_.resize(std::max(counts_.size(), stream + 1));
  ++counts_[stream];
}

Context& Context::of(int device) {
  Context& context = state().contexts[device];
  if (context.streams.empty()) {
    context.legacy_stream = new_stream(context, true);
    context.host_stream = new_stream(context, false);
  }
  return context;
}

std::vector<Context*>& Context::stack() {
  thread_local auto* const pushed = new std::vector<Context*>;  // Never freed: tensors may need it to the end.
  return *pushed;
}

Stream& Stream::of(void* handle) {
  const Context& context = *Context::stack().back();
  if (reinterpret_cast<uintptr_t>(handle) <= legacy_handle) return *context.legacy_stream;
  const auto found = std::ranges::find(context.streams, handle);
  require(found != context.streams.end() && !(*found)->is_destroyed, "{} is no stream of the current context", handle);
  return **found;
}

Clock Stream::enqueue(std::function<void()> work) {
  require(!capture, "this cannot be captured");
  clock.join(state().host);
  if (is_blocking) clock.join(context->legacy_stream->clock);
  for (const Stream* other : context->streams) {
    if (this != context->legacy_stream || !other->is_blocking) continue;
    require(!other->capture, "the legacy stream is used while a blocking one is captured");
    clock.join(other->clock);
  }
  clock.tick(number);
  if (work) ++counter("pending");
  state().pending.push_back({context, clock, std::move(work)});
  return clock;
}

void Stream::add(const Node& node) {
  if (capture) {
    if (is_capture_spoiled) throw Refusal{capture_invalidated};
    capture->push_back(node);
  } else if (node.kind == Node::Kind::Child) {
    for (const Node& child : node.children) add(child);
  } else if (node.kind == Node::Kind::Record) {
    require(node.event->context == context, "the event belongs to another context");
    node.event->clock = enqueue(nullptr);
  } else {
    enqueue(node.work);
  }
}

void Stream::refuse_if_capturing() {
  if (!capture) return;
  is_capture_spoiled = true;
  ++counter("spoiled");
  throw Refusal{capture_unsupported};
}

const Clock& host_clock() { return state().host; }

void wait_for(const Clock& clock) {
  ++counter("waits");
  run(clock);
}

void finish_all() {
  for (const auto& [device, context] : state().contexts) run(end_of(context));
}

void submit(void* stream, const std::function<void()>& work) {
  Stream& target = Stream::of(stream);
  if (!target.capture) ++counter("launches");
  target.add({Node::Kind::Kernel, [work] {
                ++counter("kernels");
                if (setting("SIMULATED_KERNELS", 1) != 0) work();
              }});
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

int cuCtxSynchronize() {
  return api(__func__, [] {
    for (Stream* stream : Context::stack().back()->streams) stream->refuse_if_capturing();
    wait_for(end_of(*Context::stack().back()));
  });
}

int cuStreamCreate(Stream** stream, unsigned flags) {
  return api(__func__, [&] { *stream = new_stream(*Context::stack().back(), flags != non_blocking); });
}

int cuStreamDestroy_v2(void* stream) {
  return api(__func__, [&] { Stream::of(stream).is_destroyed = true; });
}

int cuStreamSynchronize(void* stream) {
  return api(__func__, [&] {
    Stream::of(stream).refuse_if_capturing();
    wait_for(Stream::of(stream).enqueue(nullptr));
  });
}

int cuStreamWaitEvent(void* stream, const Event* event, unsigned /*flags*/) {
  return api(__func__, [&] {
    Stream& waiting = Stream::of(stream);
    waiting.refuse_if_capturing();  // A graph cannot depend on work outside it.
    waiting.clock.join(event->clock);
  });
}

int cuEventCreate(Event** event, unsigned /*flags*/) {
  return api(__func__, [&] { *event = new Event{Context::stack().back()}; });
}

int cuEventDestroy_v2(const Event* event) {
  return api(__func__, [&] { delete event; }, false);
}

int cuEventRecord(Event* event, void* stream) {
  return api(__func__, [&] {
    require(!Stream::of(stream).capture, "events within a capture are not simulated");
    Stream::of(stream).add({.kind = Node::Kind::Record, .event = event});
  });
}

int cuEventSynchronize(const Event* event) {
  return api(__func__, [&] { wait_for(event->clock); });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
