#include "backends/codegen/jit.h"

#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "backends/codegen/code_generator.h"

namespace relight {
namespace {

void require(llvm::Error error) {
  if (error) internal_error("LLVM: {}", llvm::toString(std::move(error)));
}

template <class T>
T require(llvm::Expected<T> result) {
  if (!result) require(result.takeError());
  return std::move(*result);
}

}  // namespace

struct Jit::State {
  void start_linker() {
    linker = require(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
    linker->getMainJITDylib().addGenerator(require(llvm::orc::DynamicLibrarySearchGenerator::Load("libm.so.6", '\0')));
  }

  void link(const std::vector<const Routine*>& routines) {
    if (!machine.runs_here) {  // Plans fail, and so the interpreter does their work.
      const KernelFunction always_faults = [](auto...) -> int32_t { return 1; };
      for (const Routine* routine : routines) addresses[routine->key()] = reinterpret_cast<void*>(always_faults);
      return;
    }
    const std::vector<std::string> objects = compile_routines(routines, machine, cache, threads);
    if (!linker) start_linker();
    for (const std::string& object : objects)
      require(linker->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
    for (const Routine* routine : routines)
      addresses[routine->key()] = require(linker->lookup(routine->name())).toPtr<void*>();
  }

  Machine machine;
  CodeCache cache;
  int threads;
  std::mutex mutex;
  std::unique_ptr<llvm::orc::LLJIT> linker;
  std::unordered_map<std::string, void*> addresses;
  CodeStatistics statistics;
  std::optional<Listing> listing;
};

Jit::Jit(Machine machine, CodeCache cache, int threads, bool keeps_listing)
    : state_(new State{std::move(machine), std::move(cache), threads}) {
  initialize_llvm();
  if (keeps_listing) state_->listing.emplace();
}

Jit::~Jit() = default;

std::vector<void*> Jit::addresses(std::span<const Routine* const> routines) {
  const std::scoped_lock lock(state_->mutex);
  std::vector<const Routine*> fresh;
  std::unordered_set<std::string_view> fresh_keys;
  const std::function<void(const Routine*)> collect = [&](const Routine* routine) {
    if (state_->addresses.contains(routine->key()) || !fresh_keys.insert(routine->key()).second) return;
    fresh.push_back(routine);
    std::ranges::for_each(routine->callees(), collect);
  };
  std::ranges::for_each(routines, collect);

  if (!fresh.empty()) {
    const auto start = std::chrono::steady_clock::now();
    for (const Routine* routine : state_->listing ? fresh : std::vector<const Routine*>())
      state_->listing->add(*routine);
    state_->link(fresh);
    state_->statistics.routines += std::ssize(fresh);
    state_->statistics.time += std::chrono::steady_clock::now() - start;
  }
  std::vector<void*> result;
  for (const Routine* routine : routines) result.push_back(state_->addresses.at(routine->key()));
  return result;
}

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
