#pragma once

#include <tuple>

#include "../core/options.h"
#include "../core/scalar.h"
#include "accessor.h"

namespace c10 {
inline namespace on_relight {

template <class T>
class List;

/// Owns some bytes.
using DataPtr = std::shared_ptr<void>;

/// The memory that a tensor views. It keeps that alive.
class Storage {
 public:
  Storage(DataPtr data, size_t bytes) : data_(std::move(data)), bytes_(bytes) {}

  const void* data() const { return data_.get(); }
  const DataPtr& data_ptr() const { return data_; }
  size_t nbytes() const { return bytes_; }
  bool is_alias_of(const Storage& other) const {
    return !data_.owner_before(other.data_) && !other.data_.owner_before(data_);
  }

 private:
  DataPtr data_;
  size_t bytes_;
};

}  // namespace on_relight
}  // namespace c10

namespace torch {
inline namespace on_relight {
namespace autograd {

/// Stands for the history of a tensor, and tells nothing of it.
struct Node {
  std::string name() const { return "RecordedCall"; }
};

}  // namespace autograd
}  // namespace on_relight
}  // namespace torch

namespace at {
inline namespace on_relight {

// Declared again, these hide any names of the program's own that are alike, such as OpenCV's `Scalar`.
using c10::ArrayRef;
using c10::Device;
using c10::DeviceIndex;
using c10::Error;
using c10::IntArrayRef;
using c10::IValue;
using c10::Layout;
using c10::MemoryFormat;
using c10::Scalar;
using c10::ScalarType;
using c10::Storage;
using c10::TensorOptions;
namespace bridge = c10::bridge;

using TensorList = ArrayRef<Tensor>;
using TensorBase = Tensor;

namespace indexing {
class TensorIndex;
}  // namespace indexing

/// A stream of random numbers. Copies draw from the same one.
class Generator {
 public:
  explicit Generator(uint64_t seed);

  void set_current_seed(uint64_t seed);
  uint64_t current_seed() const;

 private:
  friend class c10::IValue;

  std::shared_ptr<const IValue> object_;
};

/// What `Tensor::type` gives, which older programs use.
class DeprecatedTypeProperties {
 public:
  DeprecatedTypeProperties(ScalarType type, std::string name) : type_(type), name_(std::move(name)) {}

  ScalarType scalarType() const { return type_; }
  bool is_cuda() const { return false; }
  const std::string& toString() const { return name_; }
  friend std::ostream& operator<<(std::ostream& out, const DeprecatedTypeProperties& type) { return out << type.name_; }

 private:
  ScalarType type_;
  std::string name_;
};

/// A handle to a tensor of Relight's. Copies are the same tensor.
///
/// Besides what stands here, it has a method for each operator with an argument `self`. A method that is declared here
/// must be listed in generator/signature.cpp, unless it only adds an overload.
class Tensor {
 public:
  /// An undefined tensor.
  Tensor() noexcept;
  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept;
  ~Tensor();

  Tensor& operator=(const Tensor& other) & noexcept;
  Tensor& operator=(Tensor&& other) & noexcept;
  /// Assigning to a temporary writes its elements, as in `x[0] = y`.
  Tensor& operator=(const Tensor& other) &&;
  Tensor& operator=(const Scalar& value) &&;

  bool defined() const;
  void reset() { *this = Tensor(); }
  bool is_same(const Tensor& other) const;
  bool is_alias_of(const Tensor& other) const { return storage().is_alias_of(other.storage()); }

  // Sizes. The lists are valid until the tensor ends or changes its sizes.
  IntArrayRef sizes() const;
  IntArrayRef sym_sizes() const { return sizes(); }
  IntArrayRef strides() const;
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t storage_offset() const;
  int64_t dim() const { return static_cast<int64_t>(sizes().size()); }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const;
  int64_t element_size() const { return static_cast<int64_t>(itemsize()); }
  size_t itemsize() const { return elementSize(scalar_type()); }
  size_t nbytes() const { return static_cast<size_t>(numel()) * itemsize(); }
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  /// The format that its strides are in, or nearest to.
  MemoryFormat suggest_memory_format() const;
  c10::MaybeOwned<Tensor> expect_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    return c10::MaybeOwned<Tensor>::owned(contiguous(format));
  }

  // Kinds.
  ScalarType scalar_type() const;
  caffe2::TypeMeta dtype() const { return scalarTypeToTypeMeta(scalar_type()); }
  Device device() const;
  Layout layout() const;
  TensorOptions options() const { return TensorOptions(scalar_type()).device(device()).layout(layout()); }
  DeviceIndex get_device() const { return device().index(); }
  bool is_cpu() const { return defined() && device().is_cpu(); }
  bool is_cuda() const { return defined() && device().is_cuda(); }
  bool is_hip() const { return defined() && device().is_hip(); }
  bool is_meta() const { return defined() && device().is_meta(); }
  bool is_mps() const { return defined() && device().is_mps(); }
  bool is_xpu() const { return defined() && device().is_xpu(); }
  bool is_sparse() const { return layout() == kSparse; }
  bool is_sparse_csr() const { return layout() == kSparseCsr; }
  bool is_nested() const;
  bool is_mkldnn() const { return layout() == kMkldnn; }
  bool is_quantized() const;
  /// The name of its type, such as `CPUFloatType`.
  std::string toString() const;
  DeprecatedTypeProperties type() const { return {scalar_type(), toString()}; }
  void print() const;

  // Elements. The typed forms throw if the tensor has another type.
  void* data_ptr() const { return mutable_data_ptr(); }
  void* mutable_data_ptr() const;
  const void* const_data_ptr() const;
  template <class T>
  T* data_ptr() const {
    require_type(CppTypeToScalarType<std::remove_const_t<T>>::value);
    return static_cast<T*>(data_ptr());
  }
  template <class T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  const T* const_data_ptr() const {
    require_type(CppTypeToScalarType<std::remove_const_t<T>>::value);
    return static_cast<const T*>(const_data_ptr());
  }
  template <class T>
  T* data() const {
    return data_ptr<T>();
  }
  template <class T, size_t Rank>
  TensorAccessor<T, Rank> accessor() const& {
    static_assert(Rank > 0, "a tensor without dimensions has no accessor: use *data_ptr<T>()");
    require_rank(Rank);
    return {data_ptr<T>(), sizes().data(), strides().data()};
  }
  template <class T, size_t Rank>
  TensorAccessor<T, Rank> accessor() && = delete;
  template <class T, size_t Rank>
  TensorAccessor<T, Rank> packed_accessor32() const& {
    return accessor<T, Rank>();
  }
  template <class T, size_t Rank>
  TensorAccessor<T, Rank> packed_accessor64() const& {
    return accessor<T, Rank>();
  }
  bool has_storage() const { return defined() && layout() == kStrided; }
  Storage storage() const;
  Scalar item() const;
  template <class T>
  T item() const {
    return item().to<T>();
  }

  // Conversions.
  Tensor to(TensorOptions options = {}, bool non_blocking = false, bool copy = false,
            std::optional<MemoryFormat> format = std::nullopt) const;
  Tensor to(Device device, ScalarType dtype, bool non_blocking = false, bool copy = false,
            std::optional<MemoryFormat> format = std::nullopt) const {
    return to(TensorOptions(device).dtype(dtype), non_blocking, copy, format);
  }
  Tensor to(Device device, caffe2::TypeMeta dtype, bool non_blocking = false, bool copy = false) const {
    return to(device, dtype.toScalarType(), non_blocking, copy);
  }
  Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false,
            std::optional<MemoryFormat> format = std::nullopt) const {
    return to(other.options(), non_blocking, copy, format);
  }
  Tensor to(std::optional<ScalarType> dtype, std::optional<Layout> layout, std::optional<Device> device,
            std::optional<bool> /*pins_memory*/, bool non_blocking, bool copy,
            std::optional<MemoryFormat> format) const {
    return to(TensorOptions().dtype(dtype).layout(layout).device(device), non_blocking, copy, format);
  }
  Tensor toType(ScalarType dtype) const { return to(dtype); }
  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return to(kCUDA); }

  // Indexing, by Python's rules. indexing.h has the kinds of index.
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator[](const Scalar& index) const;
  Tensor operator[](const Tensor& index) const;
  Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
  Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values);
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value);
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices, const Tensor& values);
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices, const Scalar& value);

  // Gradients. autograd.h says how far they reach.
  bool requires_grad() const;
  const Tensor& requires_grad_(bool is_required = true) const;
  const Tensor& set_requires_grad(bool is_required) const { return requires_grad_(is_required); }
  bool is_leaf() const;
  /// It is null for a leaf.
  std::shared_ptr<torch::autograd::Node> grad_fn() const {
    return defined() && !is_leaf() ? std::make_shared<torch::autograd::Node>() : nullptr;
  }
  void retain_grad() const;
  /// It is undefined until a `backward` has reached the tensor. It is constant so that `auto&` binds to it.
  const Tensor grad() const;
  Tensor& mutable_grad() const;
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = std::nullopt, bool create_graph = false,
                std::optional<TensorList> inputs = std::nullopt) const;
  Tensor data() const { return detach(); }
  Tensor variable_data() const { return detach(); }
  Tensor tensor_data() const { return detach(); }
  void set_data(const Tensor& other) const;

  // Without these two, the dimension would be taken for the flag `unbiased`.
  Tensor std(int dim) const { return std(IntArrayRef(dim)); }
  Tensor var(int dim) const { return var(IntArrayRef(dim)); }

#include <relight_torch/tensor_methods.inc>

 private:
  void require_type(ScalarType type) const;
  void require_rank(size_t rank) const;

  bridge::Room<2> room_;
};

inline std::optional<Device> device_of(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor.device()) : std::nullopt;
}

inline c10::MaybeOwned<Tensor> borrow_from_optional_tensor(const std::optional<Tensor>& tensor) {
  return c10::MaybeOwned<Tensor>::owned(tensor.value_or(Tensor()));
}

/// Prints all elements, in lines of at most `width` characters, and then the type and the sizes.
std::ostream& print(std::ostream& out, const Tensor& tensor, int64_t width);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);
void print(const Tensor& tensor, int64_t width = 80);

}  // namespace on_relight
}  // namespace at

namespace torch {
inline namespace on_relight {

using at::ArrayRef;
using at::Device;
using at::Error;
using at::IValue;
using at::Layout;
using at::Scalar;
using at::ScalarType;
using at::Tensor;
namespace bridge = c10::bridge;

}  // namespace on_relight
}  // namespace torch
