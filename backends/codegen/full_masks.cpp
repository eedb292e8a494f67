#include "backends/codegen/full_masks.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace relight {
namespace {

/// A load's arguments start with its pointer and its mask. A store has its value before those.
void bypass(llvm::CallInst& masked, bool is_store) {
  const unsigned pointer_index = is_store ? 1 : 0;
  llvm::Value* const pointer = masked.getArgOperand(pointer_index);
  const llvm::Align alignment = masked.getParamAlign(pointer_index).valueOrOne();

  llvm::IRBuilder<> builder(&masked);
  llvm::Value* const is_full = builder.CreateAndReduce(masked.getArgOperand(pointer_index + 1));
  llvm::Instruction* if_full = nullptr;
  llvm::Instruction* otherwise = nullptr;
  llvm::SplitBlockAndInsertIfThenElse(is_full, &masked, &if_full, &otherwise);
  llvm::BasicBlock* const joined = masked.getParent();
  masked.moveBefore(otherwise->getIterator());

  builder.SetInsertPoint(if_full);
  if (is_store) {
    builder.CreateAlignedStore(masked.getArgOperand(0), pointer, alignment);
    return;
  }
  llvm::Value* const whole = builder.CreateAlignedLoad(masked.getType(), pointer, alignment);
  llvm::PHINode* const loaded = llvm::PHINode::Create(masked.getType(), 2, "", joined->begin());
  masked.replaceAllUsesWith(loaded);
  loaded->addIncoming(whole, if_full->getParent());
  loaded->addIncoming(&masked, otherwise->getParent());
}

}  // namespace

void bypass_full_masks(llvm::Module& module) {
  for (llvm::Function& function : module) {
    const bool is_store = function.getIntrinsicID() == llvm::Intrinsic::masked_store;
    if (!is_store && function.getIntrinsicID() != llvm::Intrinsic::masked_load) continue;
    for (llvm::User* const user : function.users()) bypass(*llvm::cast<llvm::CallInst>(user), is_store);
  }
}

}  // namespace relight
