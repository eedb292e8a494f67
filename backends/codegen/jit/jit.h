#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/codegen/compile_routines.h"
#include "backends/codegen/listing.h"

namespace relight {

/// Turns routines into machine code in this process. Several threads may use it.
///
/// A routine with little work starts as *quick code*, which takes a fifth of the time to compile. The `Backlog` then
/// puts the final code behind the same address.
class Jit {
 public:
  /// With `keeps_listing`, it also collects all routines for `listing`. On a machine that does not run here, they all
  /// report a fault.
  Jit(Machine machine, CodeCache cache, int threads, bool keeps_listing);
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;
  ~Jit();

  /// The address of each routine, valid while this object lives. New ones are compiled on all threads, equal ones once.
  std::vector<void*> addresses(std::span<const Workload> workloads);
  /// The same for one routine. If it is new, it gets its final code at once.
  void* address(const Routine& routine);

  CodeStatistics statistics() const;

  /// All routines so far as one module: optimized LLVM IR, or assembly.
  std::string listing(bool as_assembly) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace relight
