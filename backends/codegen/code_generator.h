#pragma once

#include <memory>
#include <string>

#include "backends/codegen/machine.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace relight {

/// LLVM's optimizer and back end for one machine, which need not be the host. Only one thread at a time may use it.
class CodeGenerator {
 public:
  /// Throws an `ErrorKind::Unsupported` error if LLVM was linked without the machine's back end.
  explicit CodeGenerator(const Machine& machine);
  CodeGenerator(const CodeGenerator&) = delete;
  CodeGenerator& operator=(const CodeGenerator&) = delete;
  ~CodeGenerator();

  /// All that the code for `module` depends on, as the key for a cache.
  static std::string fingerprint(const llvm::Module& module, const Machine& machine);

  // Each optimizes `module` first, and leaves it spent.
  std::string optimized_ir(llvm::Module& module);
  std::string assembly(llvm::Module& module);
  /// Position-independent.
  std::string object_file(llvm::Module& module);

 private:
  std::unique_ptr<llvm::TargetMachine> target_;
};

/// Registers the back ends with LLVM, once.
void initialize_llvm();

}  // namespace relight
