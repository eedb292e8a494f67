#include "backends/cuda/kernels/attention/instructions.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/NVPTXAddrSpace.h>

#include <numbers>

namespace relight::cuda {
namespace {

using namespace emit;
namespace id = llvm::Intrinsic;

llvm::Value* in_space(Val pointer, unsigned space) {
  return builder().CreateAddrSpaceCast(pointer.get(), builder().getPtrTy(space));
}

Val as_word(llvm::Value* value) { return Val(builder().CreateBitCast(value, builder().getInt32Ty())); }

std::vector<Val> members_of(llvm::Value* results) {
  std::vector<Val> members;
  for (unsigned i = 0; i < results->getType()->getStructNumElements(); ++i)
    members.emplace_back(builder().CreateExtractValue(results, i));
  return members;
}

void call_mma(id::ID mma, std::span<const Val> left, std::span<const Val> right, std::span<Val> sums) {
  llvm::IRBuilderBase& builder = emit::builder();
  llvm::Function* const callee = id::getOrInsertDeclaration(builder.GetInsertBlock()->getModule(), mma);
  std::vector<llvm::Value*> arguments;
  for (const std::span<const Val> fragment : {left, right, std::span<const Val>(sums)}) {
    for (const Val value : fragment)
      arguments.push_back(builder.CreateBitCast(value.get(), callee->getArg(arguments.size())->getType()));
  }
  llvm::CallInst* const call = builder.CreateCall(callee, arguments);
  call->setConvergent();  // The intrinsic is not, and could sink into a branch that only some threads take.
  std::ranges::copy(members_of(call), sums.begin());
}

}  // namespace

Val recut(Val vector, Element element) {
  const auto lanes = static_cast<int>(vector.lanes() * vector.shape().element_bytes() / Shape(element).element_bytes());
  return Val(builder().CreateBitCast(vector.get(), constant({element, lanes}, 0).get()->getType()));
}

Val larger_number(Val a, Val b) { return Val(builder().CreateMaxNum(a.get(), b.get())); }

Val quick_exp(Val x) {
  return Val(builder().CreateUnaryIntrinsic(id::nvvm_ex2_approx_ftz, (x * std::numbers::log2e).get()));
}

void start_copy(Val to, Val from, Val is_wanted) {
  const Val bytes = select(is_wanted, constant(Element::I32, chunk_bytes), 0);
  builder().CreateIntrinsic(id::nvvm_cp_async_cg_shared_global_16_s, {},
                            {in_space(to, llvm::NVPTXAS::ADDRESS_SPACE_SHARED),
                             in_space(from, llvm::NVPTXAS::ADDRESS_SPACE_GLOBAL), bytes.get()});
}

void finish_copies() { builder().CreateIntrinsic(id::nvvm_cp_async_wait_all, {}); }

Val round_to_tf32(Val number) { return Val(builder().CreateIntrinsic(id::nvvm_f2tf32_rna, {}, {number.get()})); }

Val round_pair(DType dtype, Val first, Val second) {
  llvm::IRBuilderBase& builder = emit::builder();
  llvm::Value* const pair = builder.CreateInsertElement(broadcast(first, 2).get(), second.get(), 1);
  llvm::Type* const half = dtype == DType::Half ? builder.getHalfTy() : builder.getBFloatTy();
  return as_word(builder.CreateFPTrunc(pair, llvm::FixedVectorType::get(half, 2)));
}

std::vector<Val> load_transposed(Val source) {
  llvm::Value* const address = in_space(source, llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
  return members_of(
      builder().CreateIntrinsic(id::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16, {address->getType()}, {address}));
}

void multiply_fragments(DType dtype, bool is_ampere, std::span<const Val> left, std::span<const Val> right,
                        std::span<Val> sums) {
  if (dtype == DType::Float) return call_mma(id::nvvm_mma_m16n8k8_row_col_tf32, left, right, sums);
  if (dtype == DType::BFloat16) return call_mma(id::nvvm_mma_m16n8k16_row_col_bf16, left, right, sums);
  if (is_ampere) return call_mma(id::nvvm_mma_m16n8k16_row_col_f32_f32, left, right, sums);
  call_mma(id::nvvm_mma_m16n8k8_row_col_f32_f32, left.first(2), right.first(1), sums);
  call_mma(id::nvvm_mma_m16n8k8_row_col_f32_f32, left.last(2), right.last(1), sums);
}

}  // namespace relight::cuda
