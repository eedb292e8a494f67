#pragma once

#include <span>
#include <vector>

#include "api/c/relight.h"
#include "ir/values/ivalue.h"

namespace relight::c {

/// A tensor over the caller's memory, whose storage `is_borrowed`. Throws an `ErrorKind::Usage` error if the
/// description is wrong.
Tensor borrow(const relight_tensor& description);
/// The same for an array, such as "inputs". An error names the one at fault.
std::vector<Tensor> borrow_all(const relight_tensor* descriptions, size_t count, std::string_view name);

/// It points into `tensor`.
relight_tensor describe(const Tensor& tensor);

/// Copies the tensors in `value`, in order and depth first. Throws before any write unless `outputs` agree with them in
/// number, types and sizes.
void copy_tensors(const IValue& value, std::span<const Tensor> outputs);

}  // namespace relight::c
