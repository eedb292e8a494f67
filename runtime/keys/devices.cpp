#include "runtime/devices.h"

#include <algorithm>

#include "runtime/dispatch/boxing.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// The memory from the first element of `tensor` to its last.
Tensor span_of(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  return {tensor.storage(),
          DType::Byte,
          {{tensor.geometry().span() * width}, {1}, tensor.offset() * width},
          tensor.device()};
}

/// The device that a call asks for, if any.
std::optional<Device> named_device(const Operator& op, Args args) {
  const std::optional<size_t> index = device_argument(op);
  return index && args[*index].is(IValue::Kind::Device) ? std::optional(args[*index].to_device()) : std::nullopt;
}

/// A result of a call, on the device that the call names, or else on the first of its arguments' that is not the host.
Tensor placed_as_result(const Tensor& result, const Operator& op, Args args) {
  if (const std::optional<Device> named = named_device(op, args)) return to_device(result, *named);
  std::optional<Device> device;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (!device && !tensor.is_on_host()) device = tensor.device();
  });
  const bool stays = !device || (device->is_default() && (!result.has_data() || result.is_quantized()));
  return stays ? result : placed_on(result, *device);
}

/// A vector of Bytes. `BackendSelect` would take a GPU's name for the host's.
Tensor allocate(int64_t bytes, Device device) {
  if (device.type != DeviceType::CUDA) return call<"relight::allocate">(bytes, device);
  return operator_for(Primitive::Allocate)
      .redispatch({DispatchKey::CUDA}, std::array<IValue, 2>{bytes, device})
      .to_tensor();
}

bool stays_without_data(const Tensor& tensor, Device device) {
  return tensor.is_fake() || (!tensor.has_data() && !device.is_default()) || device.type == DeviceType::Meta;
}

/// The one device of a call's tensors. Those of no dimensions on the CPU go with any.
std::optional<Device> common_device(Args args) {
  std::optional<Device> common;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (tensor.dim() == 0 && tensor.device().type == DeviceType::CPU) return;
    check(!common || *common == tensor.device(), "expected all tensors on one device, but found {} and {}",
          common.value_or(Device()), tensor.device());
    common = tensor.device();
  });
  return common;
}

/// Throws if a call on fake tensors writes to one that has elements, which would keep its old ones.
void refuse_lost_writes(const Operator& op, Args args) {
  for (size_t i = 0; i < std::min(args.size(), op.schema.arguments.size()); ++i) {
    if (!op.schema.arguments[i].is_written()) continue;
    for_each_tensor(args.subspan(i, 1), [](const Tensor& written) {
      check(!written.has_data(),
            "a tensor with elements cannot be written from one that is fake or on the device meta");
    });
  }
}

}  // namespace

std::optional<size_t> device_argument(const Operator& op) {
  const std::optional<size_t> index = op.schema.find_argument("device");
  return index && op.schema.arguments[*index].type->may_contain(TypeKind::Device) ? index : std::nullopt;
}

void copy_span(const Tensor& to, const Tensor& from) { call<"relight::copy_bytes">(span_of(to), span_of(from)); }

Tensor bytes_of(const std::shared_ptr<Storage>& storage) {
  return {storage, DType::Byte, Geometry::contiguous({storage->bytes()})};
}

std::shared_ptr<Storage> copy_storage(const std::shared_ptr<Storage>& storage, Device device) {
  if (!storage->has_data()) return Storage::without_data(storage->bytes());
  if (device.type != DeviceType::CUDA && !storage->is_on_gpu()) {
    std::shared_ptr<Storage> copy = Storage::allocate(storage->bytes());
    std::copy_n(storage->data(), storage->bytes(), copy->data());
    return copy;
  }
  const LocalKeys unrecorded({});
  const Tensor copy = allocate(storage->bytes(), device);
  copy_span(copy, bytes_of(storage));
  return copy.storage();
}

Tensor with_storage(const Tensor& tensor, std::shared_ptr<Storage> storage) {
  constexpr DispatchKeySet marks{DispatchKey::Conjugate, DispatchKey::Negative, DispatchKey::Fake};
  const Tensor plain(std::move(storage), tensor.dtype(), tensor.geometry(),
                     tensor.storage()->is_on_gpu() ? Device() : tensor.device());
  const Tensor copy = plain.with_keys(plain.keys() | (tensor.keys() & marks)).with_quantizer(tensor.quantizer());
  copy.set_requires_grad(tensor.requires_grad());
  return copy;
}

Tensor placed_on(const Tensor& tensor, Device device) {
  const Geometry layout{tensor.sizes(), tensor.strides()};
  if (tensor.device() == device) return tensor;
  if (stays_without_data(tensor, device)) return Tensor::fake(tensor.dtype(), layout, device);

  const Tensor memory = allocate(layout.span() * size_of(tensor.dtype()), device);
  const Tensor copy(memory.storage(), tensor.dtype(), layout, memory.device());
  copy_span(copy, tensor);
  constexpr DispatchKeySet lazy{DispatchKey::Conjugate, DispatchKey::Negative};
  return copy.with_keys(copy.keys() | (tensor.keys() & lazy)).with_quantizer(tensor.quantizer());
}

Tensor to_device(const Tensor& tensor, Device device) {
  if (stays_without_data(tensor, device) || !device.is_default()) return placed_on(tensor, device);
  return tensor.device().is_default() ? tensor : placed_on(tensor, {});
}

Device observed_device(const Tensor& tensor) { return tensor.storage()->is_on_gpu() ? Device() : tensor.device(); }

IValue cpu_fallback(const Operator& op, DispatchKeySet keys, Args args) {
  if (op.is(Primitive::Allocate) || op.is(Primitive::CopyBytes))
    fail(ErrorKind::Unsupported, "{} needs a kernel for {}", keys.highest(), op.schema.name);

  struct Copy {
    Tensor original;
    Tensor on_host;
    bool is_written;
  };
  std::vector<Copy> copies;
  std::vector<IValue> on_host;
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_written = op.may_write(i);
    on_host.push_back(map_tensors(args[i], [&](const Tensor& tensor) {
      return tensor.is_on_host() ? tensor : copies.emplace_back(tensor, placed_on(tensor, {}), is_written).on_host;
    }));
  }
  const bool is_quantized = !(keys & DispatchKeySet{DispatchKey::Quantized}).empty();
  IValue results = op.redispatch({is_quantized ? DispatchKey::QuantizedCPU : DispatchKey::CPU}, on_host);
  for (const Copy& copy : copies) {
    if (copy.is_written) copy_span(copy.original, copy.on_host);
  }
  // `contents` is how C++ code gets elements that it can read.
  if (op.is(Primitive::Contents)) return results;
  return map_tensors(results, [&](const Tensor& result) {
    const auto source =
        std::ranges::find(copies, result.storage(), [](const Copy& copy) { return copy.on_host.storage(); });
    if (source == copies.end() || result.dtype() != source->original.dtype()) return placed_as_result(result, op, args);
    if (result.identity() == source->on_host.identity()) return source->original;
    return source->original.view({result.sizes(), result.strides(), source->original.offset() + result.offset()});
  });
}

IValue select_backend(const Operator& op, DispatchKeySet keys, Args args) {
  keys = keys.below(DispatchKey::BackendSelect);
  const std::optional<Device> device = named_device(op, args);
  if (!device || device->is_default() || keys.has(DispatchKey::Meta)) return op.redispatch(keys, args);
  if (device->type == DeviceType::Meta) return infer_fake_results(op, keys, args);
  return op.redispatch(keys | DispatchKeySet{DispatchKey::PrivateUse1}, args);
}

IValue run_body_on_backend(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  IValue results = op.body(args);
  if (op.may_alias()) return results;
  return map_tensors(results, [&](const Tensor& result) { return placed_as_result(result, op, args); });
}

IValue infer_fake_results(const Operator& op, DispatchKeySet keys, Args args) {
  refuse_lost_writes(op, args);
  IValue results;
  try {
    const LocalKeys shapes_only({DispatchKey::Meta}, LocalKeys::excluded() | DispatchKeySet{DispatchKey::Fake});
    results = op.redispatch(keys.below(DispatchKey::Fake) | DispatchKeySet{DispatchKey::Meta}, args);
  } catch (const NeedsData&) {
    fail("{} needs elements, which tensors that are fake or on the device meta do not have", op.schema.full_name());
  }
  // Views, writes and conversions may mix devices, and know where their results are.
  const std::optional<Device> named = named_device(op, args);
  const bool follows_self = op.may_alias() && !args.empty() && args[0].is_tensor();
  std::optional<Device> device = named;
  if (!named && !op.writes(args)) device = follows_self ? args[0].to_tensor().device() : common_device(args);
  const auto as_fake = [&](const Tensor& result) {
    if (result.is_fake() || (!device && op.writes(args))) return result;
    const Tensor fake = Tensor::fake(result.dtype(), result.geometry(), device.value_or(Device()));
    return fake.with_keys(fake.keys() | result.keys());
  };
  return map_tensors(results, [&](const Tensor& result) {
    return result.is_wrapper() ? deep_copy(result, as_fake).to_tensor() : as_fake(result);
  });
}

}  // namespace relight
