#include "backends/codegen/code_generator.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Intrinsics.h>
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
#include <llvm/Transforms/Utils/Mem2Reg.h>

#include <mutex>

#include "backends/codegen/full_masks.h"
#include "backends/codegen/quick_code.h"
#include "ir/support/error.h"

namespace relight {
namespace {

/// Changes whenever `optimize` or `LeanBackEnd` does, so that the code cache is filled again.
constexpr int optimizations_version = 3;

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

/// The time that these take is won back by the back end, which gets half the instructions.
llvm::FunctionPassManager quick_optimizations() {
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::PromotePass());
  passes.addPass(llvm::EarlyCSEPass());
  return passes;
}

/// The back end would fuse these too. But the optimizer may round a product of constants, and quick code would not.
void fuse_multiply_adds(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.getIntrinsicID() != llvm::Intrinsic::fmuladd) continue;
    function.replaceAllUsesWith(
        llvm::Intrinsic::getOrInsertDeclaration(&module, llvm::Intrinsic::fma, {function.getReturnType()}));
  }
}

void run_passes(llvm::FunctionPassManager passes, llvm::Module& module, llvm::TargetMachine& machine) {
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
  llvm::createModuleToFunctionPassAdaptor(std::move(passes)).run(module, modules);
}

/// Leaves out strength reduction and the second scheduler, which take a quarter of the back end's time. An x86
/// processor scales an index as it forms an address, and reorders instructions itself.
class LeanBackEnd final : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef name, llvm::StringRef /*unit*/) const override {
    return name != "Loop Strength Reduction" && name != "Canonicalize Freeze Instructions in Loops" &&
           name != "post-RA-sched";
  }
};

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

}  // namespace

/// The back end's passes. They take long to set up, and so serve one module after another.
class CodeGenerator::Pipeline {
 public:
  Pipeline(llvm::TargetMachine& machine, llvm::CodeGenFileType type) : is_x86_(machine.getTargetTriple().isX86()) {
    if (machine.addPassesToEmitFile(passes_, stream_, nullptr, type))
      internal_error("LLVM cannot write this kind of file");
  }

  std::string run(llvm::Module& module) {
    static LeanBackEnd gate;
    if (is_x86_) module.getContext().setOptPassGate(gate);
    bytes_.clear();
    passes_.run(module);
    return std::string(bytes_);
  }

 private:
  bool is_x86_;
  llvm::SmallString<0> bytes_;
  llvm::raw_svector_ostream stream_{bytes_};
  llvm::legacy::PassManager passes_;
};

CodeGenerator::CodeGenerator(const Machine& machine, Effort effort)
    : fuses_multiply_adds_(machine.has_x86_fma() || machine.is_arm()) {
  initialize_llvm();
  const llvm::Triple triple(machine.triple);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target) fail(ErrorKind::Unsupported, "cannot generate code for {}: {}", machine.triple, problem);
  const auto level = effort == Effort::Quick ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Default;
  target_.reset(
      target->createTargetMachine(triple, machine.cpu, machine.features, {}, llvm::Reloc::PIC_, std::nullopt, level));
}

CodeGenerator::~CodeGenerator() = default;

std::string CodeGenerator::fingerprint(std::string_view bitcode, const Machine& machine) {
  return fmt::format("{} {} {} {} {}\n{}", LLVM_VERSION_STRING, optimizations_version, machine.triple, machine.cpu,
                     machine.features, bitcode);
}

void CodeGenerator::optimize(llvm::Module& module) {
  module.setTargetTriple(target_->getTargetTriple());
  module.setDataLayout(target_->createDataLayout());
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(module, &stream))
    internal_error("invalid LLVM IR: {}", problems);
  if (fuses_multiply_adds_) fuse_multiply_adds(module);
  const bool is_quick = target_->getOptLevel() == llvm::CodeGenOptLevel::None;
  choose_paths(module, !is_quick);
  run_passes(is_quick ? quick_optimizations() : optimizations(), module, *target_);
  if (is_quick) separate_scalars(module);
  if (target_->getTargetTriple().isAArch64()) bypass_full_masks(module);
}

std::string CodeGenerator::optimized_ir(llvm::Module& module) {
  optimize(module);
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

std::string CodeGenerator::assembly(llvm::Module& module) {
  optimize(module);
  return Pipeline(*target_, llvm::CodeGenFileType::AssemblyFile).run(module);
}

std::string CodeGenerator::object_file(llvm::Module& module) {
  optimize(module);
  if (!object_pipeline_) object_pipeline_ = std::make_unique<Pipeline>(*target_, llvm::CodeGenFileType::ObjectFile);
  return object_pipeline_->run(module);
}

}  // namespace relight
