#pragma once

#include <map>
#include <string>

#include "frontend/script/writing/mkldnn_state.h"
#include "frontend/script/writing/spelling.h"
#include "ir/graph/reach.h"

namespace relight {

/// Prints the `code/` of an archive: the inverse of `Importer`.
class SourcePrinter {
 public:
  /// Given a `reach`, which must outlive the printer, modules keep only the methods and attributes in it. Other
  /// attributes of the root stay readable as constants, unless they hold tensors or objects.
  SourcePrinter(const Module& module, const Reach* reach) : root_(module.self), reach_(reach), mkldnn_(module) {}

  Spelling& spelling() { return spelling_; }
  bool keeps_attribute(const ClassType& owner, const std::string& name) const;
  /// What the `__setstate__` that is printed for the class of `object` takes, or nothing if none is printed.
  std::optional<IValue> state_of(const Object& object) const {
    return mkldnn_.state_of(object, kept_slots(*object.type));
  }

  /// By file name, the definitions of all that `spelling` has named, and of all that they name in turn.
  std::map<std::string, std::string> print();

 private:
  std::string print_definition(const Type& type);
  std::string print_class(const ClassType& type);
  std::string print_attributes(const ClassType& type);
  std::string print_constants(const ClassType& type);
  std::vector<size_t> kept_slots(const ClassType& owner) const;
  bool keeps_method(const ClassType& owner, const Function& method) const;

  std::shared_ptr<Object> root_;
  const Reach* reach_;
  MkldnnState mkldnn_;
  Spelling spelling_;
};

}  // namespace relight
