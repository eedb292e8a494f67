#pragma once

#include <string_view>

#include "ir/values/ivalue.h"

/// The functions by which a pickle builds tensors, and the NumPy arrays that stand for the tensors of some devices.
/// Whatever device they name, the tensor is on the host. Python attributes of a tensor are dropped.
namespace relight {

using PickleConstructor = IValue (*)(Args);

/// One argument of a constructor. Throws if the pickle gave too few.
const IValue& constructor_argument(Args args, size_t index);

/// The constructor that a global such as `torch._utils._rebuild_tensor_v2` names, or null. Where a constructor or a
/// class is an argument of another, it is passed as its name.
PickleConstructor find_tensor_constructor(std::string_view global);

/// Whether a global names a class whose instances are plain tensors, such as `torch.Tensor`.
bool is_tensor_class(std::string_view global);

/// Completes a NumPy array, which is a tensor here, or its element type, which is a string such as `f4`.
void set_numpy_state(const IValue& object, Args state);

/// Throws the error for a tensor that was saved without elements, where elements are needed.
[[noreturn]] void refuse_meta_tensor();

}  // namespace relight
