#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/codegen/code_cache.h"
#include "backends/codegen/machine.h"
#include "backends/codegen/routine.h"

namespace llvm {
class LLVMContext;
}  // namespace llvm

namespace relight {

/// The code of each routine: an object file, or for a GPU its PTX. What `cache` lacks is compiled on `threads` threads.
std::vector<std::string> generate_code(std::span<const Routine* const> routines, const Machine& machine,
                                       const CodeCache& cache, int threads);

/// What a backend has spent on code so far.
struct CodeStatistics {
  int64_t routines = 0;
  std::chrono::duration<double> time{};
};

/// Collects routines into one module, for people to read. For one thread at a time.
class Listing {
 public:
  Listing();
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing();

  /// It must be new.
  void add(const Routine& routine) { routine.emit(*module_); }
  /// Optimized LLVM IR, or assembly.
  std::string text(const Machine& machine, bool as_assembly) const;

 private:
  std::unique_ptr<llvm::LLVMContext> context_;
  std::unique_ptr<llvm::Module> module_;
};

}  // namespace relight
