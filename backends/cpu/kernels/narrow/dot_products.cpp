#include "backends/cpu/kernels/narrow/dot_products.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>

namespace relight::cpu {
namespace {

using namespace emit;

/// A vector of `element`s with as many bits as `vector`.
llvm::Type* vector_like(Val vector, llvm::Type* element) {
  const int64_t bits = 8 * vector.shape().element_bytes() * vector.lanes();
  return llvm::FixedVectorType::get(element, bits / element->getScalarSizeInBits());
}

/// The same bits as a vector of other integers.
Val regrouped(Val vector, Element element) {
  llvm::Type* const integer = builder().getIntNTy(8 * Shape(element).element_bytes());
  return Val(builder().CreateBitCast(vector.get(), vector_like(vector, integer)));
}

/// Calls an intrinsic that takes the sums, and then `a` and `b` as vectors of another type.
Val dot_instruction(const std::string& name, llvm::ArrayRef<llvm::Type*> overloads, Val a, Val b, Val sums) {
  llvm::Function* const callee = llvm::Intrinsic::getOrInsertDeclaration(
      builder().GetInsertBlock()->getModule(), llvm::Intrinsic::lookupIntrinsicID(name), overloads);
  const auto operand = [&](Val words, int index) {
    return builder().CreateBitCast(words.get(), callee->getArg(index)->getType());
  };
  return Val(builder().CreateCall(callee, {sums.get(), operand(a, 1), operand(b, 2)}));
}

/// x86 has an intrinsic for each width of vectors.
Val x86_dot(const std::string& stem, Val a, Val b, Val sums) {
  return dot_instruction(fmt::format("llvm.x86.{}.{}", stem, 32 * sums.lanes()), {}, a, b, sums);
}

Val neon_dot(const std::string& name, llvm::Type* element, Val a, Val b, Val sums) {
  return dot_instruction("llvm.aarch64.neon." + name, {sums.get()->getType(), vector_like(a, element)}, a, b, sums);
}

/// For an instruction whose operands commute. Only the last can be one lane of a register, so a broadcast goes there.
Val commuting_neon_dot(const std::string& name, llvm::Type* element, Val a, Val b, Val sums) {
  if (llvm::isSplatValue(a.get())) std::swap(a, b);
  return neon_dot(name, element, a, b, sums);
}

/// Adds each two neighbouring 16-bit integers to a lane of `sums`, in the form that becomes `sadalp`.
Val neon_add_pairs(Val halves, Val sums) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID("llvm.aarch64.neon.saddlp");
  return sums + Val(builder().CreateIntrinsic(id, {sums.get()->getType(), halves.get()->getType()}, {halves.get()}));
}

/// The sum of each two neighbouring products of 16-bit integers, in the form that becomes `pmaddwd`.
Val paired_products(Val a, Val b) {
  const Val products = convert(a, Element::I32) * convert(b, Element::I32);
  const auto every_other = [&](int first) {
    std::vector<int> lanes;
    for (int lane = first; lane < products.lanes(); lane += 2) lanes.push_back(lane);
    return pick_lanes(products, products, lanes);
  };
  const Val even = every_other(0);
  return even + every_other(1);
}

/// No machine without AVX2 has vectors as wide.
constexpr int avx2_words = 8;

/// One of AVX2's instructions that add neighbouring products of `element`s, on as many of its vectors as the words `a`
/// and `b` fill.
Val avx2_products(llvm::StringRef name, Element element, Val a, Val b) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(name);
  std::vector<llvm::Value*> parts;
  for (int first = 0; first < a.lanes(); first += avx2_words) {
    const auto part = [&](Val words) {
      return regrouped(pick_lanes(words, words, llvm::createSequentialMask(first, avx2_words, 0)), element).get();
    };
    parts.push_back(builder().CreateIntrinsic(id, {}, {part(a), part(b)}));
  }
  return Val(parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder(), parts));
}

}  // namespace

Val DotProducts::unsigned_operand(Val words) const {
  constexpr auto top_bits = static_cast<int32_t>(0x80808080);
  return centers_bytes() ? words ^ top_bits : words;
}

Val DotProducts::of_bytes(Val a, Val b, Val sums) const {
  if (centers_bytes()) return commuting_neon_dot("sdot", builder().getInt8Ty(), a, b, sums);
  if (has_byte_instruction())
    return is_arm_ ? neon_dot("usdot", builder().getInt8Ty(), a, b, sums) : x86_dot("avx512.vpdpbusd", a, b, sums);
  // The product of two bytes fits 16 bits, but the sum of two such does not: `pmaddubsw` would saturate.
  const auto add_products = [&](Val left, Val right) {
    sums = is_arm_ ? neon_add_pairs(left * right, sums) : sums + paired_products(left, right);
  };
  for (Val* words : {&a, &b}) *words = regrouped(*words, Element::I16);
  const Val low = a & 0xFF;
  const Val high = (a >> 8) & 0xFF;
  add_products(low, (b << 8) >> 8);
  add_products(high, b >> 8);
  return sums;
}

Val DotProducts::of_nibbles(Val a, Val b, Val sums) const {
  Val halves = regrouped(sums, Element::I16);
  if (sums.lanes() >= avx2_words) {
    halves = halves + avx2_products("llvm.x86.avx2.pmadd.ub.sw", Element::I8, a, b);
  } else {
    for (Val* words : {&a, &b}) *words = regrouped(*words, Element::I16);
    halves = halves + ((a & 0xFF) * ((b << 8) >> 8));
    halves = halves + ((a >> 8) * (b >> 8));
  }
  return regrouped(halves, Element::I32);
}

Val DotProducts::of_halves(Val a, Val b, Val sums) const {
  if (sums.lanes() >= avx2_words) return sums + avx2_products("llvm.x86.avx2.pmadd.wd", Element::I16, a, b);
  return sums + paired_products(regrouped(a, Element::I16), regrouped(b, Element::I16));
}

Val DotProducts::of_bfloat16(Val a, Val b, Val sums) const {
  return is_arm_ ? commuting_neon_dot("bfdot", builder().getBFloatTy(), a, b, sums)
                 : x86_dot("avx512bf16.dpbf16ps", a, b, sums);
}

}  // namespace relight::cpu
