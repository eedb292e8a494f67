#pragma once

#include <functional>
#include <unordered_map>

#include "ir/values/snapshot.h"

namespace relight {

/// Copies what a `Snapshot` sees of values, and keeps what they share shared. It walks them in the same order, so its
/// copies are numbered as the snapshot's references are.
class ValueCopier {
 public:
  using Replacement = std::function<IValue(const IValue&)>;

  /// `replace` gets each dense tensor once, and each integer that may vary.
  ValueCopier(const TouchedSlots& touched, Replacement replace) : touched_(touched), replace_(std::move(replace)) {}

  IValue copy(const IValue& value);
  /// The copy of each distinct tensor, list, dict and object.
  const std::vector<IValue>& references() const { return references_; }

 private:
  void fill(const IValue& container, const IValue& original);
  IValue copy_wrapper(const Tensor& wrapper);

  const TouchedSlots& touched_;
  Replacement replace_;
  std::vector<IValue> references_;
  std::unordered_map<const void*, size_t> index_of_original_;
  std::vector<Tensor> held_;  ///< The parts of wrappers are held so that their identities stay unique.
};

/// The dense tensors among `references`.
std::vector<Tensor> tensors_among(std::span<const IValue> references);

}  // namespace relight
