#include "backends/codegen/compile_routines.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>

#include <mutex>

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

/// Lends each thread a code generator, since setting one up takes as long as compiling a small routine.
class Generators {
 public:
  Generators(const Machine& machine, Effort effort) : machine_(machine), effort_(effort) {}

  std::string compile(llvm::Module& module) {
    std::unique_ptr<CodeGenerator> generator = borrow();
    std::string code =
        llvm::Triple(machine_.triple).isNVPTX() ? generator->assembly(module) : generator->object_file(module);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(generator));
    return code;
  }

 private:
  std::unique_ptr<CodeGenerator> borrow() {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      std::unique_ptr<CodeGenerator> generator = std::move(idle_.back());
      idle_.pop_back();
      return generator;
    }
    return std::make_unique<CodeGenerator>(machine_, effort_);
  }

  const Machine& machine_;
  Effort effort_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<CodeGenerator>> idle_;
};

/// Compiles one batch of routines, and lives until all have their final code. Several threads may use it.
class Compiler : public std::enable_shared_from_this<Compiler> {
 public:
  Compiler(Machine machine, CodeCache cache) : machine_(std::move(machine)), cache_(std::move(cache)) {}

  FirstCode first_code(const Workload& workload) {
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    llvm::Module module("relight", context);
    workload.routine->emit(module);
    std::string bitcode = bitcode_of(module);
    const std::string content = CodeGenerator::fingerprint(bitcode, machine_);
    if (std::optional<std::string> cached = cache_.find(content)) return {std::move(*cached)};
    std::call_once(is_pruned_, [&] { cache_.prune(); });
    cache_.reserve(content);
    if (workload.cycles && allows_quick_code(machine_) && has_exact_quick_code(module)) {
      if (const double urgency = urgency_of(module, *workload.cycles); urgency < 1) {
        auto later = [self = shared_from_this(), bitcode = std::move(bitcode)] { return self->deferred_code(bitcode); };
        return {quick_.compile(module), Deferred{std::move(later), urgency}};
      }
    }
    return {final_code(module, content)};
  }

 private:
  std::string deferred_code(const std::string& bitcode) {
    const std::string content = CodeGenerator::fingerprint(bitcode, machine_);
    // Another process, or another model, may have got there first.
    if (std::optional<std::string> cached = cache_.find(content)) return std::move(*cached);
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    return final_code(*require(llvm::parseBitcodeFile({bitcode, "relight"}, context)), content);
  }

  std::string final_code(llvm::Module& module, const std::string& content) {
    std::string code = full_.compile(module);
    cache_.fill(content, code);
    return code;
  }

  Machine machine_;
  CodeCache cache_;
  std::once_flag is_pruned_;
  Generators quick_{machine_, Effort::Quick};
  Generators full_{machine_, Effort::Full};
};

}  // namespace

std::vector<FirstCode> compile_routines(std::span<const Workload> workloads, const Machine& machine,
                                        const CodeCache& cache, int threads) {
  std::vector<FirstCode> codes(workloads.size());
  std::vector<std::exception_ptr> errors(workloads.size());
  const auto compiler = std::make_shared<Compiler>(machine, cache);
  Workers(threads).run(std::ssize(workloads), 1, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        codes[i] = compiler->first_code(workloads[i]);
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

}  // namespace relight
