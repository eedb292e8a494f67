#pragma once

#include "scalar_type.h"

namespace c10 {
inline namespace on_relight {

/// The values are libtorch's. Only CPU and Meta can hold tensors here.
enum class DeviceType : int8_t {
  CPU,
  CUDA,
  MKLDNN,
  OPENGL,
  OPENCL,
  IDEEP,
  HIP,
  FPGA,
  MAIA,
  XLA,
  Vulkan,
  Metal,
  XPU,
  MPS,
  Meta,
  HPU,
  VE,
  Lazy,
  IPU,
  MTIA,
  PrivateUse1,
};
inline constexpr DeviceType kCPU = DeviceType::CPU;
inline constexpr DeviceType kCUDA = DeviceType::CUDA;
inline constexpr DeviceType kHIP = DeviceType::HIP;
inline constexpr DeviceType kFPGA = DeviceType::FPGA;
inline constexpr DeviceType kMAIA = DeviceType::MAIA;
inline constexpr DeviceType kXLA = DeviceType::XLA;
inline constexpr DeviceType kVulkan = DeviceType::Vulkan;
inline constexpr DeviceType kMetal = DeviceType::Metal;
inline constexpr DeviceType kXPU = DeviceType::XPU;
inline constexpr DeviceType kMPS = DeviceType::MPS;
inline constexpr DeviceType kMeta = DeviceType::Meta;
inline constexpr DeviceType kHPU = DeviceType::HPU;
inline constexpr DeviceType kVE = DeviceType::VE;
inline constexpr DeviceType kLazy = DeviceType::Lazy;
inline constexpr DeviceType kIPU = DeviceType::IPU;
inline constexpr DeviceType kMTIA = DeviceType::MTIA;
inline constexpr DeviceType kPrivateUse1 = DeviceType::PrivateUse1;

std::string DeviceTypeName(DeviceType type, bool in_lower_case = false);
std::ostream& operator<<(std::ostream& out, DeviceType type);

using DeviceIndex = int8_t;

class Device {
 public:
  using Type = DeviceType;

  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  /// Reads `cpu`, `cuda:1` and the like.
  Device(const std::string& text);

  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool has_index() const { return index_ != -1; }
  void set_index(DeviceIndex index) { index_ = index; }
  bool is_cpu() const { return type_ == kCPU; }
  bool is_cuda() const { return type_ == kCUDA; }
  bool is_hip() const { return type_ == kHIP; }
  bool is_meta() const { return type_ == kMeta; }
  bool is_mps() const { return type_ == kMPS; }
  bool is_xpu() const { return type_ == kXPU; }
  bool is_xla() const { return type_ == kXLA; }
  bool is_vulkan() const { return type_ == kVulkan; }
  bool is_privateuseone() const { return type_ == kPrivateUse1; }
  std::string str() const;

  friend bool operator==(const Device& a, const Device& b) { return a.type_ == b.type_ && a.index_ == b.index_; }
  friend bool operator!=(const Device& a, const Device& b) { return !(a == b); }
  friend std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

namespace bridge {
/// Enables a template that takes a device, or what one is made from.
template <class... Parts>
using if_device = std::enable_if_t<std::is_constructible_v<Device, const Parts&...>, int>;
}  // namespace bridge

// There is no current device to switch, so these do nothing.
struct DeviceGuard {
  explicit DeviceGuard(Device /*device*/) {}
  void reset_device(Device /*device*/) {}
};
struct OptionalDeviceGuard {
  explicit OptionalDeviceGuard(std::optional<Device> /*device*/ = std::nullopt) {}
  void reset_device(Device /*device*/) {}
};

enum class Layout : int8_t { Strided, Sparse, SparseCsr, Mkldnn, SparseCsc, SparseBsr, SparseBsc, Jagged };
inline constexpr Layout kStrided = Layout::Strided;
inline constexpr Layout kSparse = Layout::Sparse;
inline constexpr Layout kSparseCsr = Layout::SparseCsr;
inline constexpr Layout kMkldnn = Layout::Mkldnn;
inline constexpr Layout kSparseCsc = Layout::SparseCsc;
inline constexpr Layout kSparseBsr = Layout::SparseBsr;
inline constexpr Layout kSparseBsc = Layout::SparseBsc;
inline constexpr Layout kJagged = Layout::Jagged;
std::ostream& operator<<(std::ostream& out, Layout layout);

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
std::ostream& operator<<(std::ostream& out, MemoryFormat format);

/// How a factory or a conversion makes its result. Each setter returns a changed copy.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(ScalarType dtype) : dtype_(dtype) {}
  TensorOptions(caffe2::TypeMeta dtype) : dtype_(dtype.toScalarType()) {}
  TensorOptions(Layout layout) : layout_(layout) {}
  TensorOptions(MemoryFormat format) : memory_format_(format) {}
  template <class... Parts, bridge::if_device<Parts...> = 0>
  TensorOptions(const Parts&... parts) : device_(Device(parts...)) {}

  [[nodiscard]] TensorOptions dtype(std::optional<ScalarType> type) const { return with(&TensorOptions::dtype_, type); }
  [[nodiscard]] TensorOptions dtype(caffe2::TypeMeta type) const { return dtype(type.toScalarType()); }
  template <class T>
  [[nodiscard]] TensorOptions dtype() const {
    return dtype(CppTypeToScalarType<T>::value);
  }
  [[nodiscard]] TensorOptions device(std::optional<Device> place) const { return with(&TensorOptions::device_, place); }
  template <class... Parts, bridge::if_device<Parts...> = 0>
  [[nodiscard]] TensorOptions device(const Parts&... parts) const {
    return with(&TensorOptions::device_, std::optional(Device(parts...)));
  }
  [[nodiscard]] TensorOptions layout(std::optional<Layout> kind) const { return with(&TensorOptions::layout_, kind); }
  [[nodiscard]] TensorOptions memory_format(std::optional<MemoryFormat> format) const {
    return with(&TensorOptions::memory_format_, format);
  }
  [[nodiscard]] TensorOptions requires_grad(std::optional<bool> flag) const {
    return with(&TensorOptions::requires_grad_, flag);
  }
  /// No memory is pinned, whatever this says.
  [[nodiscard]] TensorOptions pinned_memory(std::optional<bool> flag) const {
    return with(&TensorOptions::pinned_memory_, flag);
  }

  caffe2::TypeMeta dtype() const { return dtype_ ? scalarTypeToTypeMeta(*dtype_) : get_default_dtype(); }
  Device device() const { return device_.value_or(kCPU); }
  DeviceIndex device_index() const { return device().index(); }
  Layout layout() const { return layout_.value_or(kStrided); }
  bool requires_grad() const { return requires_grad_.value_or(false); }
  bool pinned_memory() const { return pinned_memory_.value_or(false); }
  std::optional<caffe2::TypeMeta> dtype_opt() const { return dtype_ ? std::optional(dtype()) : std::nullopt; }
  std::optional<Device> device_opt() const { return device_; }
  std::optional<Layout> layout_opt() const { return layout_; }
  std::optional<bool> requires_grad_opt() const { return requires_grad_; }
  std::optional<bool> pinned_memory_opt() const { return pinned_memory_; }
  std::optional<MemoryFormat> memory_format_opt() const { return memory_format_; }
  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }
  bool has_layout() const { return layout_.has_value(); }

 private:
  template <class T>
  TensorOptions with(T TensorOptions::* member, T value) const {
    TensorOptions changed = *this;
    changed.*member = value;
    return changed;
  }

  std::optional<ScalarType> dtype_;
  std::optional<Device> device_;
  std::optional<Layout> layout_;
  std::optional<MemoryFormat> memory_format_;
  std::optional<bool> requires_grad_;
  std::optional<bool> pinned_memory_;
};

std::ostream& operator<<(std::ostream& out, const TensorOptions& options);

inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions dtype(caffe2::TypeMeta type) { return type; }
template <class T>
TensorOptions dtype() {
  return CppTypeToScalarType<T>::value;
}
inline TensorOptions device(Device place) { return place; }
inline TensorOptions layout(Layout kind) { return kind; }
inline TensorOptions memory_format(MemoryFormat format) { return format; }
inline TensorOptions requires_grad(bool flag = true) { return TensorOptions().requires_grad(flag); }

}  // namespace on_relight
}  // namespace c10

template <>
struct std::hash<c10::Device> {
  size_t operator()(const c10::Device& device) const { return std::hash<std::string>()(device.str()); }
};
