#include "backends/cpu/step_code.h"

#include "ir/support/scoped_value.h"
#include "runtime/plan/update_kernel.h"

namespace relight {

StepCode::StepCode(LibraryModule& library, llvm::BasicBlock* fault)
    : library_(library),
      ir_(library.ir()),
      fault_(fault),
      operands_(*ir_.CreateAlloca(llvm::ArrayType::get(ir_.getPtrTy(), 1))),
      parameters_(*ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), 1))) {}

llvm::Value* StepCode::value_of(Size size) const {
  const std::optional<size_t> position = SizeValues::position_of(size);
  return position ? sizes_[*position] : ir_.getInt64(size);
}

llvm::Value* StepCode::pointer_to(const PlanLayout::Place& place, const Memories& memories) const {
  const auto start = [&] {
    switch (place.kind) {
      case PlanLayout::Place::Kind::Constant: return library_.weights(*place.constant);
      case PlanLayout::Place::Kind::Arena: return memories.arena;
      case PlanLayout::Place::Kind::Input: return memories.inputs[place.index];
      default: return memories.results[place.index];
    }
  };
  return ir_.CreatePtrAdd(start(), value_of(place.offset));
}

void StepCode::store_at(llvm::AllocaInst& array, size_t position, llvm::Value* value) const {
  if (position >= array.getAllocatedType()->getArrayNumElements())
    array.setAllocatedType(llvm::ArrayType::get(value->getType(), position + 1));
  ir_.CreateStore(value, ir_.CreateConstGEP1_64(value->getType(), &array, position));
}

llvm::Value* StepCode::pointer_to(const VariableWords& parameters) const {
  const std::vector<int64_t>& hints = parameters.hints();
  if (parameters.variables().empty()) return library_.data(hints.data(), std::ssize(hints) * int64_t{sizeof(int64_t)});
  std::vector<llvm::Value*> words;
  for (const int64_t hint : hints) words.push_back(ir_.getInt64(hint));
  for (const auto& [position, size] : parameters.variables()) words[position] = value_of(size);
  for (size_t i = 0; i < words.size(); ++i) store_at(parameters_, i, words[i]);
  return &parameters_;
}

void StepCode::run(const StandaloneSteps& steps, const Memories& memories) {
  const ScopedValue<llvm::BasicBlock*> for_these_steps(fault_, fault_);
  llvm::Value* scratch = ir_.CreatePtrAdd(memories.arena, value_of(steps.scratch_offset));
  for (const auto& step : steps.steps) std::visit([&](const auto& work) { run_step(work, memories, scratch); }, step);
}

llvm::Value* StepCode::run_tasks(const StandaloneSteps::Kernel& kernel, const Memories& memories, llvm::Value* scratch,
                                 Size begin, Size end) {
  KernelCode& code = *kernel.code;
  library_.include(code);
  for (size_t i = 0; i < kernel.operands.size(); ++i) store_at(operands_, i, pointer_to(kernel.operands[i], memories));
  return library_.call(code.name(), ir_.getInt32Ty(),
                       {&operands_, pointer_to(code.parameters()), value_of(begin), value_of(end), scratch});
}

void StepCode::run_step(const StandaloneSteps::Kernel& kernel, const Memories& memories, llvm::Value* scratch) {
  library_.leave_unless(ir_.CreateIsNull(run_tasks(kernel, memories, scratch, 0, kernel.code->call().tasks)), fault_);
  if (!kernel.is_undoable) return;
  const llvm::IRBuilderBase::InsertPointGuard aside(ir_);
  llvm::BasicBlock* const earlier = std::exchange(fault_, library_.new_block());
  ir_.SetInsertPoint(fault_);
  run_tasks(kernel, memories, scratch, undoing_task, undoing_task + 1);
  ir_.CreateBr(earlier);
}

void StepCode::run_step(const StandaloneSteps::Recurrence& recurrence, const Memories& memories, llvm::Value* scratch) {
  const RecurrenceTrips<PlanLayout::Place>& trips = recurrence.trips;
  llvm::BasicBlock* before = ir_.GetInsertBlock();
  llvm::BasicBlock* head = library_.new_block();
  llvm::BasicBlock* after = library_.new_block();
  ir_.CreateBr(head);
  ir_.SetInsertPoint(head);
  llvm::PHINode* done = ir_.CreatePHI(ir_.getInt64Ty(), 2);
  done->addIncoming(ir_.getInt64(0), before);
  library_.leave_unless(ir_.CreateICmpSLT(done, value_of(trips.count)), after);

  const auto place = [&](const RecurrenceTrips<PlanLayout::Place>::Track& track, llvm::Value* trip) {
    llvm::Value* row =
        track.alternates ? ir_.CreateAnd(ir_.CreateAdd(value_of(trips.count), ir_.CreateNot(trip)), 1) : trip;
    return ir_.CreatePtrAdd(pointer_to(track.first, memories), ir_.CreateMul(row, value_of(track.stride)));
  };
  Memories inner{scratch};
  for (const auto& input : trips.inputs) {
    llvm::Value*& pointer = inner.inputs.emplace_back(place(input, done));
    if (input.source < 0) continue;
    llvm::Value* handed_on = place(trips.outputs[input.source], ir_.CreateSub(done, ir_.getInt64(1)));
    pointer = ir_.CreateSelect(ir_.CreateIsNull(done), pointer, handed_on);
  }
  for (const auto& output : trips.outputs) inner.results.push_back(place(output, done));
  run(*recurrence.body, inner);
  done->addIncoming(ir_.CreateAdd(done, ir_.getInt64(1)), ir_.GetInsertBlock());
  ir_.CreateBr(head);
  ir_.SetInsertPoint(after);
}

}  // namespace relight
