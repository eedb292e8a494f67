#include "backends/cpu/standalone.h"

#include "backends/codegen/code_generator.h"
#include "backends/cpu/size_code.h"
#include "backends/cpu/step_code.h"

namespace relight {
namespace {

using Method = Standalone::Method;
using Port = Standalone::Port;
using Status = Standalone::Status;
using Transition = Standalone::Transition;

/// The block holds the phase, then the state, and then a call's arena and scratch memory.
constexpr int64_t state_offset = Storage::alignment;
constexpr int64_t huge_page = int64_t{2} << 20;

class StandaloneBuilder {
 public:
  explicit StandaloneBuilder(const Standalone& standalone)
      : standalone_(standalone),
        arena_offset_(state_offset + round_up(standalone.state_bytes, Storage::alignment)),
        block_bytes_(arena_offset_) {}

  StandaloneObject build(const Machine& machine) {
    for (const Method& method : standalone_.methods) {
      define_method(method);
      if (!method.grid.axes().empty()) define_result_sizes(method);
    }
    define_create(define_reset());  // Last, since the methods decide the size of the block.
    define_free();
    return {CodeGenerator(machine).object_file(library_.module()), library_.weight_bytes(), block_bytes_};
  }

 private:
  /// Starts a function that takes a block if `has_block`, then `size_count` integers, and then `pointer_count`
  /// pointers.
  void start_function(const std::string& symbol, llvm::Type* result, bool has_block, size_t size_count = 0,
                      size_t pointer_count = 0) {
    std::vector<llvm::Type*> types(has_block ? 1 : 0, ir_.getPtrTy());
    types.insert(types.end(), size_count, ir_.getInt64Ty());
    types.insert(types.end(), pointer_count, ir_.getPtrTy());
    function_ = library_.start_function(symbol, result, types);
    sizes_.clear();
    pointers_.clear();
    for (llvm::Argument& argument : llvm::drop_begin(function_->args(), has_block ? 1 : 0))
      (argument.getType()->isPointerTy() ? pointers_ : sizes_).push_back(&argument);
  }

  llvm::BasicBlock* returning(Status status) { return library_.returning(ir_.getInt32(static_cast<uint32_t>(status))); }
  llvm::Value* block() const { return function_->getArg(0); }
  llvm::Value* advanced(llvm::Value* pointer, int64_t bytes) { return ir_.CreatePtrAdd(pointer, ir_.getInt64(bytes)); }

  llvm::Value* pointer_to(const Port& port) {
    return port.tensor ? advanced(pointers_[*port.tensor], port.offset) : advanced(block(), state_offset + port.offset);
  }

  void add_transition(const Transition& transition, const SizeCode& sizes, StepCode& code) {
    block_bytes_ = std::max(block_bytes_, arena_offset_ + transition.most_bytes);
    StepCode::Memories memories{advanced(block(), arena_offset_)};
    for (const Port& port : transition.inputs) memories.inputs.push_back(pointer_to(port));
    for (const Port& port : transition.results) memories.results.push_back(pointer_to(port));
    code.set_sizes(sizes.run(transition.sizes, transition.points));
    code.run(*transition.steps, memories);
    for (size_t i = 0; const auto& [place, bytes] : transition.steps->staged) {
      ir_.CreateMemCpy(pointer_to(transition.writes[i++]), {}, code.pointer_to(place, memories), {},
                       code.value_of(bytes));
    }
    ir_.CreateStore(ir_.getInt32(transition.next_phase), block());
    ir_.CreateBr(returning(Status::Done));
  }

  /// Opens the block to which `choice` leads for `value`.
  void open_case(llvm::SwitchInst& choice, size_t value) {
    ir_.SetInsertPoint(library_.new_block());
    choice.addCase(ir_.getInt32(value), ir_.GetInsertBlock());
  }

  void add_phase(std::span<const Transition> transitions, const SizeGrid& grid, const SizeCode& sizes, StepCode& code) {
    std::vector<int64_t> numbers(grid.point_count());
    for (int64_t number = 0; number < std::ssize(transitions); ++number) {
      for (const size_t point : transitions[number].points) numbers[point] = number;
    }
    llvm::Value* chosen = ir_.CreateTrunc(sizes.look_up(numbers), ir_.getInt32Ty());
    llvm::SwitchInst* choice = ir_.CreateSwitch(chosen, returning(Status::BadSize));
    for (size_t number = 0; number < transitions.size(); ++number) {
      open_case(*choice, number);
      add_transition(transitions[number], sizes, code);
    }
  }

  void define_method(const Method& method) {
    start_function(method.symbol, ir_.getInt32Ty(), true, method.grid.axes().size(), method.tensor_count);
    StepCode code(library_, returning(Status::Fault));
    const SizeCode sizes(ir_, method.grid, sizes_);
    library_.leave_unless(sizes.is_on_grid(), returning(Status::BadSize));
    llvm::SwitchInst* choice = ir_.CreateSwitch(ir_.CreateLoad(ir_.getInt32Ty(), block()), returning(Status::Raised));
    for (size_t phase = 0; phase < method.by_phase.size(); ++phase) {
      if (method.by_phase[phase].empty()) continue;
      open_case(*choice, phase);
      add_phase(method.by_phase[phase], method.grid, sizes, code);
    }
  }

  void define_result_sizes(const Method& method) {
    start_function(method.sizes_symbol, ir_.getInt32Ty(), false, method.grid.axes().size(), method.result_sizes.size());
    const SizeCode sizes(ir_, method.grid, sizes_);
    library_.leave_unless(sizes.is_on_grid(), returning(Status::BadSize));
    for (size_t result = 0; result < pointers_.size(); ++result) {
      for (size_t dim = 0; const Standalone::Extents& extents : method.result_sizes[result])
        ir_.CreateStore(sizes.look_up(extents), ir_.CreateConstGEP1_64(ir_.getInt64Ty(), pointers_[result], dim++));
    }
    ir_.CreateBr(returning(Status::Done));
  }

  llvm::Function* define_reset() {
    start_function(standalone_.prefix + "_reset", ir_.getVoidTy(), true);
    const std::string& state = standalone_.initial_state;
    ir_.CreateStore(ir_.getInt32(0), block());
    ir_.CreateMemCpy(pointer_to(Port()), {}, library_.data(state.data(), std::ssize(state)), {}, state.size());
    ir_.CreateRetVoid();
    return function_;
  }

  void define_create(llvm::Function* reset) {
    constexpr int advise_huge_pages = 14;  // MADV_HUGEPAGE, on every Linux.
    const bool is_huge = block_bytes_ >= huge_page;
    const int64_t alignment = is_huge ? huge_page : Storage::alignment;
    block_bytes_ = round_up(block_bytes_, alignment);

    start_function(standalone_.prefix + "_create", ir_.getPtrTy(), false);
    llvm::Value* bytes = ir_.getInt64(block_bytes_);
    llvm::Value* memory = library_.call("aligned_alloc", ir_.getPtrTy(), {ir_.getInt64(alignment), bytes});
    library_.leave_unless(ir_.CreateIsNotNull(memory), library_.returning(memory));
    if (is_huge) library_.call("madvise", ir_.getInt32Ty(), {memory, bytes, ir_.getInt32(advise_huge_pages)});
    ir_.CreateMemSet(memory, ir_.getInt8(0), bytes, {});  // So that no call has to wait for a page of it.
    ir_.CreateCall(reset, {memory});
    ir_.CreateRet(memory);
  }

  void define_free() {
    start_function(standalone_.prefix + "_free", ir_.getVoidTy(), true);
    library_.call("free", ir_.getVoidTy(), {block()});
    ir_.CreateRetVoid();
  }

  const Standalone& standalone_;
  LibraryModule library_;
  llvm::IRBuilder<>& ir_ = library_.ir();
  /// The open function, and its parameters besides the block.
  llvm::Function* function_ = nullptr;
  std::vector<llvm::Value*> sizes_;
  std::vector<llvm::Value*> pointers_;
  int64_t arena_offset_;
  int64_t block_bytes_;
};

}  // namespace

StandaloneObject compile_standalone(const Standalone& standalone, const Machine& machine) {
  return StandaloneBuilder(standalone).build(machine);
}

}  // namespace relight
