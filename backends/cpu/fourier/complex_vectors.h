#pragma once

#include "backends/emit.h"

/// Complex arithmetic in generated code, with a signal in each lane.
namespace relight::cpu {

/// Its parts are vectors, or scalars that serve all lanes.
struct ComplexVal {
  ComplexVal conjugate() const { return {real, -imaginary}; }
  ComplexVal times_i() const { return {-imaginary, real}; }

  emit::Val real;
  emit::Val imaginary;
};

inline ComplexVal operator+(const ComplexVal& a, const ComplexVal& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

inline ComplexVal operator-(const ComplexVal& a, const ComplexVal& b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}

inline ComplexVal operator*(const ComplexVal& a, emit::Val factor) { return {a.real * factor, a.imaginary * factor}; }

/// Returns `a * factor + sum`.
inline ComplexVal multiply_add(const ComplexVal& a, emit::Val factor, const ComplexVal& sum) {
  return {multiply_add(a.real, factor, sum.real), multiply_add(a.imaginary, factor, sum.imaginary)};
}

inline ComplexVal operator*(const ComplexVal& a, const ComplexVal& b) {
  return multiply_add(a.times_i(), b.imaginary, a * b.real);
}

class ComplexVariable {
 public:
  explicit ComplexVariable(const ComplexVal& initial) : real_(initial.real), imaginary_(initial.imaginary) {}

  ComplexVal get() const { return {real_.get(), imaginary_.get()}; }
  void set(const ComplexVal& value) const {
    real_.set(value.real);
    imaginary_.set(value.imaginary);
  }

 private:
  emit::Variable real_;
  emit::Variable imaginary_;
};

/// Memory as an array of *slots* of one shape. A complex number takes two, of which the real part is the first.
struct Slots {
  int64_t slot_bytes() const { return shape.element_bytes() * shape.lanes; }
  emit::Val address(emit::Val slot) const { return emit::offset(start, slot, slot_bytes()); }
  emit::Val load(emit::Val slot) const { return emit::load(shape, address(slot)); }
  void store(emit::Val slot, emit::Val value) const { emit::store(broadcast(value, shape.lanes), address(slot)); }
  emit::Val zero() const { return constant(shape, 0); }

  /// The slots from complex number `index` on.
  Slots from(emit::Val index) const { return {emit::offset(start, index, 2 * slot_bytes()), shape}; }
  ComplexVal get(emit::Val index) const {
    const Slots number = from(index);
    return {number.load(0), number.load(1)};
  }
  void set(emit::Val index, const ComplexVal& value) const {
    const Slots number = from(index);
    number.store(0, value.real);
    number.store(1, value.imaginary);
  }

  emit::Val start;
  emit::Shape shape;
};

}  // namespace relight::cpu
