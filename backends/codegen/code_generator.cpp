#include "backends/codegen/code_generator.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include <mutex>

#include "ir/support/error.h"

namespace relight {
namespace {

/// Changes whenever `optimizations` or `QuickBackEnd` does, so that the code cache is filled again.
constexpr int optimizations_version = 2;

/// The kernels are already vectorized and unrolled, so this little gives the same code as -O3 in a third of the time.
/// Parsing it from text would link every pass that LLVM has.
llvm::FunctionPassManager optimizations() {
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass(llvm::LICMOptions()), /*UseMemorySSA=*/true));
  return passes;
}

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(module, &stream))
    internal_error("invalid LLVM IR: {}", problems);

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  // No pass of ours reads a file. The default file system is one that all threads share and that the first one makes,
  // in code that ThreadSanitizer cannot see into.
  llvm::PassBuilder builder(&machine, {}, std::nullopt, nullptr,
                            llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::createModuleToFunctionPassAdaptor(optimizations()).run(module, modules);
}

/// Leaves out strength reduction and the second scheduler, which take a quarter of the back end's time. An x86
/// processor scales an index as it forms an address, and reorders instructions itself.
class QuickBackEnd final : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef name, llvm::StringRef /*unit*/) const override {
    return name != "Loop Strength Reduction" && name != "Canonicalize Freeze Instructions in Loops" &&
           name != "post-RA-sched";
  }
};

std::string generate(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  optimize(module, machine);
  static QuickBackEnd gate;
  if (machine.getTargetTriple().isX86()) module.getContext().setOptPassGate(gate);
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) internal_error("LLVM cannot write this kind of file");
  passes.run(module);
  return std::string(bytes);
}

std::string text_of(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

}  // namespace

void initialize_llvm() {
  static std::once_flag is_initialized;
  std::call_once(is_initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

CodeGenerator::CodeGenerator(const Machine& machine) {
  initialize_llvm();
  const llvm::Triple triple(machine.triple);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target) fail(ErrorKind::Unsupported, "cannot generate code for {}: {}", machine.triple, problem);
  target_.reset(target->createTargetMachine(triple, machine.cpu, machine.features, {}, llvm::Reloc::PIC_));
}

CodeGenerator::~CodeGenerator() = default;

std::string CodeGenerator::fingerprint(const llvm::Module& module, const Machine& machine) {
  return fmt::format("{} {} {} {} {}\n{}", LLVM_VERSION_STRING, optimizations_version, machine.triple, machine.cpu,
                     machine.features, text_of(module));
}

std::string CodeGenerator::optimized_ir(llvm::Module& module) {
  optimize(module, *target_);
  return text_of(module);
}

std::string CodeGenerator::assembly(llvm::Module& module) {
  return generate(module, *target_, llvm::CodeGenFileType::AssemblyFile);
}

std::string CodeGenerator::object_file(llvm::Module& module) {
  return generate(module, *target_, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace relight
