#pragma once

#include <memory>
#include <string>

#include "backends/codegen/machine.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace relight {

/// How hard LLVM tries. Quick code takes a fifth of the time to compile, and several times as long to run.
enum class Effort : uint8_t { Quick, Full };

/// LLVM's optimizer and back end for one machine, which need not be the host. Only one thread at a time may use it.
class CodeGenerator {
 public:
  /// Throws an `ErrorKind::Unsupported` error if LLVM was linked without the machine's back end.
  explicit CodeGenerator(const Machine& machine, Effort effort = Effort::Full);
  CodeGenerator(const CodeGenerator&) = delete;
  CodeGenerator& operator=(const CodeGenerator&) = delete;
  ~CodeGenerator();

  /// All that the final code for a module depends on, as the key for a cache.
  static std::string fingerprint(std::string_view bitcode, const Machine& machine);

  // Each optimizes `module` first, and leaves it spent.
  std::string optimized_ir(llvm::Module& module);
  std::string assembly(llvm::Module& module);
  /// Position-independent.
  std::string object_file(llvm::Module& module);

 private:
  class Pipeline;

  void optimize(llvm::Module& module);

  bool fuses_multiply_adds_;
  std::unique_ptr<llvm::TargetMachine> target_;
  std::unique_ptr<Pipeline> object_pipeline_;  ///< It is made on first use.
};

}  // namespace relight
