#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/script/writing/spelling.h"
#include "ir/graph/module.h"
#include "ir/values/parts.h"

namespace relight {

inline bool is_mkldnn(const IValue& value) {
  return value.is_tensor() && wraps(value.to_tensor(), Parts::Kind::Mkldnn);
}

/// Saves the attributes that are Mkldnn tensors. No pickle can hold one, so their class gets a `__setstate__`, which
/// takes all attributes that are saved as a tuple, and converts those from dense tensors.
class MkldnnState {
 public:
  explicit MkldnnState(const Module& module);

  /// The tuple of these `slots`, or nothing if the class needs none. Throws an `ErrorKind::Unsupported` error if an
  /// attribute is an Mkldnn tensor only in other objects of the class.
  std::optional<IValue> state_of(const Object& object, const std::vector<size_t>& slots) const;
  /// The source of `__getstate__` and `__setstate__`. It is empty if the class needs none.
  std::string print_methods(const ClassType& type, const std::vector<size_t>& slots, Spelling& spelling) const;

 private:
  bool converts(const ClassType& type, size_t slot) const { return converted_.contains({type.name(), slot}); }
  bool converts_any(const ClassType& type, const std::vector<size_t>& slots) const;

  std::set<std::pair<std::string, size_t>> converted_;  ///< The names of classes, and their slots.
};

}  // namespace relight
