#include "api/libtorch/native.h"

namespace relight::libtorch {

c10::Scalar wrap(const Scalar& number) {
  switch (number.category()) {
    case Category::Bool: return number.to_bool();
    case Category::Integer: return number.to_int();
    case Category::Floating: return number.to_double();
    case Category::Complex: break;
  }
  return number.to_complex();
}

c10::Device wrap(Device device) { return to_string(device); }

Scalar native(const c10::Scalar& number) {
  if (number.isBoolean()) return number.toBool();
  if (number.isIntegral(false)) return number.toLong();
  return number.isComplex() ? Scalar(number.toComplexDouble()) : Scalar(number.toDouble());
}

Device native(c10::Device device) {
  if (device.is_cpu()) return {};
  return guarded([&] { return Device::parse(device.str()); });
}

DType native(c10::ScalarType type) {
  return guarded([&] { return dtype_from_code(static_cast<int64_t>(type)); });
}

const Tensor& defined(const at::Tensor& tensor) {
  TORCH_CHECK(native(tensor).defined(), "the tensor is undefined");
  return native(tensor);
}

void require_reachable(Device device) {
  TORCH_CHECK_NOT_IMPLEMENTED(device.type == DeviceType::CPU || device.type == DeviceType::Meta,
                              "Relight's libtorch headers reach only the CPU, and not ", to_string(device),
                              "; its own C and C++ APIs can load a model for a GPU");
}

void rethrow(const Error& error) {
  if (error.kind() == ErrorKind::Unsupported) throw c10::NotImplementedError(error.what());
  throw c10::Error(error.what());
}

}  // namespace relight::libtorch
