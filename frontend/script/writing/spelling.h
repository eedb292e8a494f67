#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/graph/module.h"

namespace relight {

/// Spells types and values as TorchScript source, and remembers what the archive must then define.
class Spelling {
 public:
  /// An annotation, or the name of a function.
  std::string type(const TypePtr& type);
  /// A literal where there is a short one, and else `shared`.
  std::string value(const IValue& value);
  /// An entry of `CONSTANTS`, which is the same object wherever and whenever it is evaluated.
  std::string shared(const IValue& value);

  /// The classes, named tuples and functions that were named so far, each once.
  const std::vector<TypePtr>& definitions() const { return definitions_; }
  const std::vector<IValue>& constants() const { return constants_; }

 private:
  std::string define(const TypePtr& type);
  /// PyTorch takes no sparse or Mkldnn constant, so the code puts one together from its parts.
  std::string tensor(const Tensor& tensor);
  std::string container(const IValue& value);

  std::vector<TypePtr> definitions_;
  std::set<std::pair<TypeKind, std::string>> defined_;
  std::vector<IValue> constants_;
  std::map<const void*, size_t> constant_numbers_;
};

/// Where a saved archive defines a type or function. All of its code must lie under `__torch__`.
QualifiedName saved_name(const std::string& name);

/// The name of a saved method. Attributes are saved as they are, so loading must not find a `__setstate__` to run.
std::string saved_method_name(const std::string& name);

/// Whether `name` can stand bare in code: an ASCII identifier that is no keyword.
bool is_identifier(std::string_view name);

/// A string literal of printable ASCII.
std::string string_literal(std::string_view text);

/// `spell(item)` for each item, with commas between.
template <class Range, class Spell>
std::string comma_separated(const Range& items, Spell spell) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(spell(item));
  return text;
}

}  // namespace relight
