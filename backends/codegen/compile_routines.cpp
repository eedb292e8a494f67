#include "backends/codegen/compile_routines.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "backends/codegen/code_generator.h"
#include "runtime/plan/thread_pool.h"

namespace relight {
namespace {

std::string code_of(const Routine& routine, const Machine& machine, const CodeCache& cache,
                    std::optional<CodeGenerator>& generator) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("relight", context);
  routine.emit(module);
  const std::string content = CodeGenerator::fingerprint(module, machine);
  if (std::optional<std::string> cached = cache.find(content)) return std::move(*cached);
  if (!generator) generator.emplace(machine);
  std::string code =
      llvm::Triple(machine.triple).isNVPTX() ? generator->assembly(module) : generator->object_file(module);
  cache.add(content, code);
  return code;
}

}  // namespace

std::vector<std::string> compile_routines(std::span<const Routine* const> routines, const Machine& machine,
                                          const CodeCache& cache, int threads) {
  std::vector<std::string> codes(routines.size());
  std::vector<std::exception_ptr> errors(routines.size());
  // Setting one up takes as long as compiling a small routine, so each thread keeps its own.
  std::vector<std::optional<CodeGenerator>> generators(threads);
  Workers(threads).run(std::ssize(routines), 1, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        codes[i] = code_of(*routines[i], machine, cache, generators[thread]);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  if (std::ranges::any_of(generators, &std::optional<CodeGenerator>::has_value)) cache.prune();
  return codes;
}

}  // namespace relight
