#include "backends/codegen/compile_routines.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>

#include "backends/codegen/code_generator.h"
#include "backends/codegen/llvm_errors.h"
#include "backends/codegen/quick_code.h"
#include "runtime/plan/thread_pool.h"

namespace relight {
namespace {

std::string bitcode_of(const llvm::Module& module) {
  llvm::SmallString<0> bytes;
  {
    llvm::BitcodeWriter writer(bytes);
    writer.writeModule(module);
    writer.writeStrtab();
  }
  return std::string(bytes);
}

/// One thread's code generators. Setting one up takes as long as compiling a small routine.
class Compiler {
 public:
  Compiler(const Machine& machine, const CodeCache& cache) : machine_(machine), cache_(cache) {}

  FirstCode first_code(const Workload& workload) {
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    llvm::Module module("relight", context);
    workload.routine->emit(module);
    std::string bitcode = bitcode_of(module);
    if (std::optional<std::string> cached = cache_.find(fingerprint(bitcode))) return {std::move(*cached)};
    if (!quick_ && !full_) cache_.prune();
    cache_.reserve(fingerprint(bitcode));
    if (workload.cycles && allows_quick_code(machine_) && has_exact_quick_code(module)) {
      if (const double urgency = urgency_of(module, *workload.cycles); urgency < 1)
        return {generator(quick_, Effort::Quick).object_file(module), Deferred{std::move(bitcode), urgency}};
    }
    return {final_code(module, bitcode)};
  }

  std::string final_code(const std::string& bitcode) {
    // Another process, or another model, may have got there first.
    if (std::optional<std::string> cached = cache_.find(fingerprint(bitcode))) return std::move(*cached);
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    return final_code(*require(llvm::parseBitcodeFile({bitcode, "relight"}, context)), bitcode);
  }

 private:
  std::string fingerprint(const std::string& bitcode) const { return CodeGenerator::fingerprint(bitcode, machine_); }

  CodeGenerator& generator(std::unique_ptr<CodeGenerator>& slot, Effort effort) const {
    if (!slot) slot = std::make_unique<CodeGenerator>(machine_, effort);
    return *slot;
  }

  std::string final_code(llvm::Module& module, const std::string& bitcode) {
    CodeGenerator& full = generator(full_, Effort::Full);
    std::string code = llvm::Triple(machine_.triple).isNVPTX() ? full.assembly(module) : full.object_file(module);
    cache_.fill(fingerprint(bitcode), code);
    return code;
  }

  const Machine& machine_;
  const CodeCache& cache_;
  std::unique_ptr<CodeGenerator> quick_;
  std::unique_ptr<CodeGenerator> full_;
};

}  // namespace

std::vector<FirstCode> compile_routines(std::span<const Workload> workloads, const Machine& machine,
                                        const CodeCache& cache, int threads) {
  std::vector<FirstCode> codes(workloads.size());
  std::vector<std::exception_ptr> errors(workloads.size());
  std::vector<Compiler> compilers;
  for (int thread = 0; thread < threads; ++thread) compilers.emplace_back(machine, cache);
  Workers(threads).run(std::ssize(workloads), 1, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        codes[i] = compilers[thread].first_code(workloads[i]);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return codes;
}

std::vector<std::string> compile_routines(std::span<const Routine* const> routines, const Machine& machine,
                                          const CodeCache& cache, int threads) {
  std::vector<Workload> workloads;
  for (const Routine* routine : routines) workloads.push_back({routine});
  std::vector<std::string> codes;
  for (FirstCode& first : compile_routines(workloads, machine, cache, threads)) codes.push_back(std::move(first.code));
  return codes;
}

std::string compile_deferred(const Deferred& deferred, const Machine& machine, const CodeCache& cache) {
  return Compiler(machine, cache).final_code(deferred.bitcode);
}

}  // namespace relight
