#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "backends/codegen/routine.h"

namespace relight {

/// The LLVM module of an exported library while it is being written, with its data and its kernels.
class LibraryModule {
 public:
  LibraryModule() { context_.setDiscardValueNames(true); }

  llvm::Module& module() { return module_; }
  /// It stands in the function that was started last.
  llvm::IRBuilder<>& ir() { return ir_; }
  int64_t weight_bytes() const { return weight_bytes_; }

  llvm::Function* start_function(const std::string& symbol, llvm::Type* result,
                                 const std::vector<llvm::Type*>& parameters);
  llvm::BasicBlock* new_block();
  /// A new block that returns `value`.
  llvm::BasicBlock* returning(llvm::Value* value);
  void leave_unless(llvm::Value* condition, llvm::BasicBlock* exit);
  llvm::Value* call(const std::string& symbol, llvm::Type* result, const std::vector<llvm::Value*>& arguments);

  /// Read-only data. Equal contents are stored once.
  llvm::Value* data(const void* contents, int64_t bytes);
  /// The same for a tensor. Throws an `ErrorKind::Unsupported` error if the library can hold no more.
  llvm::Value* weights(const Tensor& tensor);
  /// Adds the code of `routine` and of its callees, unless it is there.
  void include(const Routine& routine);

 private:
  llvm::LLVMContext context_;
  llvm::Module module_{"relight", context_};
  llvm::IRBuilder<> ir_{context_};
  llvm::Function* function_ = nullptr;
  std::unordered_map<const llvm::Constant*, llvm::GlobalVariable*> globals_;
  int64_t weight_bytes_ = 0;
};

}  // namespace relight
