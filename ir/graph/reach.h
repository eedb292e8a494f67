#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph/module.h"

namespace relight {

/// The code and the attributes that calls to some of a module's methods can touch.
///
/// A call through an interface reaches that method of each class that fits. A class that is no module is reached
/// whole, since its objects can leave the model and operators such as `sort` call their methods.
class Reach {
 public:
  /// Throws if one of `methods` does not exist.
  Reach(const Module& module, const std::vector<std::string>& methods);

  /// Those of `methods` first, and the others in the order in which they were found.
  const std::vector<const Function*>& functions() const { return functions_; }
  bool has_function(const Function& function) const { return names_.contains(function.qualified_name()); }
  bool has_attribute(const Type& owner, const std::string& name) const {
    return attributes_.contains({owner.name(), name});
  }

 private:
  class Finder;

  std::vector<const Function*> functions_;
  std::set<QualifiedName> names_;
  std::set<std::pair<std::string, std::string>> attributes_;  ///< Each attribute is paired with the name of its class.
};

/// Whether `method` is `__getstate__` or `__setstate__`, which run only while a model is saved or loaded.
inline bool is_pickling_method(std::string_view method) { return method == "__getstate__" || method == "__setstate__"; }

}  // namespace relight
