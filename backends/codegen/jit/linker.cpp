#include "backends/codegen/jit/linker.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/JITLink/ELF.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/Orc/IndirectionUtils.h>
#include <llvm/TargetParser/Host.h>

#include "backends/codegen/llvm_errors.h"

namespace relight {
namespace {

namespace jitlink = llvm::jitlink;
using llvm::orc::ExecutorAddr;

/// What has been loaded.
struct Image {
  Image() = default;
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image() { llvm::consumeError(memory.deallocate(std::move(allocations))); }

  /// Returns null if there is no such function.
  ExecutorAddr find(llvm::StringRef name) const {
    if (const ExecutorAddr own = functions.lookup(name)) return own;
    static void* const math_library = dlopen("libm.so.6", RTLD_LAZY);
    return ExecutorAddr::fromPtr(dlsym(math_library, name.str().c_str()));
  }

  jitlink::InProcessMemoryManager memory{llvm::sys::Process::getPageSizeEstimate()};
  std::vector<jitlink::JITLinkMemoryManager::FinalizedAlloc> allocations;
  llvm::StringMap<ExecutorAddr> functions;
};

/// Answers JITLink while it loads one file. All answers are immediate, so it is done when `link_ELF` returns.
class Loading final : public jitlink::JITLinkContext {
 public:
  struct Outcome {
    ExecutorAddr function;
    std::string problem;
  };

  Loading(Image& image, llvm::StringRef name, Outcome& outcome)
      : JITLinkContext(nullptr), image_(image), name_(name), outcome_(outcome) {}

  jitlink::JITLinkMemoryManager& getMemoryManager() override { return image_.memory; }

  void lookup(const LookupMap& symbols, std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult found;
    for (const auto& [name, flags] : symbols) {
      const ExecutorAddr address = image_.find(*name);
      if (!address) {
        next->run(llvm::createStringError("there is no function " + *name));
        return;
      }
      found[name] = {address, llvm::JITSymbolFlags::Exported};
    }
    next->run(std::move(found));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph& graph) override {
    const jitlink::Symbol* const symbol = graph.findDefinedSymbolByName(graph.intern(name_));
    if (!symbol) return llvm::createStringError("the file lacks its function");
    outcome_.function = symbol->getAddress();
    return llvm::Error::success();
  }

  void notifyFinalized(jitlink::JITLinkMemoryManager::FinalizedAlloc allocation) override {
    image_.allocations.push_back(std::move(allocation));
  }

  void notifyFailed(llvm::Error error) override { outcome_.problem = llvm::toString(std::move(error)); }

 private:
  Image& image_;
  llvm::StringRef name_;
  Outcome& outcome_;
};

}  // namespace

struct Linker::State {
  ExecutorAddr load(const std::string& name, std::string_view object) {
    const auto aligned = llvm::MemoryBuffer::getMemBufferCopy(object);
    Loading::Outcome outcome;
    jitlink::link_ELF(require(jitlink::createLinkGraphFromELFObject(*aligned, names)),
                      std::make_unique<Loading>(image, name, outcome));
    if (!outcome.problem.empty()) internal_error("LLVM cannot link {}: {}", name, outcome.problem);
    return image.functions[name] = outcome.function;
  }

  std::shared_ptr<llvm::orc::SymbolStringPool> names = std::make_shared<llvm::orc::SymbolStringPool>();
  Image image;
  std::unique_ptr<llvm::orc::IndirectStubsManager> jumps =
      llvm::orc::createLocalIndirectStubsManagerBuilder(llvm::Triple(llvm::sys::getProcessTriple()))();
};

Linker::Linker() : state_(std::make_unique<State>()) {}

Linker::~Linker() = default;

void* Linker::add(const std::string& name, std::string_view object) {
  return state_->load(name, object).toPtr<void*>();
}

void* Linker::add_replaceable(const std::string& name, std::string_view object) {
  require(state_->jumps->createStub(name, state_->load(name, object), llvm::JITSymbolFlags::Exported));
  const ExecutorAddr jump = state_->jumps->findStub(name, /*ExportedStubsOnly=*/true).getAddress();
  state_->image.functions[name] = jump;
  return jump.toPtr<void*>();
}

void Linker::replace(const std::string& name, std::string_view object) {
  require(state_->jumps->updatePointer(name, state_->load(name, object)));
}

}  // namespace relight
