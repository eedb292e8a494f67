#pragma once

#include "runtime/cpp_function.h"

/// The Quantized keys: what `aten` operators do with quantized tensors.
///
/// Their kernels compute nothing themselves. They call operators on the plain integers, so under capture they run
/// first, and the graph holds no quantized tensor. A view or a composite without a kernel here runs its definition;
/// any other operator fails.
namespace relight {

/// Returns null if `op` has none of its own.
const CppFunction* quantized_kernel(const Operator& op);

/// Whether a call has arguments that only the definition of `op` or its quantized kernel can take apart.
bool has_quantized_arguments(DispatchKeySet keys, Args args);

}  // namespace relight
