#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "ir/types/device.h"
#include "ir/values/scalar.h"

namespace relight {

/// Thrown where code cannot go on with tensors that have sizes but no elements. It is how capture finds the end of a
/// region, and `relight profile` shows the reason.
struct NeedsData : std::exception {
  /// `reason` is a string literal that speaks of the operator as "it".
  explicit NeedsData(const char* reason) : reason(reason) {}
  const char* what() const noexcept override { return "the tensor has sizes but no elements"; }

  const char* reason;
};

struct Parts;

/// A stretch of memory that tensors view. Under capture and shape inference it has a size but no data.
///
/// A *stowable* storage lets go of its memory once other forms of its bytes, such as packed weights, cover all of it.
/// Callers need not know: asking for its address brings the bytes back, and they then stay for as long as it lives.
class Storage {
 public:
  /// The alignment of memory that Relight allocates, which suits a cache line and the widest vector.
  static constexpr size_t alignment = 64;

  static std::shared_ptr<Storage> allocate(int64_t bytes);
  static std::shared_ptr<Storage> without_data(Size bytes);
  /// One element of `dtype`. If `number` is variable, it stays so until the address is asked for.
  static std::shared_ptr<Storage> holding(const Scalar& number, DType dtype);
  /// The storage of a wrapper (ir/values/parts.h). It has no data of its own.
  static std::shared_ptr<Storage> of_parts(Parts parts, Size bytes);
  /// A stowable storage that takes over `contents`, which lies on the host and must not be used any more.
  static std::shared_ptr<Storage> stowable(std::shared_ptr<Storage> contents);

  /// Views `data`, which stays valid as long as `owner` lives; the owner's deleter frees it.
  /// `device` is the CPU, or the GPU in whose memory `data` lies.
  Storage(std::byte* data, int64_t bytes, std::shared_ptr<void> owner, Device device = {})
      : data_(data), bytes_(bytes), owner_(std::move(owner)), device_(device) {}

  bool has_data() const { return has_data_; }
  /// Whether the data has no owner, and so is valid only during the call that it was passed to.
  bool is_borrowed() const { return has_data_ && !owner_ && !stowage_; }
  Size bytes() const { return bytes_; }
  /// The dense tensors that it stands for, or null.
  const Parts* parts() const { return parts_.get(); }
  /// The variable number that it holds as an element of `dtype`, or null.
  const Scalar* variable_number(DType dtype) const;
  Device device() const { return device_; }
  bool is_on_gpu() const { return device_.type == DeviceType::CUDA; }
  /// Where the data lies, which may be on a GPU.
  std::byte* address() const { return data_ ? data_ : find_address(); }
  /// The same for code that reads or writes it on the host.
  std::byte* data() const {
    if (is_on_gpu()) refuse_host_access();
    return address();
  }

  /// Writes some bytes of a storage again, given the address of the first. It must not throw.
  using Restorer = std::function<void(std::byte*)>;
  /// Tells a stowable storage how to get `bytes` bytes from `offset` on back. Any other storage ignores this.
  void stow(int64_t offset, int64_t bytes, Restorer restore) const;
  /// The bytes of `storage`, for reading. A stowable one holds them only for as long as the result lives.
  friend std::shared_ptr<Storage> peek(const std::shared_ptr<Storage>& storage);

  /// Where a model holds it, such as `self.head.weight`, for messages.
  std::string label;
  /// Optimized code has assumed that the data never changes, so it must not reach a caller.
  bool is_frozen = false;
  /// Whether something has written to this copy on a GPU since the flag was last cleared.
  bool is_dirty = false;

 private:
  class Stowage;
  struct Number;

  /// `charge` lives as long as the memory does.
  static std::shared_ptr<Storage> allocate(int64_t bytes, std::shared_ptr<void> charge);
  std::byte* find_address() const;
  [[noreturn]] void refuse_host_access() const;

  std::byte* data_;
  Size bytes_;
  std::shared_ptr<void> owner_;
  std::shared_ptr<Stowage> stowage_;
  std::shared_ptr<Number> number_;
  std::shared_ptr<const Parts> parts_;
  Device device_;
  bool has_data_ = true;
};

}  // namespace relight
