#include "api/python/extending.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "api/inspect/operators.h"
#include "api/python/callbacks.h"
#include "ir/schema/bind_call.h"
#include "runtime/dispatch/library.h"
#include "runtime/extension.h"

namespace relight {
namespace {

using namespace nb::literals;

/// An operator, which is never freed.
struct OperatorHandle {
  nb::object call(const nb::args& args, const nb::kwargs& kwargs) const {
    Converter converter;
    std::vector<IValue> positional;
    Keywords keywords;
    for (const nb::handle argument : args) positional.push_back(converter.from_python(argument));
    for (const auto [name, value] : kwargs)
      keywords.emplace_back(nb::cast<std::string>(name), converter.from_python(value));
    const std::vector<IValue> bound = bind_call(op->schema, positional, keywords);
    IValue result;
    {
      const nb::gil_scoped_release released;
      result = op->call(bound);
    }
    converter.write_back();
    return expose(result);
  }

  nb::dict table() const {
    nb::dict sources;
    for (const auto& [key, source] : describe_operator(*op).table) sources[key.c_str()] = source;
    return sources;
  }

  const Operator* op;
};

/// Python functions as the kernels of one operator. The GIL guards it.
class PythonKernels {
 public:
  /// Defines the operator, unless `schema` is the name or the schema of one that exists.
  PythonKernels(const std::string& schema, nb::handle function, nb::handle shape_rule, std::string_view key_name,
                bool is_conservative) {
    const bool is_name = schema.find('(') == std::string::npos;
    const FunctionSchema declared = is_name ? Dispatcher::instance().find(schema).schema : parse_schema(schema);
    if (writes_container(declared))
      fail(ErrorKind::Usage, "Python cannot write to a list or a dict, as {} does", declared);
    const std::string name = declared.full_name();
    const DispatchKey key = parse_dispatch_key(key_name);
    const Returns results = shape_rule.is_none() ? Returns::Copies : Returns::ContiguousCopies;

    if (const Operator* existing = Dispatcher::instance().try_find(name)) {
      if (existing->schema != declared) fail(ErrorKind::Usage, "{} is defined already, as {}", name, existing->schema);
      if (is_conservative && !existing->traits.is_conservative)
        fail(ErrorKind::Usage, "{} is defined already, and not as conservative", name);
      definition_ = definitions()[name].lock();
    }
    Library library;
    library.impl(name, key, kernel(function, key == DispatchKey::Meta ? Returns::Shapes : results));
    if (!shape_rule.is_none()) library.impl(name, DispatchKey::Meta, kernel(shape_rule, Returns::Shapes));
    kernels_ = library.install();  // First, so that no call finds the operator without them.
    if (Dispatcher::instance().try_find(name)) return;
    library.def(schema, is_conservative ? AliasAnalysisKind::Conservative : AliasAnalysisKind::FromSchema);
    definitions()[name] = definition_ = std::make_shared<Registration>(library.install());
  }
  PythonKernels(const PythonKernels&) = delete;
  PythonKernels& operator=(const PythonKernels&) = delete;
  ~PythonKernels() { remove(); }

  void remove() {
    definition_ = nullptr;
    kernels_.remove();
    for (const std::shared_ptr<nb::object>& function : functions_) function->reset();
  }

 private:
  /// A definition lasts as long as any of the registrations that would have made it.
  static std::map<std::string, std::weak_ptr<Registration>>& definitions() {
    static std::map<std::string, std::weak_ptr<Registration>> all;
    return all;
  }

  CppFunction kernel(nb::handle function, Returns returns) {
    const auto held = functions_.emplace_back(std::make_shared<nb::object>(nb::borrow(function)));
    return [held, returns](const Operator& op, DispatchKeySet keys, Args args) {
      const std::optional<IValue> result = with_gil([&]() -> std::optional<IValue> {
        const nb::object current = nb::borrow(*held);  // The function may remove itself.
        return current.is_valid() ? std::optional(call_python(current, op, args, returns)) : std::nullopt;
      });
      return result ? *result : op.redispatch(keys, args);  // It was removed while this thread waited for the GIL.
    };
  }

  std::vector<std::shared_ptr<nb::object>> functions_;
  Registration kernels_;
  std::shared_ptr<Registration> definition_;
};

/// A mode that is on in this thread.
struct ActiveMode {
  nb::handle mode;  ///< The stack holds a reference to it.
  std::unique_ptr<IncludeKeys> keys;
};

thread_local std::vector<ActiveMode> active_modes;

/// Takes the innermost mode off the stack while it handles a call, so that its own calls go to the next one.
class SuspendedMode {
 public:
  SuspendedMode() : active_(std::move(active_modes.back())) { active_modes.pop_back(); }
  SuspendedMode(const SuspendedMode&) = delete;
  SuspendedMode& operator=(const SuspendedMode&) = delete;
  ~SuspendedMode() { active_modes.push_back(std::move(active_)); }

  nb::handle mode() const { return active_.mode; }

 private:
  ActiveMode active_;
};

IValue call_mode(const Operator& op, DispatchKeySet keys, Args args) {
  if (active_modes.empty() || op.schema.name.space() == "relight")
    return op.redispatch(keys.below(DispatchKey::Python), args);
  const SuspendedMode suspended;
  return with_gil([&] {
    const auto [positional, keywords] = expose_arguments(op.schema, args);
    return import_results(op, args, suspended.mode().attr("dispatch")(OperatorHandle{&op}, positional, keywords),
                          Returns::Handles);
  });
}

void enter_mode(nb::handle mode) {
  static bool has_fallback = false;
  if (!std::exchange(has_fallback, true)) Library().fallback(DispatchKey::Python, call_mode).install().release();
  active_modes.push_back({mode.inc_ref(), std::make_unique<IncludeKeys>(DispatchKeySet{DispatchKey::Python})});
}

void exit_mode(nb::handle mode) {
  if (active_modes.empty() || !active_modes.back().mode.is(mode)) {
    fail(ErrorKind::Usage, "modes must end on the thread that began them, and the innermost first");
  }
  active_modes.pop_back();
  mode.dec_ref();
}

void restore_python_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const PythonError& error) {
    error.restore();
  }
}

}  // namespace

void define_extending(nb::module_& module) {
  nb::register_exception_translator(restore_python_error);
  nb::class_<OperatorHandle>(module, "Operator", "One overload of an operator, such as `aten::add.Tensor`.")
      .def(
          "__init__",
          [](OperatorHandle* self, std::string_view name) {
            new (self) OperatorHandle{&Dispatcher::instance().find(name)};
          },
          "name"_a, "Find the overload with this name.")
      .def_prop_ro(
          "name", [](const OperatorHandle& self) { return self.op->schema.full_name(); },
          "With its namespace and its overload.")
      .def_prop_ro(
          "schema", [](const OperatorHandle& self) { return to_string(self.op->schema); },
          "Its arguments and results, and what it aliases and writes.")
      .def("table", &OperatorHandle::table, "Map each dispatch key that something serves to what does.")
      .def("__call__", &OperatorHandle::call, "Call it through the dispatcher. Tensors come back as `relight.Tensor`.")
      .def("__repr__",
           [](const OperatorHandle& self) { return fmt::format("<relight.Operator {}>", self.op->schema); });
  nb::class_<PythonKernels>(module, "PythonKernels")
      .def(nb::init<const std::string&, nb::handle, nb::handle, std::string_view, bool>(), "schema"_a, "function"_a,
           "shape_rule"_a.none(), "key"_a, "conservative"_a)
      .def("remove", &PythonKernels::remove);
  module.def("load_library", load_library, "path"_a, nb::call_guard<nb::gil_scoped_release>(),
             "Load a plug-in, and register its operators for the models that are loaded afterwards.");
  module.def(
      "canonical_schema", [](std::string_view text) { return to_string(parse_schema(text)); }, "schema"_a,
      "Parse a schema, and return it as Relight prints it.");
  module.def("enter_mode", enter_mode);
  module.def("exit_mode", exit_mode);
}

}  // namespace relight
