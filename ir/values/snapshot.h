#pragma once

#include <boost/container/small_vector.hpp>
#include <unordered_map>

#include "ir/values/ivalue.h"

namespace relight {

/// The slots of objects that some code reads or writes, by the name of their class.
using TouchedSlots = std::unordered_map<std::string, std::vector<size_t>>;

/// Everything that capture can read of the values that enter a region, as a key for its plans.
///
/// That is all but the elements of tensors: types, sizes, strides, numbers, strings, the contents of containers,
/// the attributes that the code touches, and which of them are the same object.
class Snapshot {
 public:
  using Key = boost::container::small_vector<int64_t, 96>;

  /// Beyond this many tensors and containers, looking up a plan would cost more than it can save.
  static constexpr size_t most_references = 256;

  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  /// Without `touched`, it cannot describe objects. With `sizes`, the key tells only the *structure*: each tensor's
  /// sizes and then its strides, and each integer that `may_vary`, are appended there in the order of their meeting.
  explicit Snapshot(const TouchedSlots* touched = nullptr, std::vector<int64_t>* sizes = nullptr)
      : touched_(touched), sizes_(sizes) {}

  /// Whether `value` is an integer that could be a size.
  static bool may_vary(const IValue& value);

  /// Returns false if `value` holds too much to be described.
  bool add(const IValue& value);
  void add_word(int64_t word) { key_.push_back(word); }

  const Key& key() const { return key_; }
  /// Each distinct tensor, list, dict and object, in the order in which they were met. A wrapper's dense parts
  /// follow it.
  std::span<const IValue> references() const { return {references_.data(), references_.size()}; }

  /// The slots of `object` that are part of a snapshot.
  static std::span<const size_t> touched_slots(const TouchedSlots& touched, const Object& object);

 private:
  void add_sizes(const Dims& sizes);
  bool add_reference(const IValue& value);
  bool add_wrapper(const Tensor& wrapper);
  bool add_all(const std::vector<IValue>& values);

  const TouchedSlots* touched_;
  std::vector<int64_t>* sizes_;
  Key key_;
  boost::container::small_vector<IValue, 12> references_;
  boost::container::small_vector<const void*, 12> identities_;  ///< The identity of each of `references_`.
};

}  // namespace relight
