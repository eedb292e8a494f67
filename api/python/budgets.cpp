#include "api/python/budgets.h"

#include <nanobind/stl/optional.h>

#include "ir/support/os.h"

namespace relight {
namespace {

nb::handle get_budget;  // The method `get` of the context variable. The stable ABI has no function for it.

}  // namespace

nb::object current_budget() {
  nb::object budget = get_budget(nb::none());
  return nb::isinstance<Budget>(budget) ? budget : nb::object();
}

void handle_signals() {
  if (!os::is_main_thread()) return;  // Python runs them only on its main thread.
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
}

void define_budgets(nb::module_& module) {
  const nb::object variable = nb::module_::import_("contextvars").attr("ContextVar")("relight.budget");
  module.attr("current_budget") = variable;
  get_budget = nb::getattr(variable, "get").release();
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
