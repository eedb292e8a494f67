#pragma once

#include <memory>
#include <utility>

#include "api/python/convert.h"
#include "runtime/dispatch/operator.h"

/// Calling Python from a kernel.
namespace relight {

/// An exception that a callback raised. As an `Error`, it makes folding, capture and plans give way to the interpreter,
/// which reaches the callback with the right state. Python gets the original back.
class PythonError : public Error {
 public:
  explicit PythonError(const nb::python_error& raised)
      : Error(ErrorKind::Model, raised.what()), raised_(std::make_shared<nb::python_error>(raised)) {}

  /// Makes it Python's current exception. It needs the GIL.
  void restore() const { nb::python_error(*raised_).restore(); }

 private:
  std::shared_ptr<const nb::python_error> raised_;
};

/// Runs `action` with the GIL, from any thread that does or does not hold it.
template <class Action>
auto with_gil(Action action) {
  const nb::gil_scoped_acquire acquired;
  try {
    return action();
  } catch (const nb::python_error& raised) {
    if (!raised.matches(PyExc_Exception)) throw;  // An interrupt must not be caught and tried again.
    throw PythonError(raised);
  }
}

/// Whether an operator adds to or changes a list or a dict. Python gets copies of those, so it cannot be the kernel.
bool writes_container(const FunctionSchema& schema);

// The rest needs the GIL.

/// `value` with a `relight.Tensor` for each tensor, which Python may keep.
nb::object expose(const IValue& value);

/// The positional and the keyword-only arguments of a call.
std::pair<nb::tuple, nb::dict> expose_arguments(const FunctionSchema& schema, Args args);

/// What becomes of the tensors that a callback returns.
enum class Returns : uint8_t {
  Copies,            ///< Copied, since Python may keep them, unless the schema lets them view an argument.
  ContiguousCopies,  ///< The results are copied too, into the layout that `Shapes` promises.
  Shapes,            ///< Only their element types and sizes count.
  Handles,           ///< A `relight.Tensor` stays as it is, and any other is copied.
};

/// What a callback returned for a call, as a kernel must. Throws unless it is of the schema's types.
IValue import_results(const Operator& op, Args args, nb::handle returned, Returns returns);

/// Calls `function` as the kernel of `op`.
IValue call_python(nb::handle function, const Operator& op, Args args, Returns returns);

}  // namespace relight
