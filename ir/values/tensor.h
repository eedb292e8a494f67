#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ir/dispatch_key.h"
#include "ir/geometry.h"
#include "ir/types/device.h"
#include "ir/types/dtype.h"
#include "ir/values/scalar.h"
#include "ir/values/storage.h"

namespace relight {

struct Quantizer;

/// A handle to typed, strided elements in a storage. Copies of a handle are the same tensor, as in Python.
class Tensor {
 public:
  /// No tensor. Only `defined` and assignment work on it.
  Tensor() = default;
  /// Throws unless `geometry` lies within `storage`.
  Tensor(std::shared_ptr<Storage> storage, DType dtype, Geometry geometry, Device device = {});

  /// A new tensor whose elements are not initialized. `geometry` has no offset.
  static Tensor empty(DType dtype, Geometry geometry);
  static Tensor empty(DType dtype, const Dims& sizes) { return empty(dtype, Geometry::contiguous(sizes)); }
  /// A tensor with no elements behind it, for shape inference and capture.
  static Tensor meta(DType dtype, Geometry geometry);
  static Tensor meta(DType dtype, const Dims& sizes) { return meta(dtype, Geometry::contiguous(sizes)); }
  /// Makes a tensor as `meta` does, but operators check its `device` and hand it on to their results.
  static Tensor fake(DType dtype, Geometry geometry, Device device);
  /// A tensor of no dimensions.
  static Tensor scalar(const Scalar& value, DType dtype);

  bool defined() const { return impl_ != nullptr; }
  /// Equal for handles of the same tensor, and for no others.
  const void* identity() const { return impl_.get(); }

  DType dtype() const { return impl_->dtype; }
  Device device() const { return impl_->device; }
  DispatchKeySet keys() const { return impl_->keys; }
  const std::shared_ptr<Storage>& storage() const { return impl_->storage; }
  bool has_data() const { return impl_->storage->has_data(); }
  bool requires_grad() const { return impl_->requires_grad; }
  /// Tells apart tensors over one storage that autograd must not confuse, such as `x` and `x.detach()`.
  uint64_t lineage() const { return impl_->lineage; }
  bool is_fake() const { return has<DispatchKey::Fake>(); }
  /// Whether it stands for the conjugates, or the negatives, of the elements in its storage.
  bool is_conj() const { return has<DispatchKey::Conjugate>(); }
  bool is_neg() const { return has<DispatchKey::Negative>(); }
  /// Whether it is known to hold only zeros, and may not be written.
  bool is_zero() const { return has<DispatchKey::ZeroTensor>(); }
  /// See ir/values/parts.h. It is null unless the tensor is a wrapper, such as a sparse, nested or batched one.
  const Parts* parts() const { return impl_->storage->parts(); }
  bool is_wrapper() const { return parts() != nullptr; }
  /// See ir/values/quantizer.h. It is null unless it is quantized.
  const std::shared_ptr<const Quantizer>& quantizer() const { return impl_->quantizer; }
  bool is_quantized() const { return quantizer() != nullptr; }
  bool is_on_host() const { return device().is_default() && !storage()->is_on_gpu(); }
  /// Whether its elements lie in the host's memory as they are, so that code may read them without the dispatcher.
  bool is_plain() const {
    constexpr DispatchKeySet plain{DispatchKey::CPU, DispatchKey::AutogradCPU};
    return (keys() | plain) == plain;
  }

  const Geometry& geometry() const { return impl_->geometry; }
  const Dims& sizes() const { return geometry().sizes; }
  const Dims& strides() const { return geometry().strides; }
  Size offset() const { return geometry().offset; }
  int64_t dim() const { return geometry().rank(); }
  Size numel() const { return geometry().numel(); }
  /// `dim` may count from the end, and is checked.
  Size size(int64_t dim) const;
  Size stride(int64_t dim) const;
  bool is_contiguous() const { return geometry().is_contiguous(); }

  /// The first element. Throws `NeedsData` if the tensor has none.
  std::byte* bytes() const { return impl_->storage->data() + byte_offset(); }
  /// The same, but it may lie on a GPU.
  std::byte* address() const { return impl_->storage->address() + byte_offset(); }
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(bytes());
  }

  /// Another tensor of the same kind and lineage over the same storage. It is not marked as requiring a gradient.
  Tensor view(Geometry geometry) const;
  /// A plain tensor of the same type and geometry over `storage`, which must be as large as this one's.
  Tensor over(std::shared_ptr<Storage> storage) const;
  /// The same elements under other keys, such as with `Conjugate` added.
  Tensor with_keys(DispatchKeySet keys) const;
  /// The same integers under another quantizer, or under none.
  Tensor with_quantizer(std::shared_ptr<const Quantizer> quantizer) const;

  /// Whether its geometry or its one element differs from call to call, as they may under capture.
  bool is_variable() const { return geometry().is_variable() || storage()->variable_number(dtype()); }
  /// The same with plain sizes, which `values` gives. If it has no data, it gets a storage of its own.
  Tensor with(const SizeValues& values) const;

  /// The same tensor over `peek` of its storage: for reading a weight without making it stay in memory.
  Tensor peeked() const;

  /// Makes this tensor, through all of its handles, view what `other` does.
  void rebind(const Tensor& other) const;
  /// Marks this tensor as a leaf, to which gradients flow. A change of the mark starts a lineage.
  void set_requires_grad(bool value) const;
  /// Gives this tensor a lineage that no other has, and that its views will inherit.
  void start_lineage() const;

 private:
  friend class WeakTensor;

  struct Impl {
    Impl(std::shared_ptr<Storage> storage, Geometry&& geometry, DType dtype, Device device, DispatchKeySet keys)
        : storage(std::move(storage)), geometry(std::move(geometry)), dtype(dtype), device(device), keys(keys) {}

    std::shared_ptr<Storage> storage;
    Geometry geometry;
    DType dtype;
    Device device;
    bool requires_grad = false;
    DispatchKeySet keys;
    std::shared_ptr<const Quantizer> quantizer;
    uint64_t lineage = 0;
  };

  /// Unlike the constructor, it moves `geometry` only once, which shows in the time of planning.
  void adopt(std::shared_ptr<Storage> storage, DType dtype, Geometry&& geometry, Device device);

  int64_t byte_offset() const { return int64_t{offset()} * size_of(dtype()); }

  template <DispatchKey Functionality>
  bool has() const {
    constexpr DispatchKeySet wanted{Functionality};
    return !(keys() & wanted).empty();
  }

  std::shared_ptr<Impl> impl_;
};

/// Watches a tensor without keeping it or its storage alive. No other tensor gets its `identity` meanwhile.
class WeakTensor {
 public:
  explicit WeakTensor(const Tensor& tensor) : impl_(tensor.impl_) {}

  /// Whether the last handle of the tensor has gone.
  bool expired() const { return impl_.expired(); }
  /// The tensor, which is undefined once it has expired.
  Tensor lock() const {
    Tensor tensor;
    tensor.impl_ = impl_.lock();
    return tensor;
  }

 private:
  std::weak_ptr<Tensor::Impl> impl_;
};

/// Turns a dimension number that may count from the end into one that does not. A rank of 0 acts as 1.
int64_t wrap_dim(int64_t dim, int64_t rank);

/// Whether the spans of two tensors with data share a byte.
bool spans_overlap(const Tensor& a, const Tensor& b);

/// Calls `visit` with each element's address, in row-major order. Simple rather than fast.
void for_each_element(const Tensor& tensor, const std::function<void(std::byte*)>& visit);

/// Spells the tensor's type, as in `Float(8, 512)`.
std::string to_string(const Tensor& tensor);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Tensor);
