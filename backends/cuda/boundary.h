#pragma once

#include <functional>

#include "ir/values/ivalue.h"

/// How values enter and leave a model on a GPU.
namespace relight {

/// Has `call` run a method on `gpu`, and waits for its work. The first of `arguments` is the state.
///
/// Tensors on the host are copied to the GPU, and back if the method wrote to them. The tensors of the result lie on
/// the GPU if an argument did, and else on the host.
IValue call_on_gpu(Device gpu, Args arguments, const std::function<IValue(Args)>& call);

/// Waits until all streams of `gpu` are idle.
void drain_gpu(Device gpu) noexcept;

}  // namespace relight
