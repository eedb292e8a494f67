#include "backends/codegen/routine.h"

#include <llvm/Support/xxhash.h>

#include <array>

namespace relight {
namespace {

using emit::Element;
using emit::Val;

/// The arguments of a `KernelFunction`.
enum KernelArgument : uint8_t { Operands, ParameterWords, Begin, End, Scratch };

constexpr int64_t variable_mark = INT64_MIN;

}  // namespace

Extent::operator Val() const {
  return is_fixed() ? Val(value_) : emit::word_of_argument(ParameterWords, parameter_, Element::I64);
}

KernelDescription::KernelDescription(std::string kind) : kind_(std::move(kind)), key_(kind_) {
  constexpr size_t usual_words = 128;
  key_.reserve(usual_words * sizeof(int64_t));
  parameters_.reserve(usual_words / 4);
}

std::string KernelDescription::name() const {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits({reinterpret_cast<const uint8_t*>(key_.data()), key_.size()});
  return fmt::format("{}_{:016x}{:016x}", kind_, hash.high64, hash.low64);
}

void KernelCode::emit(llvm::Module& module) const {
  constexpr std::array arguments{Element::Pointer, Element::Pointer, Element::I64, Element::I64, Element::Pointer};
  emit::Function function(module, name(), arguments);
  emit_tasks(emit::argument(Begin), emit::argument(End));
  function.finish();
}

Extent KernelDescription::variable(Size value) {
  add_to_key(variable_mark);
  parameters_.add(value);
  return {value, static_cast<int>(parameters_.size() - 1)};
}

Extent KernelDescription::variable_bits(int64_t bits) {
  add_to_key(variable_mark);
  parameters_.add_bits(bits);
  return {0, static_cast<int>(parameters_.size() - 1)};
}

int KernelDescription::add_parameters(const std::vector<Size>& values) {
  const auto first = static_cast<int>(parameters_.size());
  structural(values.size());
  for (const Size value : values) parameters_.add(value);
  return first;
}

int KernelCode::add_operand(KernelCall::Operand operand) {
  call_.operands.push_back(std::move(operand));
  return structural(static_cast<int>(call_.operands.size() - 1));
}

Extent KernelCode::add_scratch(Size bytes) {
  return variable(std::exchange(call_.scratch_bytes, call_.scratch_bytes + round_up(bytes, Storage::alignment)));
}

Val KernelDescription::operand_pointer(int operand) {
  return emit::word_of_argument(Operands, operand, Element::Pointer);
}

Val KernelCode::table_pointer(Extent table) {
  return emit::offset(emit::argument(ParameterWords), table.parameter_, sizeof(int64_t));
}

Val KernelCode::scratch_pointer(Extent offset) { return emit::offset(emit::argument(Scratch), offset, 1); }

std::vector<Val> unravel(Val index, std::span<const Extent> sizes) {
  std::vector<Val> indices(sizes.size(), index);
  for (size_t dim = sizes.size(); dim-- > 1;) {
    indices[dim - 1] = indices[dim] / sizes[dim];
    indices[dim] = indices[dim] - (indices[dim - 1] * sizes[dim]);
  }
  return indices;
}

std::pair<Val, Val> even_share(Val index, Val parts, Val total) {
  const Val first = index * total / parts;
  return {first, ((index + 1) * total / parts) - first};
}

Val dot(std::span<const Val> indices, std::span<const Extent> strides) {
  Val sum = 0;
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    if (!strides[dim].is(0)) sum = sum + (indices[dim] * strides[dim]);
  }
  return sum;
}

}  // namespace relight
