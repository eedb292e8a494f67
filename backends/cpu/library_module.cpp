#include "backends/cpu/library_module.h"

namespace relight {
namespace {

/// Code reaches its data by signed 32-bit distances, which must also span the code.
constexpr int64_t most_weight_bytes = int64_t{2000} << 20;

}  // namespace

llvm::Function* LibraryModule::start_function(const std::string& symbol, llvm::Type* result,
                                              const std::vector<llvm::Type*>& parameters) {
  function_ = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                     llvm::GlobalValue::ExternalLinkage, symbol, module_);
  function_->setDoesNotThrow();
  ir_.SetInsertPoint(new_block());
  return function_;
}

llvm::BasicBlock* LibraryModule::new_block() { return llvm::BasicBlock::Create(context_, "", function_); }

llvm::BasicBlock* LibraryModule::returning(llvm::Value* value) {
  return llvm::IRBuilder<>(new_block()).CreateRet(value)->getParent();
}

void LibraryModule::leave_unless(llvm::Value* condition, llvm::BasicBlock* exit) {
  llvm::BasicBlock* next = new_block();
  ir_.CreateCondBr(condition, next, exit);
  ir_.SetInsertPoint(next);
}

llvm::Value* LibraryModule::call(const std::string& symbol, llvm::Type* result,
                                 const std::vector<llvm::Value*>& arguments) {
  std::vector<llvm::Type*> types;
  std::ranges::transform(arguments, std::back_inserter(types), &llvm::Value::getType);
  return ir_.CreateCall(module_.getOrInsertFunction(symbol, llvm::FunctionType::get(result, types, false)), arguments);
}

llvm::Value* LibraryModule::data(const void* contents, int64_t bytes) {
  llvm::Constant* array = llvm::ConstantDataArray::getRaw(
      {static_cast<const char*>(contents), static_cast<size_t>(bytes)}, bytes, ir_.getInt8Ty());
  llvm::GlobalVariable*& global = globals_[array];
  if (!global) {
    global = new llvm::GlobalVariable(module_, array->getType(), true, llvm::GlobalValue::PrivateLinkage, array);
    global->setAlignment(llvm::Align(Storage::alignment));
  }
  return global;
}

llvm::Value* LibraryModule::weights(const Tensor& tensor) {
  const size_t known = globals_.size();
  const int64_t bytes = tensor.geometry().span() * size_of(tensor.dtype());
  llvm::Value* pointer = data(tensor.bytes(), bytes);
  if (globals_.size() > known) weight_bytes_ += bytes;
  if (weight_bytes_ > most_weight_bytes)
    fail(ErrorKind::Unsupported, "a library holds at most {} MB of weights", most_weight_bytes >> 20);
  return pointer;
}

void LibraryModule::include(const Routine& routine) {
  const llvm::Function* known = module_.getFunction(routine.name());
  if (known && !known->isDeclaration()) return;
  routine.emit(module_);
  module_.getFunction(routine.name())->setLinkage(llvm::GlobalValue::InternalLinkage);
  for (const Routine* callee : routine.callees()) include(*callee);
}

}  // namespace relight
