#include "backends/cpu/standalone.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <unordered_map>

#include "backends/codegen/code_generator.h"
#include "runtime/plan/plan_layout.h"

namespace relight {
namespace {

using Port = Standalone::Port;
using Status = Standalone::Status;
using Transition = Standalone::Transition;

/// Code reaches its data by signed 32-bit distances, which must also span the code.
constexpr int64_t most_weight_bytes = int64_t{2000} << 20;

/// The block holds the phase, then the state, and then a call's arena and scratch memory.
constexpr int64_t state_offset = Storage::alignment;
constexpr int64_t huge_page = int64_t{2} << 20;

class StandaloneBuilder {
 public:
  StandaloneBuilder(const Standalone& standalone, const CpuTarget& target)
      : standalone_(standalone),
        target_(target),
        arena_offset_(state_offset + round_up(standalone.state_bytes, Storage::alignment)),
        block_bytes_(arena_offset_) {
    context_.setDiscardValueNames(true);
  }

  StandaloneObject build() {
    for (const Standalone::Method& method : standalone_.methods) define_method(method);
    define_create(define_reset());  // Last, since the methods decide the size of the block.
    define_free();
    return {CodeGenerator(target_.machine()).object_file(module_), weight_bytes_, block_bytes_};
  }

 private:
  /// Starts an exported function whose parameters are all pointers.
  llvm::Function* start_function(const std::string& symbol, llvm::Type* result, size_t parameters) {
    auto* type = llvm::FunctionType::get(result, std::vector<llvm::Type*>(parameters, ir_.getPtrTy()), false);
    function_ = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, symbol, module_);
    function_->setDoesNotThrow();
    ir_.SetInsertPoint(new_block());
    return function_;
  }

  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(context_, "", function_); }

  /// A block that returns `value`.
  llvm::BasicBlock* returning(llvm::Value* value) {
    return llvm::IRBuilder<>(new_block()).CreateRet(value)->getParent();
  }
  llvm::BasicBlock* returning(Status status) { return returning(ir_.getInt32(static_cast<uint32_t>(status))); }

  void leave_unless(llvm::Value* condition, llvm::BasicBlock* exit) {
    llvm::BasicBlock* next = new_block();
    ir_.CreateCondBr(condition, next, exit);
    ir_.SetInsertPoint(next);
  }

  llvm::Value* call(const std::string& symbol, llvm::Type* result, const std::vector<llvm::Value*>& arguments) {
    std::vector<llvm::Type*> types;
    std::ranges::transform(arguments, std::back_inserter(types), &llvm::Value::getType);
    return ir_.CreateCall(module_.getOrInsertFunction(symbol, llvm::FunctionType::get(result, types, false)),
                          arguments);
  }

  /// Read-only data. Equal contents are stored once.
  llvm::Value* data(const void* contents, int64_t bytes) {
    llvm::Constant* array = llvm::ConstantDataArray::getRaw(
        {static_cast<const char*>(contents), static_cast<size_t>(bytes)}, bytes, ir_.getInt8Ty());
    llvm::GlobalVariable*& global = globals_[array];
    if (!global) {
      global = new llvm::GlobalVariable(module_, array->getType(), true, llvm::GlobalValue::PrivateLinkage, array);
      global->setAlignment(llvm::Align(Storage::alignment));
    }
    return global;
  }

  llvm::Value* weights(const Tensor& tensor) {
    const size_t known = globals_.size();
    const int64_t bytes = tensor.geometry().span() * size_of(tensor.dtype());
    llvm::Value* pointer = data(tensor.bytes(), bytes);
    if (globals_.size() > known) weight_bytes_ += bytes;
    if (weight_bytes_ > most_weight_bytes)
      fail(ErrorKind::Unsupported, "a library holds at most {} MB of weights", most_weight_bytes >> 20);
    return pointer;
  }

  llvm::Value* advanced(llvm::Value* pointer, int64_t bytes) { return ir_.CreatePtrAdd(pointer, ir_.getInt64(bytes)); }
  llvm::Value* block() const { return function_->getArg(0); }

  llvm::Value* pointer_to(const Port& port) {
    return port.parameter ? advanced(function_->getArg(*port.parameter + 1), port.offset)
                          : advanced(block(), state_offset + port.offset);
  }

  llvm::Value* pointer_to(const PlanLayout::Place& place, const Transition& transition) {
    using Kind = PlanLayout::Place::Kind;
    if (place.kind == Kind::Constant) return advanced(weights(*place.constant), place.offset);
    if (place.kind == Kind::Arena) return advanced(block(), arena_offset_ + place.offset);
    const std::vector<Port>& ports = place.kind == Kind::Input ? transition.inputs : transition.results;
    return advanced(pointer_to(ports[place.index]), place.offset);
  }

  void include(const Routine& routine) {
    const llvm::Function* known = module_.getFunction(routine.name());
    if (known && !known->isDeclaration()) return;
    routine.emit(module_);
    module_.getFunction(routine.name())->setLinkage(llvm::GlobalValue::InternalLinkage);
    for (const Routine* callee : routine.callees()) include(*callee);
  }

  /// `operands` is the array through which each kernel gets its pointers. It grows as needed.
  void run_kernels(const Transition& transition, const PlanLayout& layout, llvm::AllocaInst& operands) {
    std::vector<const JitNode*> kernels;
    std::ranges::copy_if(transition.graph->block().nodes(), std::back_inserter(kernels),
                         [](const JitNode* node) { return node->is_a(prim::kernel); });
    const int64_t scratch_offset = arena_offset_ + layout.arena_bytes();
    block_bytes_ = std::max(block_bytes_, scratch_offset);
    llvm::BasicBlock* fault = returning(Status::Fault);

    for (const std::unique_ptr<KernelCode>& code : target_.describe(kernels)) {
      include(*code);
      const KernelCall& kernel = code->call();
      block_bytes_ =
          std::max<int64_t>(block_bytes_, scratch_offset + round_up(kernel.scratch_bytes, Storage::alignment));
      if (kernel.operands.size() > operands.getAllocatedType()->getArrayNumElements())
        operands.setAllocatedType(llvm::ArrayType::get(ir_.getPtrTy(), kernel.operands.size()));
      for (size_t i = 0; const auto& [value, tensor] : kernel.operands) {
        llvm::Value* pointer = value ? pointer_to(layout.place_of(*value), transition) : weights(tensor);
        ir_.CreateStore(pointer, ir_.CreateConstGEP1_64(ir_.getPtrTy(), &operands, i++));
      }
      const std::vector<int64_t> words = code->parameters().with({});
      const auto parameters = std::as_bytes(std::span(words));
      llvm::Value* outcome = call(code->name(), ir_.getInt32Ty(),
                                  {&operands, data(parameters.data(), std::ssize(parameters)), ir_.getInt64(0),
                                   ir_.getInt64(kernel.tasks), advanced(block(), scratch_offset)});
      leave_unless(ir_.CreateIsNull(outcome), fault);
    }
  }

  void commit(const Transition& transition, const PlanLayout& layout) {
    const Values& outputs = transition.graph->outputs();
    const auto staged = std::span(outputs.data(), outputs.size()).last(transition.writes.size());
    for (size_t i = 0; i < staged.size(); ++i) {
      llvm::Value* contents = pointer_to(layout.place_of(*staged[i]), transition);
      ir_.CreateMemCpy(pointer_to(transition.writes[i]), {}, contents, {}, span_bytes(*staged[i]));
    }
    ir_.CreateStore(ir_.getInt32(transition.next_phase), block());
  }

  void define_method(const Standalone::Method& method) {
    start_function(method.symbol, ir_.getInt32Ty(), method.parameter_count + 1);
    llvm::AllocaInst* operands = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getPtrTy(), 1));
    llvm::SwitchInst* phases = ir_.CreateSwitch(ir_.CreateLoad(ir_.getInt32Ty(), block()), returning(Status::Raised));
    for (size_t phase = 0; phase < method.by_phase.size(); ++phase) {
      const Transition& transition = method.by_phase[phase];
      if (!transition.graph) continue;
      ir_.SetInsertPoint(new_block());
      phases->addCase(ir_.getInt32(phase), ir_.GetInsertBlock());
      const PlanLayout layout(*transition.graph, transition.writes.size());
      run_kernels(transition, layout, *operands);
      commit(transition, layout);
      ir_.CreateBr(returning(Status::Done));
    }
  }

  llvm::Function* define_reset() {
    start_function(standalone_.prefix + "_reset", ir_.getVoidTy(), 1);
    const std::string& state = standalone_.initial_state;
    ir_.CreateStore(ir_.getInt32(0), block());
    ir_.CreateMemCpy(pointer_to(Port()), {}, data(state.data(), std::ssize(state)), {}, state.size());
    ir_.CreateRetVoid();
    return function_;
  }

  void define_create(llvm::Function* reset) {
    constexpr int advise_huge_pages = 14;  // MADV_HUGEPAGE, on every Linux.
    const bool is_huge = block_bytes_ >= huge_page;
    const int64_t alignment = is_huge ? huge_page : Storage::alignment;
    block_bytes_ = round_up(block_bytes_, alignment);

    start_function(standalone_.prefix + "_create", ir_.getPtrTy(), 0);
    llvm::Value* bytes = ir_.getInt64(block_bytes_);
    llvm::Value* memory = call("aligned_alloc", ir_.getPtrTy(), {ir_.getInt64(alignment), bytes});
    leave_unless(ir_.CreateIsNotNull(memory), returning(memory));
    if (is_huge) call("madvise", ir_.getInt32Ty(), {memory, bytes, ir_.getInt32(advise_huge_pages)});
    ir_.CreateMemSet(memory, ir_.getInt8(0), bytes, {});  // So that no call has to wait for a page of it.
    ir_.CreateCall(reset, {memory});
    ir_.CreateRet(memory);
  }

  void define_free() {
    start_function(standalone_.prefix + "_free", ir_.getVoidTy(), 1);
    call("free", ir_.getVoidTy(), {block()});
    ir_.CreateRetVoid();
  }

  const Standalone& standalone_;
  const CpuTarget& target_;
  llvm::LLVMContext context_;
  llvm::Module module_{"relight", context_};
  llvm::IRBuilder<> ir_{context_};
  llvm::Function* function_ = nullptr;
  std::unordered_map<const llvm::Constant*, llvm::GlobalVariable*> globals_;
  int64_t arena_offset_;
  int64_t block_bytes_;
  int64_t weight_bytes_ = 0;
};

}  // namespace

StandaloneObject compile_standalone(const Standalone& standalone, const CpuTarget& target) {
  return StandaloneBuilder(standalone, target).build();
}

}  // namespace relight
