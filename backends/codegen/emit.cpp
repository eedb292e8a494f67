#include "backends/emit.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "backends/codegen/quick_code.h"

namespace relight::emit {
namespace {

constexpr uint64_t vector_alignment = 64;

/// The function that is being defined.
struct Open {
  Open(llvm::Function& function)
      : function(function),
        entry(llvm::BasicBlock::Create(function.getContext(), "entry", &function)),
        builder(llvm::BasicBlock::Create(function.getContext(), "start", &function)) {
    entry.SetInsertPoint(entry.CreateBr(builder.GetInsertBlock()));
  }

  llvm::Function& function;
  llvm::IRBuilder<> entry;  ///< It emits allocations, and loads that happen once.
  llvm::IRBuilder<> builder;
  std::map<std::pair<int, int>, llvm::Value*> words;
  std::optional<Variable> has_fault;
  std::optional<int> gpu_pointers;  ///< How many arguments of a GPU's kernel are operands.
};

thread_local std::unique_ptr<Open> open;

llvm::IRBuilder<>& ir() { return open->builder; }

llvm::Type* type_of(Shape shape, llvm::LLVMContext& context) {
  llvm::Type* scalar = nullptr;
  switch (shape.element) {
    case Element::Bit: scalar = llvm::Type::getInt1Ty(context); break;
    case Element::F16: scalar = llvm::Type::getHalfTy(context); break;
    case Element::F32: scalar = llvm::Type::getFloatTy(context); break;
    case Element::F64: scalar = llvm::Type::getDoubleTy(context); break;
    case Element::Pointer: scalar = llvm::PointerType::getUnqual(context); break;
    default: scalar = llvm::Type::getIntNTy(context, 8 * shape.element_bytes());
  }
  return shape.lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, shape.lanes);
}

llvm::Type* type_of(Shape shape) { return type_of(shape, ir().getContext()); }

llvm::Align alignment_of(Shape shape, Val pointer) {
  constexpr int64_t widest_gpu_access = 16;
  const int lanes = is_on_gpu() && pointer.lanes() == 1 ? shape.lanes : 1;
  return llvm::Align(std::min(shape.element_bytes() * lanes, widest_gpu_access));
}

/// Gives both the same shape.
void unify(Val& a, Val& b) {
  if (a.shape().element != b.shape().element) {
    // Of two constants, the one that a C++ literal could have made gives way.
    const auto yields = [](Val value, Element literal) {
      return llvm::isa<llvm::Constant>(value.get()) && value.shape() == literal;
    };
    const bool a_yields = yields(a, Element::I64) || (yields(a, Element::F64) && !yields(b, Element::I64));
    Val& literal = a_yields ? a : b;
    if (!llvm::isa<llvm::Constant>(literal.get())) internal_error("generated code mixes two types");
    literal = convert(literal, (a_yields ? b : a).shape().element);
  }
  const int lanes = std::max(a.lanes(), b.lanes());
  a = broadcast(a, lanes);
  b = broadcast(b, lanes);
}

using Opcode = llvm::Instruction::BinaryOps;

Val binary(Opcode on_integers, Opcode on_floats, Val a, Val b) {
  unify(a, b);
  return Val(ir().CreateBinOp(a.shape().is_float() ? on_floats : on_integers, a.get(), b.get()));
}

Val compare(llvm::CmpInst::Predicate on_integers, llvm::CmpInst::Predicate on_floats, Val a, Val b) {
  unify(a, b);
  if (a.shape().element == Element::Bit) on_integers = llvm::ICmpInst::getUnsignedPredicate(on_integers);
  return Val(ir().CreateCmp(a.shape().is_float() ? on_floats : on_integers, a.get(), b.get()));
}

llvm::Intrinsic::ID id_of(Intrinsic which) {
  namespace id = llvm::Intrinsic;
  constexpr std::array<id::ID, 14> ids{id::fabs, id::floor, id::ceil,  id::roundeven, id::trunc,
                                       id::sqrt, id::exp,   id::log,   id::tanh,      id::sin,
                                       id::cos,  id::pow,   id::atan2, id::copysign};
  return ids[static_cast<size_t>(which)];
}

llvm::BasicBlock* new_block(const char* name) {
  return llvm::BasicBlock::Create(ir().getContext(), name, &open->function);
}

llvm::FunctionType* signature(Element result, const std::vector<Val>& arguments) {
  std::vector<llvm::Type*> types;
  for (const Val value : arguments) types.push_back(value.get()->getType());
  return llvm::FunctionType::get(type_of(result), types, false);
}

llvm::Value* bits_of(const Mask& mask) { return mask ? mask->get() : nullptr; }

llvm::Function& start_function(llvm::Module& module, const std::string& name, llvm::Type* result,
                               std::span<const Element> arguments) {
  std::vector<llvm::Type*> types;
  for (const Element element : arguments) types.push_back(type_of(element, module.getContext()));
  auto* type = llvm::FunctionType::get(result, types, false);
  auto* function = llvm::cast<llvm::Function>(module.getOrInsertFunction(name, type).getCallee());
  function->setDoesNotThrow();
  open = std::make_unique<Open>(*function);
  open->has_fault.emplace(constant(Element::Bit, 0));
  return *function;
}

Val special_register(llvm::Intrinsic::ID id) { return zero_extend(Val(ir().CreateIntrinsic(id, {})), Element::I64); }

Element bits_type(Shape shape) { return shape.element_bytes() == 8 ? Element::I64 : Element::I32; }

Val ternary(llvm::Intrinsic::ID intrinsic, Val a, Val b, Val c) {
  unify(a, b);
  unify(a, c);
  unify(a, b);
  return Val(ir().CreateIntrinsic(intrinsic, {a.get()->getType()}, {a.get(), b.get(), c.get()}));
}

}  // namespace

int64_t Shape::element_bytes() const {
  constexpr std::array bytes{1, 1, 2, 4, 8, 2, 4, 8, 8};
  return bytes[static_cast<size_t>(element)];
}

llvm::Value* Val::from_integer(int64_t number) { return llvm::ConstantInt::getSigned(ir().getInt64Ty(), number); }

Val::Val(double number) : value_(llvm::ConstantFP::get(ir().getDoubleTy(), number)) {}

Shape Val::shape() const {
  const llvm::Type* type = value_->getType();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  auto element = Element::Bit;
  while (type_of(element) != type->getScalarType()) element = static_cast<Element>(static_cast<int>(element) + 1);
  return {element, vector ? static_cast<int>(vector->getNumElements()) : 1};
}

Function::Function(llvm::Module& module, const std::string& name, std::span<const Element> arguments) {
  start_function(module, name, llvm::Type::getInt32Ty(module.getContext()), arguments)
      .addFnAttr("prefer-vector-width", "512");
}

Function::Function(llvm::Module& module, const std::string& name, int pointers, int integers) {
  std::vector<Element> arguments(pointers + integers + 1, Element::Pointer);
  std::fill_n(arguments.begin() + pointers, integers, Element::I64);
  llvm::Function& function = start_function(module, name, llvm::Type::getVoidTy(module.getContext()), arguments);
  function.setCallingConv(llvm::CallingConv::PTX_Kernel);
  function.setConvergent();
  open->gpu_pointers = pointers;
}

Function::~Function() { open.reset(); }

void Function::finish() {
  const Val has_fault = open->has_fault->get();
  if (!is_on_gpu()) {
    ir().CreateRet(convert(has_fault, Element::I32).get());
    return;
  }
  const Val flag = argument(static_cast<int>(open->function.arg_size()) - 1);
  when(has_fault, [&] { store(constant(Element::I32, 1), flag); });
  ir().CreateRetVoid();
}

bool is_on_gpu() { return open->gpu_pointers.has_value(); }

llvm::IRBuilderBase& builder() { return ir(); }

Val argument(int index) { return Val(open->function.getArg(index)); }

Val word_of_argument(int array, int index, Element element) {
  if (is_on_gpu()) return argument((array * *open->gpu_pointers) + index);
  llvm::Value*& word = open->words[{array, index}];
  if (!word) {
    llvm::IRBuilder<>& entry = open->entry;
    llvm::LoadInst* loaded =
        entry.CreateLoad(type_of(element), entry.CreateConstGEP1_64(entry.getInt64Ty(), argument(array).get(), index));
    loaded->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(entry.getContext(), {}));
    word = loaded;
  }
  return Val(word);
}

void report_fault(Val condition) { open->has_fault->set(open->has_fault->get() | any(condition)); }

void call(const std::string& name, const std::vector<Val>& arguments) {
  llvm::FunctionCallee callee =
      open->function.getParent()->getOrInsertFunction(name, signature(Element::I32, arguments));
  call(Val(callee.getCallee()), Element::I32, arguments);
}

Val call(Val address, Element result, const std::vector<Val>& arguments) {
  std::vector<llvm::Value*> values;
  std::ranges::transform(arguments, std::back_inserter(values), &Val::get);
  llvm::CallInst* const made = ir().CreateCall(signature(result, arguments), address.get(), values);
  made->setDoesNotThrow();
  return Val(made);
}

void leave_with_fault() {
  ir().CreateRet(ir().getInt32(1));
  ir().SetInsertPoint(new_block("unreached"));
}

Val constant(Shape shape, double value) {
  llvm::Type* type = type_of(shape);
  if (shape.element == Element::Bit) return Val(llvm::ConstantInt::getBool(type, value != 0));
  return Val(shape.is_float() ? llvm::ConstantFP::get(type, value)
                              : llvm::ConstantInt::getSigned(type, static_cast<int64_t>(value)));
}

Val operator+(Val a, Val b) { return binary(Opcode::Add, Opcode::FAdd, a, b); }
Val operator-(Val a, Val b) { return binary(Opcode::Sub, Opcode::FSub, a, b); }
Val operator*(Val a, Val b) { return binary(Opcode::Mul, Opcode::FMul, a, b); }
Val operator/(Val a, Val b) { return binary(Opcode::SDiv, Opcode::FDiv, a, b); }
Val operator%(Val a, Val b) { return binary(Opcode::SRem, Opcode::FRem, a, b); }
Val operator&(Val a, Val b) { return binary(Opcode::And, Opcode::And, a, b); }
Val operator|(Val a, Val b) { return binary(Opcode::Or, Opcode::Or, a, b); }
Val operator^(Val a, Val b) { return binary(Opcode::Xor, Opcode::Xor, a, b); }
Val operator<<(Val a, Val b) { return binary(Opcode::Shl, Opcode::Shl, a, b); }
Val operator>>(Val a, Val b) { return binary(Opcode::AShr, Opcode::AShr, a, b); }
Val operator-(Val a) { return Val(a.shape().is_float() ? ir().CreateFNeg(a.get()) : ir().CreateNeg(a.get())); }
Val operator~(Val a) { return Val(ir().CreateNot(a.get())); }
Val equal(Val a, Val b) { return compare(llvm::CmpInst::ICMP_EQ, llvm::CmpInst::FCMP_OEQ, a, b); }
Val operator<(Val a, Val b) { return compare(llvm::CmpInst::ICMP_SLT, llvm::CmpInst::FCMP_OLT, a, b); }
Val operator<=(Val a, Val b) { return compare(llvm::CmpInst::ICMP_SLE, llvm::CmpInst::FCMP_OLE, a, b); }
Val is_within(Val index, Val size) { return compare(llvm::CmpInst::ICMP_ULT, llvm::CmpInst::FCMP_FALSE, index, size); }

Val select(Val condition, Val if_true, Val if_false) {
  unify(if_true, if_false);
  const int lanes = std::max(condition.lanes(), if_true.lanes());
  return Val(ir().CreateSelect(condition.get(), broadcast(if_true, lanes).get(), broadcast(if_false, lanes).get()));
}

Val multiply_add(Val a, Val b, Val c) { return ternary(llvm::Intrinsic::fmuladd, a, b, c); }

Val exact_multiply_add(Val a, Val b, Val c) { return ternary(llvm::Intrinsic::fma, a, b, c); }

Val intrinsic(Intrinsic which, Val a) { return Val(ir().CreateUnaryIntrinsic(id_of(which), a.get())); }

Val intrinsic(Intrinsic which, Val a, Val b) {
  unify(a, b);
  return Val(ir().CreateBinaryIntrinsic(id_of(which), a.get(), b.get()));
}

Val library_function(const std::string& name, Val a) {
  const llvm::FunctionCallee callee =
      open->function.getParent()->getOrInsertFunction(name, ir().getDoubleTy(), ir().getDoubleTy());
  return map_lanes(a, a, [&](Val x, Val /*same*/) { return Val(ir().CreateCall(callee, {x.get()})); });
}

Val convert(Val value, Element element) {
  const Shape from = value.shape();
  if (from.element == element) return value;
  if (element == Element::Bit) return ~equal(value, constant(from, 0));
  llvm::Type* type = type_of({element, from.lanes});
  const auto opcode = llvm::CastInst::getCastOpcode(value.get(), from.element != Element::Bit, type, true);
  return Val(ir().CreateCast(opcode, value.get(), type));
}

Val zero_extend(Val value, Element element) {
  return Val(ir().CreateZExt(value.get(), type_of({element, value.lanes()})));
}

Val bit_cast(Val value, Element element) {
  return Val(ir().CreateBitCast(value.get(), type_of({element, value.lanes()})));
}

Val broadcast(Val value, int lanes) {
  return value.lanes() == lanes ? value : Val(ir().CreateVectorSplat(lanes, value.get()));
}

Val iota(Element element, int lanes) { return Val(ir().CreateStepVector(type_of({element, lanes}))); }

Val first_lanes(Val count, int lanes) { return iota(Element::I32, lanes) < convert(min(count, lanes), Element::I32); }

Val pick_lanes(Val a, Val b, std::span<const int> lanes) {
  return Val(ir().CreateShuffleVector(a.get(), b.get(), llvm::ArrayRef(lanes.data(), lanes.size())));
}

Val lane(Val vector, int index) {
  return vector.lanes() == 1 ? vector : Val(ir().CreateExtractElement(vector.get(), index));
}

Val fold_lanes(Val vector, const std::function<Val(Val, Val)>& combine) {
  while (vector.lanes() > 2) {
    std::vector<int> lanes(vector.lanes());
    std::iota(lanes.begin(), lanes.end(), 0);
    const size_t half = lanes.size() / 2;
    const Val low = pick_lanes(vector, vector, std::span(lanes).first(half));
    vector = combine(low, pick_lanes(vector, vector, std::span(lanes).last(half)));
  }
  if (vector.lanes() == 1) return vector;
  const Val first = lane(vector, 0);
  return combine(first, lane(vector, 1));
}

Val any(Val bits) { return bits.lanes() == 1 ? bits : Val(ir().CreateOrReduce(bits.get())); }

Val map_lanes(Val a, Val b, const std::function<Val(Val, Val)>& function) {
  unify(a, b);
  if (a.lanes() == 1) return function(a, b);
  llvm::Value* result = a.get();
  for (int i = 0; i < a.lanes(); ++i) {
    const Val first = lane(a, i);
    result = ir().CreateInsertElement(result, function(first, lane(b, i)).get(), i);
  }
  return Val(result);
}

Val offset(Val pointer, Val index, int64_t element_bytes) {
  return Val(ir().CreateGEP(llvm::ArrayType::get(ir().getInt8Ty(), element_bytes), pointer.get(), index.get()));
}

Val load(Shape shape, Val pointer, const Mask& mask) {
  llvm::Type* type = type_of(shape);
  llvm::Constant* zeros = llvm::Constant::getNullValue(type);
  if (pointer.lanes() > 1)
    return Val(ir().CreateMaskedGather(type, pointer.get(), alignment_of(shape, pointer), bits_of(mask), zeros));
  if (mask && shape.lanes > 1)
    return Val(ir().CreateMaskedLoad(type, pointer.get(), alignment_of(shape, pointer), mask->get(), zeros));
  return Val(ir().CreateAlignedLoad(type, pointer.get(), alignment_of(shape, pointer)));
}

void store(Val value, Val pointer, const Mask& mask) {
  const llvm::Align alignment = alignment_of(value.shape(), pointer);
  if (pointer.lanes() > 1) {
    ir().CreateMaskedScatter(value.get(), pointer.get(), alignment, bits_of(mask));
  } else if (mask && value.lanes() > 1) {
    ir().CreateMaskedStore(value.get(), pointer.get(), alignment, mask->get());
  } else {
    ir().CreateAlignedStore(value.get(), pointer.get(), alignment);
  }
}

void prefetch(Val pointer) {
  constexpr int for_reading = 0;
  constexpr int second_level = 2;
  constexpr int data_cache = 1;
  ir().CreateIntrinsic(
      llvm::Intrinsic::prefetch, {pointer.get()->getType()},
      {pointer.get(), ir().getInt32(for_reading), ir().getInt32(second_level), ir().getInt32(data_cache)});
}

Val stack_memory(int64_t bytes) {
  llvm::AllocaInst* memory = open->entry.CreateAlloca(llvm::ArrayType::get(ir().getInt8Ty(), bytes));
  memory->setAlignment(llvm::Align(vector_alignment));
  return Val(memory);
}

Variable::Variable(Val initial) : shape_(initial.shape()), slot_(open->entry.CreateAlloca(initial.get()->getType())) {
  set(initial);
}

void Variable::set(Val value) const { store(broadcast(value, shape_.lanes), slot_); }

void when(Val condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  const std::array branches{std::pair(new_block("then"), &then), std::pair(new_block("else"), &otherwise)};
  llvm::BasicBlock* after = new_block("joined");
  ir().CreateCondBr(condition.get(), branches[0].first, branches[1].first);
  for (const auto& [block, body] : branches) {
    ir().SetInsertPoint(block);
    if (*body) (*body)();
    ir().CreateBr(after);
  }
  ir().SetInsertPoint(after);
}

void while_loop(const std::function<Val()>& condition, const std::function<void()>& body) {
  llvm::BasicBlock* inside = new_block("loop");
  llvm::BasicBlock* after = new_block("done");
  ir().CreateCondBr(condition().get(), inside, after);
  ir().SetInsertPoint(inside);
  body();
  ir().CreateCondBr(condition().get(), inside, after);
  ir().SetInsertPoint(after);
}

void loop(Val begin, Val end, Val step, const std::function<void(Val)>& body) {
  const Variable index(begin);
  while_loop([&] { return index.get() < end; },
             [&] {
               const Val current = index.get();
               body(current);
               index.set(Val(ir().CreateNSWAdd(current.get(), step.get())));
             });
}

void vector_loop(Val begin, Val end, int lanes, bool is_whole, const std::function<void(Val, const Mask&)>& body) {
  const Val whole_end = is_whole ? end : end - ((end - begin) & (lanes - 1));
  const auto whole_vectors = [&] { loop(begin, whole_end, lanes, [&](Val index) { body(index, {}); }); };
  if (is_whole) {
    whole_vectors();
    return;
  }
  // Quick code takes all vectors in the masked form, and so has the body once.
  const Val is_final(ir().CreateCall(open->function.getParent()->getOrInsertFunction(is_final_code, ir().getInt1Ty())));
  when(is_final, whole_vectors);
  const Variable next(select(is_final, whole_end, begin));
  Val may_enter = constant(Element::Bit, 1);
  while_loop([&] { return may_enter & (next.get() < end); },
             [&] {
               const Val index = next.get();
               body(index, first_lanes(end - index, lanes));
               next.set(index + lanes);
               may_enter = ~is_final;
             });
}

Val thread_in_block() { return special_register(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x); }

Val block_in_grid() { return special_register(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x); }

Val read_in_warp(Val value, Val source) {
  const auto read_word = [&](Val word) {
    llvm::Value* const everyone = constant(Element::I32, -1).get();
    return Val(ir().CreateIntrinsic(llvm::Intrinsic::nvvm_shfl_sync_idx_i32, {},
                                    {everyone, convert(word, Element::I32).get(), convert(source, Element::I32).get(),
                                     ir().getInt32(warp_size - 1)}));
  };
  const Element element = value.shape().element;
  if (element == Element::Bit) return convert(read_word(value), element);
  const Val bits = bit_cast(value, bits_type(element));
  const Val low = read_word(bits);
  if (bits.shape() == Element::I32) return bit_cast(low, element);
  const Val high = zero_extend(read_word(bits >> 32), Element::I64) << 32;
  return bit_cast(high | zero_extend(low, Element::I64), element);
}

void synchronize_block() {
  ir().CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all, {}, {ir().getInt32(0)});
}

Val shared_memory(int64_t bytes) {
  constexpr unsigned shared_space = 3;
  llvm::Type* type = llvm::ArrayType::get(ir().getInt8Ty(), bytes);
  auto* memory = new llvm::GlobalVariable(*open->function.getParent(), type, false, llvm::GlobalValue::InternalLinkage,
                                          llvm::UndefValue::get(type), "block_memory", nullptr,
                                          llvm::GlobalValue::NotThreadLocal, shared_space);
  memory->setAlignment(llvm::Align(vector_alignment));
  return Val(ir().CreateAddrSpaceCast(memory, type_of(Element::Pointer)));
}

void atomic_add(Val value, Val pointer) {
  ir().CreateAtomicRMW(value.shape().is_float() ? llvm::AtomicRMWInst::FAdd : llvm::AtomicRMWInst::Add, pointer.get(),
                       value.get(), {}, llvm::AtomicOrdering::Monotonic,
                       ir().getContext().getOrInsertSyncScopeID("device"));
}

void atomic_update(Element element, Val pointer, const std::function<Val(Val)>& update) {
  const Variable seen(load(bits_type(element), pointer));
  const Variable is_done(constant(Element::Bit, 0));
  const auto attempt = [&] {
    const Val expected = seen.get();
    const Val wanted = bit_cast(update(bit_cast(expected, element)), bits_type(element));
    llvm::Value* outcome =
        ir().CreateAtomicCmpXchg(pointer.get(), expected.get(), wanted.get(), {}, llvm::AtomicOrdering::Monotonic,
                                 llvm::AtomicOrdering::Monotonic, ir().getContext().getOrInsertSyncScopeID("device"));
    seen.set(Val(ir().CreateExtractValue(outcome, 0)));
    is_done.set(Val(ir().CreateExtractValue(outcome, 1)));
  };
  while_loop([&] { return ~is_done.get(); }, attempt);
}

}  // namespace relight::emit
