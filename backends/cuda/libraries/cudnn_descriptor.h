#pragma once

#include <span>
#include <vector>

#include "backends/cuda/driver/cudnn.h"

namespace relight::cuda {

/// An object of cuDNN's graph API. It is given its attributes, then finalized, and can only then be read or be the
/// attribute of another. Copies refer to the same object, and keep alive the descriptors that it refers to.
class CudnnDescriptor {
 public:
  using Attribute = Cudnn::Attribute;
  using Type = Cudnn::Type;

  explicit CudnnDescriptor(Cudnn::Kind kind);

  Handle handle() const { return handle_.get(); }

  template <class T>
  CudnnDescriptor& set(Attribute attribute, Type type, const T& value) {
    return set(attribute, type, &value, 1);
  }
  template <class T>
  CudnnDescriptor& set(Attribute attribute, Type type, const T* values, size_t count) {
    Cudnn::get().set(handle(), attribute, type, static_cast<int64_t>(count), static_cast<const void*>(values));
    return *this;
  }
  CudnnDescriptor& set(Attribute attribute, std::span<const int64_t> integers) {
    return set(attribute, Type::Integer, integers.data(), integers.size());
  }
  CudnnDescriptor& set(Attribute attribute, int64_t integer) { return set(attribute, Type::Integer, integer); }
  CudnnDescriptor& set(Attribute attribute, std::span<const CudnnDescriptor> parts);
  CudnnDescriptor& set(Attribute attribute, const CudnnDescriptor& part) { return set(attribute, {&part, 1}); }

  /// Throws `Refusal` if cuDNN does not support what the attributes say, and an `Error` if they are wrong.
  CudnnDescriptor& finalize();
  struct Refusal : std::exception {};

  int64_t integer(Attribute attribute) const;
  std::vector<Cudnn::Note> notes(Attribute attribute) const;
  /// The descriptors that are the value of `attribute`. There is room for `most`.
  std::vector<CudnnDescriptor> parts(Attribute attribute, Cudnn::Kind kind, int64_t most) const;
  /// At least the number of values that `attribute` has.
  int64_t count(Attribute attribute, Type type) const;

 private:
  std::vector<CudnnDescriptor> needed_;  ///< They are destroyed after this one.
  OwnedHandle handle_;
};

}  // namespace relight::cuda
