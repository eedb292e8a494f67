#include "backends/codegen/compile_routines.h"

#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <atomic>

#include "backends/codegen/code_generator.h"
#include "runtime/plan/thread_pool.h"

namespace relight {
namespace {

std::string code_of(const Routine& routine, const Machine& machine, const CodeCache& cache,
                    std::atomic<bool>& has_added) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("relight", context);
  routine.emit(module);
  const std::string content = CodeGenerator::fingerprint(module, machine);
  if (std::optional<std::string> cached = cache.find(content)) return std::move(*cached);
  CodeGenerator generator(machine);
  std::string code =
      llvm::Triple(machine.triple).isNVPTX() ? generator.assembly(module) : generator.object_file(module);
  cache.add(content, code);
  has_added = true;
  return code;
}

}  // namespace

std::vector<std::string> generate_code(std::span<const Routine* const> routines, const Machine& machine,
                                       const CodeCache& cache, int threads) {
  std::vector<std::string> codes(routines.size());
  std::vector<std::exception_ptr> errors(routines.size());
  std::atomic<bool> has_added = false;
  Workers(threads).run(std::ssize(routines), 1, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        codes[i] = code_of(*routines[i], machine, cache, has_added);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  if (has_added) cache.prune();
  return codes;
}

Listing::Listing()
    : context_(std::make_unique<llvm::LLVMContext>()), module_(std::make_unique<llvm::Module>("relight", *context_)) {}

Listing::~Listing() = default;

std::string Listing::text(const Machine& machine, bool as_assembly) const {
  const std::unique_ptr<llvm::Module> module = llvm::CloneModule(*module_);
  CodeGenerator generator(machine);
  return as_assembly ? generator.assembly(*module) : generator.optimized_ir(*module);
}

}  // namespace relight
