#include "backends/cpu/fourier/transposer.h"

#include "backends/cpu/kernels/packing.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// The routine transposes one square after another. The steps say how far each lies from the one before, for each of
/// its rows. Steps and strides count elements.
enum TransposerArgument : uint8_t { SourceRows, SourceStep, Count, Target, TargetStride, TargetStep };

}  // namespace

Transposer::Transposer(Shape vector)
    : vector_(vector), key_(fmt::format("transpose_{}x{}", vector.lanes, vector.element_bytes())) {}

Val Transposer::emit_addresses(const std::function<Val(Val)>& row) const {
  const Val addresses = stack_memory(vector_.lanes * int64_t{sizeof(void*)});
  loop(vector_.lanes, [&](Val lane) { store(row(lane), offset(addresses, lane, sizeof(void*))); });
  return addresses;
}

void Transposer::emit_from_rows(const std::function<Val(Val)>& row, Val count, Val vectors) const {
  call(key_, {emit_addresses(row), 1, count, vectors, vector_.lanes, vector_.lanes});
}

void Transposer::emit_to_rows(Val vectors, Val count, Val rows, Val stride) const {
  const int lanes = vector_.lanes;
  const Val addresses = emit_addresses([&](Val row) { return offset(vectors, row * lanes, vector_.element_bytes()); });
  call(key_, {addresses, lanes, (count + (lanes - 1)) & -lanes, rows, stride, 1});
}

void Transposer::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, I64, I64, Pointer, I64, I64});
  const int lanes = vector_.lanes;
  const int64_t bytes = vector_.element_bytes();
  loop(0, argument(Count), lanes, [&](Val done) {
    const Val left = argument(Count) - done;
    const Val mask = first_lanes(left, lanes);
    std::vector<Val> square;
    for (int row = 0; row < lanes; ++row) {
      const Val source = load(Pointer, offset(argument(SourceRows), row, sizeof(void*)));
      square.push_back(load(vector_, offset(source, done * argument(SourceStep), bytes), mask));
    }
    transpose(square);
    Val target = offset(argument(Target), done * argument(TargetStep), bytes);
    for (const Val column : square) {
      store(column, target);
      target = offset(target, argument(TargetStride), bytes);
    }
  });
  function.finish();
}

}  // namespace relight::cpu
