#pragma once

#include <map>
#include <unordered_map>

#include "runtime/keys/autograd/tape.h"

namespace relight::libtorch {

/// Watches the tensors with a history that a program has got, and keeps none of them alive.
///
/// A storage says too little about what the program can still differentiate: it outlives each view that was taken of
/// it, and `y.detach()` keeps that of `y`.
class Holdings {
 public:
  void add(const Tensor& tensor);
  /// Counts the memory of `tensor` as held for as long as its storage lives. That is for one which gets a history by a
  /// write, since the program may have other views of it from before.
  void add_memory(const Tensor& tensor);

  size_t size() const { return tensors_.size() + memories_.size(); }
  /// Forgets what has ended, and returns the rest as `Tape::keep_only` takes it.
  std::vector<Memory> survivors();

 private:
  // The weak pointers also keep the addresses in the keys from being used again.
  std::unordered_map<const void*, WeakTensor> tensors_;
  std::map<Memory, std::weak_ptr<Storage>> memories_;
};

}  // namespace relight::libtorch
