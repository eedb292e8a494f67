#pragma once

#include "backends/cpu/library_module.h"
#include "backends/cpu/standalone_steps.h"

namespace relight {

/// Emits `StandaloneSteps` into the open function of a library.
class StepCode {
 public:
  /// Where the memories of the steps start.
  struct Memories {
    llvm::Value* arena;
    std::vector<llvm::Value*> inputs;
    std::vector<llvm::Value*> results;
  };

  /// The builder must stand in the function's first block. The code goes to `fault` if a kernel fails.
  StepCode(LibraryModule& library, llvm::BasicBlock* fault);

  /// Takes the value of each position on the tape of the steps that follow.
  void set_sizes(std::vector<llvm::Value*> values) { sizes_ = std::move(values); }
  void run(const StandaloneSteps& steps, const Memories& memories);

  llvm::Value* value_of(Size size) const;
  llvm::Value* pointer_to(const PlanLayout::Place& place, const Memories& memories) const;

 private:
  /// Returns what the kernel's function does.
  llvm::Value* run_tasks(const StandaloneSteps::Kernel& kernel, const Memories& memories, llvm::Value* scratch,
                         Size begin, Size end);
  void run_step(const StandaloneSteps::Kernel& kernel, const Memories& memories, llvm::Value* scratch);
  void run_step(const StandaloneSteps::Recurrence& recurrence, const Memories& memories, llvm::Value* scratch);
  llvm::Value* pointer_to(const VariableWords& parameters) const;
  /// Lets `array` grow as needed.
  void store_at(llvm::AllocaInst& array, size_t position, llvm::Value* value) const;

  LibraryModule& library_;
  llvm::IRBuilder<>& ir_;
  llvm::BasicBlock* fault_;  ///< It first undoes the updates that the steps have made so far.
  /// Each kernel gets its pointers through the first array, and its parameters through the second if some vary.
  llvm::AllocaInst& operands_;
  llvm::AllocaInst& parameters_;
  std::vector<llvm::Value*> sizes_;
};

}  // namespace relight
