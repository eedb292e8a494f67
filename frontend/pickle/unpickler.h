#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ir/types/qualified_name.h"
#include "ir/values/ivalue.h"

namespace relight {

/// What a pickle refers to outside itself. A pickle that needs a part which is left empty is refused.
struct PickleContext {
  /// The tensor record with this key.
  std::function<std::shared_ptr<Storage>(const std::string& key)> record;
  /// A class, enumeration or named tuple under `__torch__`.
  std::function<TypePtr(const QualifiedName&)> named_type;
  /// The type that an annotation such as `List[int]` stands for.
  std::function<TypePtr(const std::string& annotation)> annotated_type;
  /// Runs a method, `__setstate__`, on these arguments.
  std::function<void(const Function&, Args)> run;
  /// Whether an empty record gives a tensor without data. Traced inputs are saved that way.
  bool allows_empty_records = false;
};

/// Reads the subset of pickle that PyTorch writes. The globals that it knows are a closed list; it calls nothing else.
/// Lists and dicts that the pickle leaves untyped have elements of type Any. Throws an `ErrorKind::File` error.
IValue unpickle(std::string_view bytes, const PickleContext& context);

}  // namespace relight
