#pragma once

#include <list>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "passes/pipeline.h"

namespace relight {

/// Which attributes of a module its methods can still change. Everything else may be frozen.
///
/// An attribute is state if a method assigns it, may write to it, or passes its owner to a call that was not
/// inlined; if it holds an object of a custom class; and also if it shares memory with such an attribute.
class StateAnalysis {
 public:
  explicit StateAnalysis(const Unit& unit);

  /// The object that `value` is in every call, or null.
  Object* object_of(const Value* value) const;
  bool is_state(const Object& owner, size_t slot) const;
  /// Whether a method may write to a tensor or container in `value`.
  bool is_written(const IValue& value) const;

 private:
  void resolve_objects(const Graph& graph);
  void find_writes(const Graph& graph);
  /// The objects that `value` may be.
  std::vector<Object*> candidates(const Value* value) const;
  void taint(const IValue& value);
  void give_up_on(const Value* object);

  std::shared_ptr<Object> self_;
  std::vector<Object*> objects_;
  std::set<std::string> assigned_names_;
  std::unordered_map<const Value*, Object*> resolved_;
  std::set<std::pair<const Object*, size_t>> assigned_;
  std::unordered_set<const void*> tainted_;  ///< Storages and containers.
  std::list<IValue> states_;  ///< Those of custom objects. They are held so that their addresses stay unique.
};

}  // namespace relight
