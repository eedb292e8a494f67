#pragma once

#include <string>
#include <vector>

#include "ir/graph/module.h"
#include "passes/pipeline.h"

namespace relight {

/// What will become of optimized code, which decides the passes that are worth running.
enum class Purpose : uint8_t {
  /// Capture unrolls loops and dissolves lists by itself, and epilogues apply scales and shifts for almost nothing,
  /// whereas new weights would have to stay in memory beside their packed form.
  Compiling,
  Interpreting,
  /// The passes are those for interpreting, but writes stay in place, which spares PyTorch an allocation for each. So
  /// do
  /// interfaces, since PyTorch cannot write through a cast.
  Saving,
};

/// The passes that run once a model. They need no shapes, and leave plain TorchScript.
Pipeline inference_pipeline(Purpose purpose = Purpose::Interpreting);

/// All methods but the two that pickle. One of those assigns every attribute, so with it nothing could freeze.
std::vector<std::string> callable_methods(const Module& module);

/// A module with the same attributes as another, and with its own copies of some methods for passes to change.
struct ModuleCopy {
  /// Throws if one of `methods` does not exist.
  ModuleCopy(const Module& original, const std::vector<std::string>& methods);

  Module module;
  Unit unit;
};

/// A module with the same attributes, whose `forward`, if it has one, and `other_methods` are optimized.
///
/// Attributes that none of these methods can change are frozen into their code, so only they may be called on the
/// result. `module` is left as it is. Throws if one of `other_methods` does not exist.
Module optimize_for_inference(const Module& module, const std::vector<std::string>& other_methods = {},
                              const Pipeline& pipeline = inference_pipeline(), const PipelineOptions& options = {});

/// `run_pipeline`, with `Limits::inlined_nodes` and `Limits::folded_bytes` applied to the unit as a whole.
void run_within_limits(const Pipeline& pipeline, const Unit& unit, const PipelineOptions& options = {});

}  // namespace relight
