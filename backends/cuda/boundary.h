#pragma once

#include <functional>

#include "backends/gpu_stream.h"
#include "ir/values/ivalue.h"

/// How values enter and leave a model on a GPU.
namespace relight {

/// Has `call` run a method on `gpu`. It waits for the work, unless a `StreamScope` names a stream for it. The first of
/// `arguments` is the state.
///
/// Tensors on the host are copied to the GPU, and back if the method wrote to them. The tensors of the result lie on
/// the GPU if an argument did, and else on the host.
IValue call_on_gpu(Device gpu, Args arguments, const std::function<IValue(Args)>& call);

/// A storage over another library's memory, whose contents are ready in the order of `stream`. It lets go of `owner`
/// once the memory can be used again on that stream.
std::shared_ptr<Storage> borrow_from(GpuStream stream, std::byte* data, int64_t bytes, std::shared_ptr<void> owner);

/// Whether a stream is known to outlive a loan.
enum class StreamLife : uint8_t { Lasting, Unknown };

/// Has `stream` wait for the contents of `storage`. The memory is safe for all work that is put on that stream while
/// the result lives. Unless the stream is lasting, the end of the loan waits for the whole GPU.
std::shared_ptr<void> lend_to(void* stream, StreamLife life, const std::shared_ptr<Storage>& storage);

}  // namespace relight
