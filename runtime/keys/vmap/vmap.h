#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/thread_state.h"

namespace relight {

/// The Vmap key: lets code that was written for one sample run on a batch.
///
/// The code sees batched tensors (ir/values/parts.h), which have the sizes and strides of one sample. So do autocast
/// and the tape, which rank above this key, and so each sample gets a gradient of its own. The key then restates each
/// primitive as one call on all samples, which capture records like any other.
///
/// A write of batched elements to a tensor that all samples share *promotes* its storage: from then on, each sample has
/// a copy, and calls on any view of the storage are redirected to those. The storage itself keeps what it held.
class Vmap {
 public:
  /// Turns the key on for this thread, for as long as it lives. Each of `count` samples draws its own random numbers.
  /// Without a count, a draw that has no batched argument throws `NeedsData`.
  explicit Vmap(std::optional<Size> count = std::nullopt) : count_(count) {}
  Vmap(const Vmap&) = delete;
  Vmap& operator=(const Vmap&) = delete;
  ~Vmap() = default;

  /// Returns null unless the key is on.
  static Vmap* current();
  /// The fallback of the key.
  static IValue dispatch(const Operator& op, DispatchKeySet keys, Args args);

  bool is_promoted(const Tensor& tensor) const { return promoted_.contains(tensor.storage().get()); }
  /// The batched tensor that stands for `tensor` if that is promoted, and else `tensor`.
  Tensor newest(const Tensor& tensor) const;

 private:
  /// In both, the weak pointer keeps the address of the storage from being used again.
  struct Promotion {
    std::weak_ptr<Storage> original;
    std::shared_ptr<Storage> batched;
  };
  struct Blank {
    std::weak_ptr<Storage> storage;
    Geometry geometry;
  };

  /// `args` hold no promoted tensor, and no batched one.
  IValue call_once(const Operator& op, DispatchKeySet keys, Args args);
  /// `args` hold no promoted tensor.
  IValue call_batched(const Operator& op, DispatchKeySet keys, Args args, Size count);
  IValue decompose(const Operator& op, DispatchKeySet keys, Args args, Size count);
  IValue loop(const Operator& op, Args args, Size count);
  /// `target` as a batched tensor, for which it is promoted if need be.
  Tensor writable(const Tensor& target, Size count);

  std::optional<Size> count_;
  std::unordered_map<const Storage*, Promotion> promoted_;
  std::unordered_map<const Storage*, Blank> blanks_;  ///< These are not yet written, so promoting them copies nothing.
  int64_t writes_ = 0;
  ScopedValue<Vmap*> as_current_{ThreadState::current().vmap, this};
  LocalKeys keys_{LocalKeys::included() | DispatchKeySet{DispatchKey::Vmap},
                  LocalKeys::excluded() - DispatchKeySet{DispatchKey::Vmap}};
};

}  // namespace relight
