// Tensors from a program's own numbers.
#include "api/libtorch/include/tensors/functions.h"
#include "api/libtorch/native.h"

namespace own = relight::libtorch;

namespace at::inline on_relight {
namespace {

relight::Dims as_dims(IntArrayRef integers) { return {integers.begin(), integers.end()}; }

Tensor over_blob(void* data, relight::Geometry geometry, Deleter deleter, const TensorOptions& options) {
  own::require_reachable(own::native(options.device()));
  TORCH_CHECK(options.device().is_cpu(), "from_blob needs memory of the CPU");
  TORCH_CHECK(geometry.sizes.size() == geometry.strides.size(), "from_blob needs a stride for each size");
  const relight::DType dtype = own::native(options.dtype().toScalarType());
  // A tensor without data checks the geometry, and tells how many bytes that spans.
  const int64_t bytes = relight::Tensor::meta(dtype, geometry).storage()->bytes();
  TORCH_CHECK(data || bytes == 0, "from_blob got a null pointer");
  std::shared_ptr<void> owner = deleter ? std::shared_ptr<void>(data, std::move(deleter)) : nullptr;
  alignas(std::max_align_t) static std::byte nothing;  // A storage without an address would be one without data.
  auto storage =
      std::make_shared<relight::Storage>(data ? static_cast<std::byte*>(data) : &nothing, bytes, std::move(owner));
  Tensor tensor = own::wrap(relight::Tensor(std::move(storage), dtype, std::move(geometry)));
  if (options.requires_grad()) tensor.requires_grad_();
  return tensor;
}

}  // namespace

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter, const TensorOptions& options) {
  return own::guarded([&] { return over_blob(data, {as_dims(sizes), as_dims(strides)}, std::move(deleter), options); });
}

Tensor from_blob(void* data, IntArrayRef sizes, Deleter deleter, const TensorOptions& options) {
  const bool has_channels_last = options.memory_format_opt() >= MemoryFormat::ChannelsLast;
  TORCH_CHECK(!has_channels_last || sizes.size() > 3, "channels last needs 4 or 5 dimensions");
  const auto layout = has_channels_last ? relight::Geometry::channels_last : relight::Geometry::contiguous;
  return own::guarded([&] { return over_blob(data, layout(as_dims(sizes)), std::move(deleter), options); });
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
  return from_blob(data, sizes, strides, Deleter(), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
  return from_blob(data, sizes, Deleter(), options);
}

TensorData::TensorData(std::initializer_list<TensorData> rows) : rows_(rows) {
  if (rows_.empty()) return;
  type_ = rows_[0].type_;
  const std::vector<int64_t> first = rows_[0].sizes();
  for (const TensorData& row : rows_) {
    TORCH_CHECK(row.sizes() == first, "Expected all sub-lists to have sizes: ", first,
                ", but got sizes: ", row.sizes());
    TORCH_CHECK(row.type_ == type_, "Expected all elements of the tensor to have the same scalar type: ", type_,
                ", but got element of scalar type: ", row.type_);
  }
}

std::vector<int64_t> TensorData::sizes() const {
  if (number_) return {};
  if (rows_.empty()) return {static_cast<int64_t>(count_)};
  std::vector<int64_t> all = rows_[0].sizes();
  all.insert(all.begin(), std::ssize(rows_));
  return all;
}

std::byte* TensorData::write(std::byte* target) const {
  if (number_) own::native(*number_).store(target, own::native(type_));
  std::copy_n(static_cast<const std::byte*>(array_), count_ * elementSize(type_), target);
  target += (number_ ? 1 : count_) * elementSize(type_);
  for (const TensorData& row : rows_) target = row.write(target);
  return target;
}

Tensor TensorData::make(const TensorOptions& options, ScalarType dtype) const {
  const Tensor given = empty(sizes(), type_);
  write(static_cast<std::byte*>(given.data_ptr()));
  const TensorOptions wanted = options.has_dtype() ? options : options.dtype(dtype);
  return given.to(wanted.requires_grad(std::nullopt)).requires_grad_(options.requires_grad());
}

}  // namespace at::inline on_relight

namespace torch::inline on_relight {

Tensor tensor(const TensorData& data, const TensorOptions& options) {
  const bool is_float = data.type() == kFloat || data.type() == kDouble;
  if (is_float) return data.make(options, get_default_dtype_as_scalartype());
  return data.make(options, data.type() == kInt ? kLong : data.type());
}

}  // namespace torch::inline on_relight
