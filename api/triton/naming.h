#pragma once

#include <map>
#include <string>

#include "api/session.h"
#include "api/triton/array.h"
#include "api/triton/config.h"

namespace relight::triton {

/// Which argument of `forward` each input is, and which part of its result each output, by the conventions of Triton's
/// own backend for PyTorch.
///
/// If `forward` takes one dict, that holds all inputs by name. Else the first of these rules that fits all inputs
/// holds: they have the names of arguments; they are named as `INPUT__0` is; they come in the order of the
/// configuration. The last two hold for outputs too, unless the result is a dict.
class Naming {
 public:
  /// Throws if the configuration does not fit `forward`.
  Naming(const Config& config, const FunctionSchema& forward);

  Inputs arguments(const NamedArrays& inputs) const;
  /// The part of `result` for the output `name`.
  const IValue& output(const IValue& result, const std::string& name) const;

 private:
  void name_inputs(const Config& config, std::span<const Argument> formals);

  bool takes_dict_;
  std::map<std::string, std::string> argument_of_input_;
  std::map<std::string, size_t> position_of_output_;
};

}  // namespace relight::triton
