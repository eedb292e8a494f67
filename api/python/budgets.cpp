#include "api/python/budgets.h"

#include <nanobind/stl/optional.h>

#include "ir/support/os.h"

namespace relight {
namespace {

PyObject* budget_variable = nullptr;

}  // namespace

nb::object current_budget() {
  PyObject* value = nullptr;
  if (PyContextVar_Get(budget_variable, nullptr, &value) != 0) nb::raise_python_error();
  nb::object budget = nb::steal(value);
  return budget && nb::isinstance<Budget>(budget) ? budget : nb::object();
}

void handle_signals() {
  if (!os::is_main_thread()) return;  // Python runs them only on its main thread.
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
}

void define_budgets(nb::module_& module) {
  budget_variable = PyContextVar_New("relight.budget", nullptr);
  module.attr("current_budget") = nb::handle(budget_variable);
  nb::class_<Budget>(module, "Budget")
      .def(
          "__init__",
          [](Budget* self, std::optional<double> seconds, std::optional<int64_t> bytes) {
            new (self) Budget({seconds, bytes});
          },
          nb::arg("seconds").none(), nb::arg("bytes").none())
      .def("cancel", &Budget::cancel);
}

}  // namespace relight
