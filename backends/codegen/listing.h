#pragma once

#include <memory>
#include <string>

#include "backends/codegen/machine.h"
#include "backends/codegen/routine.h"

namespace llvm {
class LLVMContext;
}  // namespace llvm

namespace relight {

/// Collects routines into one module, for people to read. Only one thread at a time may use it.
class Listing {
 public:
  Listing();
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing();

  /// `routine` must not have been added before.
  void add(const Routine& routine) { routine.emit(*module_); }
  /// Returns optimized LLVM IR, or assembly.
  std::string text(const Machine& machine, bool as_assembly) const;

 private:
  std::unique_ptr<llvm::LLVMContext> context_;
  std::unique_ptr<llvm::Module> module_;
};

}  // namespace relight
