#pragma once

#include <vector>

#include "runtime/dispatch/modes.h"
#include "runtime/interpreter/code.h"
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
      /// It views the tensor `parts[0]`, from its first element on. It is detached if the model has a lineage.
      ViewOfInput,
      ViewOfResult,  ///< It views the plan's storage number `parts[0]`.
      Container,     ///< A new list, tuple, dict or object.
    };

    Kind kind;
    IValue model;  ///< The constant; else a tensor without data or an empty container, for its type and geometry.
    std::vector<Index> parts;
  };

  /// The new items of a list, the new keys and values of a dict, or new values for these `slots` of an object.
  struct Effect {
    Index container;
    std::vector<Index> parts;
    std::vector<size_t> slots;
  };

  /// The same with plain sizes, as `apply` needs them.
  WriteBack with(const SizeValues& values) const;
  void apply(Args references, const Plan::Results& storages, Frame& frame) const;

  std::vector<Step> steps;
  std::vector<Effect> effects;
  std::vector<Index> toggled;  ///< The tensors whose `requires_grad` it reverses.
  std::vector<std::pair<Register, Index>> results;
  Modes modes;
  bool has_updates = false;  ///< Whether the plan itself writes parts of its inputs.
};

/// The items of a list or tuple, the keys and values of a dict in turn, or the slots of an object.
std::vector<IValue> parts_of(const IValue& container);
/// A new container of the type of `model`, with these parts.
IValue container_like(const IValue& model, std::vector<IValue> parts);

}  // namespace relight
