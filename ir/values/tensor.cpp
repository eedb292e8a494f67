#include "ir/values/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "ir/budget.h"
#include "ir/sizes/extents.h"
#include "ir/values/parts.h"
#include "ir/values/quantizer.h"

namespace relight {
namespace {

DispatchKeySet keys_for(const Storage& storage, Device device) {
  constexpr DispatchKeySet host{DispatchKey::CPU};
  constexpr DispatchKeySet meta{DispatchKey::Meta};
  constexpr DispatchKeySet private_use{DispatchKey::PrivateUse1};
  constexpr DispatchKeySet cuda{DispatchKey::CUDA};
  if (const Parts* parts = storage.parts()) return {key_of(parts->kind)};
  if (!storage.has_data()) return meta;
  if (storage.is_on_gpu()) return cuda;
  return device.type == DeviceType::PrivateUse1 ? private_use : host;
}

Size bytes_needed(DType dtype, const Geometry& geometry) {
  if (geometry.numel() == 0) return 0;
  const std::optional<Size> end = checked_sum(geometry.offset, geometry.span());
  const std::optional<Size> bytes = end ? checked_product(*end, size_of(dtype)) : std::nullopt;
  if (!bytes) fail("the sizes {} overflow", geometry.sizes);
  return *bytes;
}

/// Whether arithmetic on `geometry` has room to spare, in elements and in bytes. Its storage does not see to that where
/// a size is 0 or 1, or a stride is 0.
bool is_bounded(DType dtype, const Geometry& geometry) {
  const int64_t most = largest_extent >> (size_of(dtype) / 8);
  Size count = 1;
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) {
    const Size size = std::max<Size>(geometry.sizes[dim], 1);
    const std::optional<Size> product = checked_product(count, size);
    const std::optional<Size> reach = checked_product(size, geometry.strides[dim]);
    if (!product || !reach || *reach > most) return false;
    count = *product;
  }
  return count <= most && geometry.offset <= most;
}

int64_t checked_dim(const Tensor& tensor, int64_t dim) {
  check(tensor.dim() > 0, "dimension {} was asked for, but the tensor has no dimensions", dim);
  return wrap_dim(dim, tensor.dim());
}

}  // namespace

Tensor::Tensor(std::shared_ptr<Storage> storage, DType dtype, Geometry geometry, Device device) {
  adopt(std::move(storage), dtype, std::move(geometry), device);
}

void Tensor::adopt(std::shared_ptr<Storage> storage, DType dtype, Geometry&& geometry, Device device) {
  check(geometry.sizes.size() == geometry.strides.size(), "the sizes {} and strides {} differ in length",
        geometry.sizes, geometry.strides);
  const bool goes_forward =
      geometry.offset >= 0 && std::ranges::all_of(geometry.strides, [](Size s) { return s >= 0; });
  check(goes_forward && bytes_needed(dtype, geometry) <= storage->bytes(),
        "the sizes {}, strides {} and offset {} reach outside a storage of {} bytes", geometry.sizes, geometry.strides,
        geometry.offset, storage->bytes());
  check(is_bounded(dtype, geometry), "the sizes {}, strides {} and offset {} overflow", geometry.sizes,
        geometry.strides, geometry.offset);
  if (storage->is_on_gpu()) device = storage->device();
  const DispatchKeySet keys = keys_for(*storage, device);
  impl_ = std::make_shared<Impl>(std::move(storage), std::move(geometry), dtype, device, keys);
}

Tensor Tensor::empty(DType dtype, Geometry geometry) {
  // Memory has one size, and it may outlive the tape.
  for (Dims* numbers : {&geometry.sizes, &geometry.strides}) {
    for (Size& number : *numbers) number = int64_t{number};
  }
  geometry.offset = int64_t{geometry.offset};
  std::shared_ptr<Storage> storage = Storage::allocate(bytes_needed(dtype, geometry));
  Tensor tensor;
  tensor.adopt(std::move(storage), dtype, std::move(geometry), {});
  return tensor;
}

Tensor Tensor::meta(DType dtype, Geometry geometry) {
  std::shared_ptr<Storage> storage = Storage::without_data(bytes_needed(dtype, geometry));
  Tensor tensor;
  tensor.adopt(std::move(storage), dtype, std::move(geometry), {});
  return tensor;
}

Tensor Tensor::fake(DType dtype, Geometry geometry, Device device) {
  Tensor tensor = meta(dtype, std::move(geometry));
  tensor.impl_->device = device;
  tensor.impl_->keys = tensor.keys() | DispatchKeySet{DispatchKey::Fake};
  return tensor;
}

Tensor Tensor::scalar(const Scalar& value, DType dtype) { return {Storage::holding(value, dtype), dtype, Geometry{}}; }

Size Tensor::size(int64_t dim) const { return sizes()[checked_dim(*this, dim)]; }

Size Tensor::stride(int64_t dim) const { return strides()[checked_dim(*this, dim)]; }

Tensor Tensor::view(Geometry geometry) const {
  if (is_quantized() && quantizer()->is_per_channel() && geometry != this->geometry())
    fail(ErrorKind::Unsupported, "a tensor that is quantized per channel cannot be viewed in another shape");
  if (is_wrapper() && !is_batched(*this) && !is_same(geometry, this->geometry()))
    fail(ErrorKind::Unsupported, "a sparse, nested or Mkldnn tensor has no strides by which to view it in that way");
  Tensor result;
  result.adopt(storage(), dtype(), std::move(geometry), device());
  result.impl_->quantizer = quantizer();
  result.impl_->keys = keys();
  result.impl_->lineage = lineage();
  return result;
}

Tensor Tensor::over(std::shared_ptr<Storage> storage) const {
  if (storage->bytes() < this->storage()->bytes()) internal_error("{} does not fit in its new storage", *this);
  const Device place = storage->is_on_gpu() ? storage->device() : Device();
  const DispatchKeySet keys = keys_for(*storage, place);
  Tensor result;
  result.impl_ = std::make_shared<Impl>(std::move(storage), Geometry(geometry()), dtype(), place, keys);
  return result;
}

Tensor Tensor::with_keys(DispatchKeySet keys) const {
  Tensor result = view(geometry());
  result.impl_->keys = keys;
  return result;
}

Tensor Tensor::with_quantizer(std::shared_ptr<const Quantizer> quantizer) const {
  constexpr DispatchKeySet quantized{DispatchKey::Quantized};
  Tensor result = with_keys(quantizer ? keys() | quantized : keys() - quantized);
  result.impl_->quantizer = std::move(quantizer);
  return result;
}

Tensor Tensor::with(const SizeValues& values) const {
  Tensor result;
  result.impl_ = std::make_shared<Impl>(*impl_);
  result.impl_->geometry = geometry().with(values);
  if (is_wrapper()) {
    Parts plain = *parts();
    for (Tensor& part : plain.tensors) part = part.with(values);
    result.impl_->storage = Storage::of_parts(std::move(plain), values(storage()->bytes()));
  } else if (!has_data()) {
    result.impl_->storage = Storage::without_data(values(storage()->bytes()));
  }
  return result;
}

Tensor Tensor::peeked() const {
  Tensor result;
  result.impl_ = std::make_shared<Impl>(*impl_);
  result.impl_->storage = peek(storage());
  return result;
}

void Tensor::rebind(const Tensor& other) const {
  impl_->quantizer = other.quantizer();
  impl_->storage = other.storage();
  impl_->geometry = other.geometry();
  impl_->dtype = other.dtype();
  impl_->device = other.device();
  impl_->keys = other.keys();
  impl_->lineage = other.lineage();
  if (requires_grad()) start_lineage();
}

void Tensor::set_requires_grad(bool value) const {
  if (value == requires_grad()) return;
  impl_->requires_grad = value;
  start_lineage();
}

void Tensor::start_lineage() const {
  static std::atomic<uint64_t> last = 0;
  impl_->lineage = last.fetch_add(1, std::memory_order_relaxed) + 1;
}

int64_t wrap_dim(int64_t dim, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  check(dim >= -rank && dim < rank, "dimension {} is out of range: it must be in [{}, {}]", dim, -rank, rank - 1);
  return dim < 0 ? dim + rank : dim;
}

bool spans_overlap(const Tensor& a, const Tensor& b) {
  const auto end = [](const Tensor& t) { return t.address() + t.geometry().span() * size_of(t.dtype()); };
  return std::max(a.address(), b.address(), std::less()) < std::min(end(a), end(b), std::less());
}

void for_each_element(const Tensor& tensor, const std::function<void(std::byte*)>& visit) {
  constexpr int64_t elements_per_step = 256;
  const int64_t element_size = size_of(tensor.dtype());
  const Geometry geometry = tensor.geometry().with({});
  const std::span<const int64_t> sizes = as_integers(geometry.sizes);
  const std::span<const int64_t> strides = as_integers(geometry.strides);
  boost::container::small_vector<int64_t, 6> index(sizes.size(), 0);
  std::byte* element = tensor.bytes();
  for (int64_t left = geometry.numel(); left > 0; --left) {
    if (left % elements_per_step == 0) checkpoint();
    visit(element);
    for (int64_t dim = geometry.rank() - 1; dim >= 0; --dim) {
      const int64_t step = strides[dim] * element_size;
      if (++index[dim] < sizes[dim]) {
        element += step;
        break;
      }
      element -= (index[dim] - 1) * step;
      index[dim] = 0;
    }
  }
}

std::string to_string(const Tensor& tensor) {
  const std::string_view type = tensor.is_quantized() ? info(tensor.quantizer()->type).name : to_string(tensor.dtype());
  std::string text = fmt::format("{}({})", type, fmt::join(tensor.sizes(), ", "));
  return tensor.is_wrapper() && !is_batched(tensor) ? fmt::format("{} {}", tensor.parts()->kind, text) : text;
}

}  // namespace relight
