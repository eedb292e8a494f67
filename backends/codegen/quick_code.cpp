#include "backends/codegen/quick_code.h"

#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace relight {
namespace {

/// How many times as long quick code runs, since it keeps nothing in a register from one block to the next.
constexpr double slowdown = 5;
/// What LLVM spends on the final code for each instruction that it is given.
constexpr double compile_cycles = 100'000;

bool is_exact(const llvm::Function& function) {
  namespace id = llvm::Intrinsic;
  constexpr std::array<id::ID, 11> exact{id::copysign, id::fabs,        id::floor,        id::ceil,
                                         id::trunc,    id::roundeven,   id::sqrt,         id::fma,
                                         id::fmuladd,  id::masked_load, id::masked_gather};
  return !function.getReturnType()->isFPOrFPVectorTy() || function.isTargetIntrinsic() ||
         std::ranges::count(exact, function.getIntrinsicID()) > 0;
}

bool has_vectors(const llvm::Instruction& instruction) {
  const auto is_vector = [](const llvm::Value* value) { return value->getType()->isVectorTy(); };
  return is_vector(&instruction) || llvm::any_of(instruction.operand_values(), is_vector);
}

void separate_scalars(llvm::BasicBlock& block) {
  const auto first_vector = std::find_if(block.getFirstNonPHIIt(), block.end(), has_vectors);
  if (first_vector == block.end()) return;
  llvm::BasicBlock* const rest = block.splitBasicBlock(first_vector);
  const auto is_in_rest = [&](const llvm::Value* operand) {
    const auto* const source = llvm::dyn_cast<llvm::Instruction>(operand);
    return source && source->getParent() == rest;
  };
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(*rest)) {
    const bool is_arithmetic = llvm::isa<llvm::BinaryOperator, llvm::GetElementPtrInst>(instruction);
    if (is_arithmetic && !has_vectors(instruction) && llvm::none_of(instruction.operand_values(), is_in_rest))
      instruction.moveBefore(block.getTerminator()->getIterator());
  }
}

}  // namespace

void separate_scalars(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::BasicBlock& block : llvm::make_early_inc_range(function)) separate_scalars(block);
  }
}

void choose_paths(llvm::Module& module, bool is_final) {
  llvm::Function* const question = module.getFunction(is_final_code);
  if (!question) return;
  while (!question->use_empty()) {
    auto* const call = llvm::cast<llvm::Instruction>(question->user_back());
    llvm::replaceAndRecursivelySimplify(call, llvm::ConstantInt::getBool(module.getContext(), is_final));
    call->eraseFromParent();  // As far as LLVM knows, it has side effects.
  }
  question->eraseFromParent();
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) llvm::removeUnreachableBlocks(function);
  }
}

bool allows_quick_code(const Machine& machine) {
  const char* const choice = std::getenv("RELIGHT_QUICK_CODE");
  return machine.has_x86_fma() && (!choice || std::string_view(choice) != "0");
}

bool has_exact_quick_code(const llvm::Module& module) { return std::ranges::all_of(module.functions(), is_exact); }

double urgency_of(const llvm::Module& module, int64_t cycles) {
  return (slowdown - 1) * static_cast<double>(cycles) / (compile_cycles * module.getInstructionCount());
}

}  // namespace relight
