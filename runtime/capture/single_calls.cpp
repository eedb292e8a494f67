#include "runtime/capture/single_calls.h"

#include "runtime/dispatch/modes.h"
#include "runtime/keys/functionalize.h"

namespace relight {
namespace {

constexpr int64_t most_bytes = int64_t{32} << 20;

template <class Visit>
void for_each_input(const Snapshot& snapshot, Visit visit) {
  for (const IValue& reference : snapshot.references()) {
    if (reference.is_tensor()) visit(reference.to_tensor());
  }
}

}  // namespace

SingleCalls::Entry SingleCalls::make_entry(const Operator& op, Args args, const Snapshot& snapshot) const {
  const auto start = std::chrono::steady_clock::now();
  Graph graph;
  Tensor result;
  try {
    Capture capture(graph.block());
    const Functionalizer functionalizer(capture);
    std::unordered_map<const void*, Tensor> stand_ins;
    for_each_input(snapshot, [&](const Tensor& tensor) {
      stand_ins[tensor.identity()] = capture.bind(graph.block().add_input(IValue(tensor).type()));
    });
    std::vector<IValue> arguments;
    for (const IValue& argument : args)
      arguments.push_back(map_tensors(argument, [&](const Tensor& tensor) { return stand_ins.at(tensor.identity()); }));
    result = op.call(arguments).to_tensor();
    graph.block().add_output(capture.value_of(result));
  } catch (const NeedsData&) {
    return {};
  }
  const auto [plans, reason] = compiler_.compile(graph, {}, std::chrono::steady_clock::now() - start);
  return {plans ? plans->instance({}) : nullptr, result};
}

SingleCalls::Entry SingleCalls::entry_for(const Operator& op, Args args, const Snapshot& snapshot) {
  std::unique_lock lock(mutex_);
  if (const auto known = entries_.find(snapshot.key()); known != entries_.end()) return known->second;
  lock.unlock();
  Entry entry = make_entry(op, args, snapshot);
  lock.lock();
  if (bytes_ > most_bytes) {
    entries_.clear();
    bytes_ = 0;
  }
  bytes_ += static_cast<int64_t>(sizeof(Snapshot::Key)) + (entry.plan ? entry.plan->bytes() : 0);
  return entries_[snapshot.key()] = std::move(entry);
}

std::optional<Tensor> SingleCalls::run(const Operator& op, Args args) {
  Snapshot snapshot;
  snapshot.add_word(reinterpret_cast<intptr_t>(&op));
  snapshot.add_word(Dispatcher::generation());
  for (const IValue& argument : args) {
    if (!snapshot.add(argument)) return std::nullopt;
  }
  // The keys and modes above the backend's have done their part.
  const LocalKeys no_keys({});
  const ScopedModes no_modes({});
  const Entry entry = entry_for(op, args, snapshot);
  boost::container::small_vector<const Tensor*, 8> inputs;
  for_each_input(snapshot, [&](const Tensor& tensor) { inputs.push_back(&tensor); });
  Plan::Results results;
  if (!entry.plan || !entry.plan->run({inputs.data(), inputs.size()}, results)) return std::nullopt;
  return Tensor(results[0], entry.shape.dtype(), entry.shape.geometry());
}

}  // namespace relight
