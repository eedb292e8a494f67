#include "backends/codegen/listing.h"

#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "backends/codegen/code_generator.h"

namespace relight {

Listing::Listing()
    : context_(std::make_unique<llvm::LLVMContext>()), module_(std::make_unique<llvm::Module>("relight", *context_)) {}

Listing::~Listing() = default;

std::string Listing::text(const Machine& machine, bool as_assembly) const {
  const std::unique_ptr<llvm::Module> module = llvm::CloneModule(*module_);
  CodeGenerator generator(machine);
  return as_assembly ? generator.assembly(*module) : generator.optimized_ir(*module);
}

}  // namespace relight
