#include "api/libtorch/include/tensors/tensor.h"

#include "api/libtorch/call.h"
#include "api/libtorch/instance.h"
#include "api/libtorch/native.h"
#include "runtime/ops/functional.h"

namespace own = relight::libtorch;
using own::call;
using own::guarded;
using own::LazyOperator;
using own::native;

namespace at::inline on_relight {
namespace {

IntArrayRef as_array(const relight::Dims& dims) {
  const std::span<const int64_t> integers = relight::as_integers(dims);
  return {integers.data(), integers.size()};
}

}  // namespace

Tensor::Tensor() noexcept { new (&room_) relight::Tensor(); }

Tensor::Tensor(const Tensor& other) noexcept { new (&room_) relight::Tensor(native(other)); }

Tensor::Tensor(Tensor&& other) noexcept { new (&room_) relight::Tensor(std::move(native(other))); }

Tensor::~Tensor() { std::destroy_at(&native(*this)); }

Tensor& Tensor::operator=(const Tensor& other) & noexcept {
  if (this != &other) native(*this) = native(other);
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  native(*this) = std::move(native(other));
  return *this;
}

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): `copy_` handles it.
Tensor& Tensor::operator=(const Tensor& other) && { return copy_(other); }

Tensor& Tensor::operator=(const Scalar& value) && { return fill_(value); }

bool Tensor::defined() const { return native(*this).defined(); }

bool Tensor::is_same(const Tensor& other) const { return native(*this).identity() == native(other).identity(); }

IntArrayRef Tensor::sizes() const {
  static constexpr int64_t none = 0;  // In libtorch, an undefined tensor is an empty vector.
  return defined() ? as_array(native(*this).sizes()) : IntArrayRef(none);
}

IntArrayRef Tensor::strides() const { return as_array(own::defined(*this).strides()); }

int64_t Tensor::size(int64_t dim) const {
  return guarded([&]() -> int64_t { return defined() ? native(*this).size(dim) : relight::Size(0); });
}

int64_t Tensor::stride(int64_t dim) const {
  return guarded([&]() -> int64_t { return own::defined(*this).stride(dim); });
}

int64_t Tensor::storage_offset() const { return own::defined(*this).offset(); }

int64_t Tensor::numel() const { return defined() ? native(*this).numel() : relight::Size(0); }

bool Tensor::is_contiguous(MemoryFormat format) const {
  static LazyOperator op{"aten::is_contiguous.memory_format"};
  return format == MemoryFormat::Contiguous ? own::defined(*this).is_contiguous() : call<bool>(op, {*this, format});
}

MemoryFormat Tensor::suggest_memory_format() const {
  if (layout() != kStrided || !relight::is_channels_last(own::defined(*this))) return MemoryFormat::Contiguous;
  return dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

ScalarType Tensor::scalar_type() const {
  static LazyOperator op{"prim::dtype"};
  if (!defined()) return ScalarType::Undefined;
  return native(*this).is_plain() ? static_cast<ScalarType>(native(*this).dtype()) : call<ScalarType>(op, {*this});
}

Device Tensor::device() const {
  const relight::Device place = own::defined(*this).device();
  return place.type == relight::DeviceType::CPU ? kCPU : own::wrap(place);
}

Layout Tensor::layout() const {
  static LazyOperator op{"prim::layout"};
  return !defined() || native(*this).is_plain() ? kStrided : call<Layout>(op, {*this});
}

bool Tensor::is_nested() const {
  static LazyOperator op{"prim::is_nested"};
  return defined() && !native(*this).is_plain() && call<bool>(op, {*this});
}

bool Tensor::is_quantized() const { return defined() && native(*this).is_quantized(); }

const void* Tensor::const_data_ptr() const {
  TORCH_CHECK(layout() == kStrided, "a tensor of the layout ", layout(), " has no data pointer");
  return guarded([&] { return own::defined(*this).bytes(); });
}

void* Tensor::mutable_data_ptr() const {
  own::Instance::announce_address(own::defined(*this));
  return const_cast<void*>(const_data_ptr());
}

Storage Tensor::storage() const {
  const std::shared_ptr<relight::Storage>& storage = own::defined(*this).storage();
  return {{storage, storage->has_data() ? storage->data() : nullptr}, static_cast<size_t>(int64_t{storage->bytes()})};
}

Scalar Tensor::item() const {
  static LazyOperator op{"aten::item"};
  TORCH_CHECK(numel() == 1, "a Tensor with ", numel(), " elements cannot be converted to Scalar");
  const relight::Tensor& tensor = native(*this);
  return tensor.is_plain() ? own::wrap(relight::Scalar::load(tensor.bytes(), tensor.dtype()))
                           : call<Scalar>(op, {*this});
}

Tensor Tensor::to(TensorOptions options, bool non_blocking, bool copy, std::optional<MemoryFormat> format) const {
  static LazyOperator op{"aten::to.dtype_layout"};
  TORCH_CHECK(!options.requires_grad(), "to(options) expects unset requires_grad flag");
  return call<Tensor>(op, {*this, non_blocking, copy, format}, options);
}

void Tensor::set_data(const Tensor& other) const {
  const relight::Tensor& tensor = own::defined(*this);
  if (!own::Instance::is_lent(tensor)) return tensor.rebind(own::defined(other.detach()));
  TORCH_CHECK_NOT_IMPLEMENTED(other.sizes() == sizes() && other.dtype() == dtype(),
                              "set_data cannot change the sizes or the type of a module's weight; use setattr");
  detach().copy_(other.detach());
}

void Tensor::require_type(ScalarType type) const {
  TORCH_CHECK(scalar_type() == type, "expected scalar type ", type, " but found ", scalar_type());
}

void Tensor::require_rank(size_t rank) const {
  TORCH_CHECK(sizes().size() == rank, "TensorAccessor expected ", rank, " dims but tensor has ", dim());
}

}  // namespace at::inline on_relight
