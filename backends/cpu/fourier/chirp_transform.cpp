#include "backends/cpu/fourier/chirp_transform.h"

#include "backends/cpu/fourier/complex_vectors.h"

namespace relight::cpu {

using namespace emit;

ChirpTransform::ChirpTransform(Shape vector)
    : vector_(vector), butterflies_(vector), key_(fmt::format("chirp_{}x{}", vector.lanes, vector.element_bytes())) {}

void ChirpTransform::emit_call(const Butterflies::Call& call, Val count) const {
  emit::call(key_, {call.numbers, call.spare, call.points, call.schedule, call.roots, count});
}

void ChirpTransform::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, Pointer, I64, Pointer, Pointer, I64});
  const Val period = argument(2);
  const Val count = argument(5);
  Butterflies::Call call{argument(0), argument(1), period, argument(3), argument(4), period};
  const Slots numbers{call.numbers, vector_};
  const Slots spare{call.spare, vector_};
  const Slots filter = Slots{call.roots, vector_.element}.from(period);
  const Slots chirp = filter.from(period);

  loop(count, [&](Val i) {
    const Val place = Butterflies::place_of(call.schedule, i);
    numbers.set(place, numbers.get(place) * chirp.get(i));
  });
  loop(count, period, 1,
       [&](Val i) { numbers.set(Butterflies::place_of(call.schedule, i), {numbers.zero(), numbers.zero()}); });
  butterflies_.emit_call(call);

  // The way back is the forward transform between two conjugations.
  loop(period, [&](Val i) {
    spare.set(Butterflies::place_of(call.schedule, i), (numbers.get(i) * filter.get(i)).conjugate());
  });
  std::swap(call.numbers, call.spare);
  butterflies_.emit_call(call);
  loop(count, [&](Val i) { numbers.set(i, spare.get(i).conjugate() * chirp.get(i)); });
  function.finish();
}

}  // namespace relight::cpu
