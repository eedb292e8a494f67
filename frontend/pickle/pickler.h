#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/values/ivalue.h"

namespace relight {

struct PickleOptions {
  /// Spells a class, or the type of a container, for the archive's code to define.
  std::function<std::string(const TypePtr&)> annotate;
  /// Whether an attribute is written.
  std::function<bool(const ClassType& owner, const std::string& name)> keeps;
  /// PyTorch refuses a constant that requires a gradient.
  bool keeps_requires_grad = true;
  /// What is written in place of an object's attributes, if anything.
  std::function<std::optional<IValue>(const Object&)> state_of;
};

struct Pickle {
  std::string bytes;
  /// The tensors' storages. The key of each is its index. Those without data are empty.
  std::vector<std::shared_ptr<Storage>> records;
};

/// Writes what `unpickle` and PyTorch read. What is shared stays shared, and script objects are written attribute by
/// attribute, without `__getstate__`. Throws an `ErrorKind::Unsupported` error if a value contains itself.
Pickle pickle(const IValue& value, const PickleOptions& options);

}  // namespace relight
