#pragma once

#include <string>

#include "ir/values/scalar.h"

/// A `Scalar` holds the upper half of UInt64 wrapped around, as negative integers. These undo that, for a number that
/// was loaded from an element of `dtype`.
namespace relight {

inline bool is_wrapped(const Scalar& element, DType dtype) { return dtype == DType::UInt64 && element.to_int() < 0; }

/// The element itself, or the nearest float if no integer holds it.
inline Scalar element_value(const Scalar& element, DType dtype) {
  return is_wrapped(element, dtype) ? Scalar(static_cast<double>(static_cast<uint64_t>(element.to_int()))) : element;
}

/// It is exact.
inline std::string element_text(const Scalar& element, DType dtype) {
  return is_wrapped(element, dtype) ? std::to_string(static_cast<uint64_t>(element.to_int())) : to_string(element);
}

/// Throws if no TorchScript number holds the element exactly.
inline Scalar exact_element(const Scalar& element, DType dtype) {
  if (is_wrapped(element, dtype))
    fail("{} cannot be converted to an int without overflow", element_text(element, dtype));
  return element;
}

}  // namespace relight
