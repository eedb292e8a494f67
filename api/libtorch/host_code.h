#pragma once

#include "api/libtorch/gradients/history.h"
#include "api/libtorch/include/script/library.h"

/// Calls from a model or a backward pass into code that the program has written.
namespace relight::libtorch {

/// Runs `action` under the caller's tape and modes, and turns the API's errors into Relight's.
template <class Action>
decltype(auto) run_host_code(const Action& action) {
  HostModes& modes = HostModes::current();
  const ScopedValue<HostModes> within(modes, {Modes::current().is_grad_enabled, modes.is_inference, true});
  try {
    return action();
  } catch (const c10::Error& error) {
    fail("{}", error.what());
  }
}

/// Such code reads sizes as plain integers and elements through pointers, so under capture this throws `NeedsData`.
IValue run_kernel(const torch::CppFunction& kernel, Args arguments);

/// `kernel` in the form that a `Library` takes.
inline auto as_boxed(const torch::CppFunction& kernel) {
  return [kernel](const Operator& /*op*/, DispatchKeySet /*keys*/, Args args) { return run_kernel(kernel, args); };
}

/// Registers, for good, what `define` puts in a library for the namespace `space`. Throws a `c10::Error`.
void install_now(const std::function<void(Library&)>& define, const std::string& space = "");

/// The schema that follows from the signature of `kernel`, without its first `skipped` arguments.
std::string inferred_schema(const std::string& name, const torch::CppFunction& kernel, size_t skipped = 0);

}  // namespace relight::libtorch
