#pragma once

#include <vector>

#include "runtime/dispatch/modes.h"
#include "runtime/interpreter/code.h"
#include "runtime/keys/autograd/segment.h"
#include "runtime/plan/plan.h"

namespace relight {

/// All that a region does besides computing elements: how to build its results from a snapshot's references and a
/// plan's storages, and what it changes in the lists, dicts and objects that it was given.
struct WriteBack {
  /// A reference of the snapshot, or counting on from those, the result of a step.
  using Index = uint32_t;

  struct Step {
    enum class Kind : uint8_t {
      Constant,
      /// It views the tensor `parts[0]`, `offset` elements on. It has a lineage of its own if the model has one.
      ViewOfValue,
      ViewOfResult,  ///< It views the plan's storage number `parts[0]`.
      Container,     ///< A new list, tuple, dict, object or wrapper.
    };

    Kind kind;
    IValue model;  ///< The constant; else a tensor without data or an empty container, for its type and geometry.
    std::vector<Index> parts;
    Size offset;
  };

  /// The new items of a list, the new keys and values of a dict, or new values for these `slots` of an object.
  struct Effect {
    Index container;
    std::vector<Index> parts;
    std::vector<size_t> slots;
  };

  /// An `Exit` of the region's segment.
  struct ExitPlace {
    Exit::Kind kind;
    Index tensor;
    Index window;
    size_t parent;
  };

  using Made = boost::container::small_vector<IValue, 12>;

  /// The same with plain sizes, as `build` and `apply` need them.
  WriteBack with(const SizeValues& values) const;
  /// The result of each step.
  Made build(Args references, const Plan::Results& storages) const;
  /// The answer is empty unless the region has exits.
  SegmentEnd apply(Args references, const Plan::Results& storages, Frame& frame) const;

  std::vector<Step> steps;
  std::vector<Effect> effects;
  std::vector<Index> toggled;  ///< The tensors whose `requires_grad` it reverses.
  std::vector<std::pair<Register, Index>> results;
  std::vector<ExitPlace> exits;
  std::vector<Index> survivors;
  Modes modes;
  bool has_updates = false;  ///< Whether the plan itself writes parts of its inputs.
};

/// The items of a list or tuple, the keys and values of a dict in turn, the slots of an object, or the dense parts of a
/// wrapper.
std::vector<IValue> parts_of(const IValue& container);
/// A new container of the type of `model`, with these parts.
IValue container_like(const IValue& model, std::vector<IValue> parts);

}  // namespace relight
