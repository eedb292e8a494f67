#pragma once

#include <unordered_map>

#include "ir/values/ivalue.h"

namespace relight {

/// Keeps what a pickle builds finite, within the limits, and of its declared types.
///
/// A pickle can name a container any number of times, even inside itself. But picklers finish a container before they
/// put it into another, so it is *sealed* at that point, with its depth and size, and may not change again.
class PickleGuard {
 public:
  /// Must be called for each opcode.
  void count_step();
  /// Must be called for a value that the pickle names once more, since a walk of the result meets all of it once more.
  void count_again(const IValue& value);
  /// Must be called for a value that goes into a container, to a constructor or to the caller.
  void seal(const IValue& value) { measure(value); }
  /// `container`, which is about to change. Throws if it is sealed.
  const IValue& unsealed(const IValue& container) const;

 private:
  struct Extent {
    int64_t depth = 0;
    int64_t values = 1;
  };

  Extent measure(const IValue& value);
  void count(int64_t values);

  /// The key is a value's address. The value is held so that its address stays its own.
  std::unordered_map<const void*, std::pair<IValue, Extent>> sealed_;
  int64_t values_ = 0;
};

}  // namespace relight
