#include "backends/codegen/jit/jit.h"

#include <mutex>
#include <unordered_map>

#include "backends/codegen/jit/backlog.h"
#include "backends/codegen/jit/linker.h"

namespace relight {
namespace {

/// A routine that calls others leaves most of its work to them, and keeps about this part.
constexpr int64_t callers_part = 8;

using Addresses = std::unordered_map<std::string, void*>;

/// The routines that have no code yet, each once and after those that it calls.
class FreshRoutines {
 public:
  explicit FreshRoutines(const Addresses& known) : known_(known) {}

  void add(const Routine& routine, std::optional<int64_t> cycles) {
    if (known_.contains(routine.key())) return;
    const std::vector<const Routine*> callees = routine.callees();
    for (const Routine* callee : callees) add(*callee, cycles);
    const auto [position, is_new] = positions_.emplace(routine.key(), workloads_.size());
    if (is_new) workloads_.push_back({&routine, 0});
    std::optional<int64_t>& total = workloads_[position->second].cycles;
    total = total && cycles ? std::optional(*total + (*cycles / (callees.empty() ? 1 : callers_part))) : std::nullopt;
  }

  std::span<const Workload> workloads() const { return workloads_; }

 private:
  const Addresses& known_;
  std::vector<Workload> workloads_;
  std::unordered_map<std::string_view, size_t> positions_;
};

}  // namespace

struct Jit::State {
  void link(std::span<const Workload> workloads) {
    if (!machine.runs_here) {  // Plans fail, and so the interpreter does their work.
      const KernelFunction always_faults = [](auto...) -> int32_t { return 1; };
      for (const Workload& workload : workloads)
        addresses[workload.routine->key()] = reinterpret_cast<void*>(always_faults);
      return;
    }
    std::vector<FirstCode> codes = compile_routines(workloads, machine, cache, threads);
    for (size_t i = 0; i < codes.size(); ++i) link(*workloads[i].routine, std::move(codes[i]));
  }

  void link(const Routine& routine, FirstCode first) {
    std::unique_lock lock(linker_mutex);
    const std::string name = routine.name();
    void* const address = first.deferred ? linker.add_replaceable(name, first.code) : linker.add(name, first.code);
    lock.unlock();
    addresses[routine.key()] = address;
    if (!first.deferred) return;
    backlog.add(first.deferred->urgency,
                [this, name, compile = std::move(first.deferred->compile)] { replace(name, compile()); });
  }

  void replace(const std::string& name, const std::string& code) {
    const std::scoped_lock lock(linker_mutex);
    linker.replace(name, code);
  }

  Machine machine;
  CodeCache cache;
  int threads;
  std::mutex mutex;
  Addresses addresses;
  CodeStatistics statistics;
  std::optional<Listing> listing;
  std::mutex linker_mutex;  ///< It is the only one that the backlog's jobs take.
  Linker linker;
  Backlog backlog;  ///< It is destroyed first, since its jobs use the rest.
};

Jit::Jit(Machine machine, CodeCache cache, int threads, bool keeps_listing)
    : state_(new State{std::move(machine), std::move(cache), threads}) {
  if (keeps_listing) state_->listing.emplace();
}

Jit::~Jit() = default;

std::vector<void*> Jit::addresses(std::span<const Workload> workloads) {
  const std::scoped_lock lock(state_->mutex);
  const bool is_awaited = Backlog::is_awaited();  // Quick code would then only add to the wait.
  FreshRoutines fresh(state_->addresses);
  for (const auto& [routine, cycles] : workloads) fresh.add(*routine, is_awaited ? std::nullopt : cycles);

  if (!fresh.workloads().empty()) {
    const auto start = std::chrono::steady_clock::now();
    if (state_->listing) {
      for (const Workload& workload : fresh.workloads()) state_->listing->add(*workload.routine);
    }
    state_->link(fresh.workloads());
    state_->statistics.routines += std::ssize(fresh.workloads());
    state_->statistics.time += std::chrono::steady_clock::now() - start;
  }
  std::vector<void*> result;
  for (const Workload& workload : workloads) result.push_back(state_->addresses.at(workload.routine->key()));
  return result;
}

void* Jit::address(const Routine& routine) { return addresses(std::array{Workload{&routine}}).front(); }

CodeStatistics Jit::statistics() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->statistics;
}

std::string Jit::listing(bool as_assembly) const {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->listing) internal_error("no listing was kept");
  return state_->listing->text(state_->machine, as_assembly);
}

}  // namespace relight
