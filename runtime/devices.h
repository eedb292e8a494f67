#pragma once

#include <optional>

#include "runtime/dispatch/operator.h"

/// Tensors that are not in the host's memory: those on a GPU, those of a backend that a plug-in adds, and fake ones.
///
/// A backend needs a fallback, and kernels for two primitives:
///
///     relight::allocate(int bytes, Device device) -> Tensor        // A vector of that many Bytes.
///     relight::copy_bytes(Tensor(a!) self, Tensor source) -> ()    // Two such vectors, on the backend or the host.
namespace relight {

/// The position of the argument `device`, which factories and conversions have.
std::optional<size_t> device_argument(const Operator& op);

/// `tensor` if it is on `device`, and else a copy there with the same strides.
Tensor placed_on(const Tensor& tensor, Device device);
/// The same for a `device` that a model names. To a model, all default devices are one.
Tensor to_device(const Tensor& tensor, Device device);
/// Where a model sees `tensor`. To it, its GPU is the CPU: it takes the same branches on both, and code that insists on
/// the CPU for some tensors, as that of packed sequences does, finds them there.
Device observed_device(const Tensor& tensor);

/// All of `storage`, as a vector of Bytes.
Tensor bytes_of(const std::shared_ptr<Storage>& storage);
/// A copy of all of `storage` on `device`, which is the CPU or a GPU.
std::shared_ptr<Storage> copy_storage(const std::shared_ptr<Storage>& storage, Device device);
/// `tensor` over another storage with the same contents.
Tensor with_storage(const Tensor& tensor, std::shared_ptr<Storage> storage);

/// Copies the memory from the first element of `from` to its last. Both have the same type, sizes and strides.
void copy_span(const Tensor& to, const Tensor& from);

/// A fallback for a backend: copies the arguments to the host, calls the CPU kernel, and copies back the results and
/// what it wrote.
IValue cpu_fallback(const Operator& op, DispatchKeySet keys, Args args);

/// The BackendSelect kernel of a factory, which has no tensor to take a backend from: adds the key of its `device`.
IValue select_backend(const Operator& op, DispatchKeySet keys, Args args);

/// The kernel of a composite on other backends. The parts that need no argument run on the host, so it moves any
/// result that is left there.
IValue run_body_on_backend(const Operator& op, DispatchKeySet keys, Args args);

/// The fallback of Fake: checks that the arguments share a device, and gives the shape rule's results that device.
IValue infer_fake_results(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
