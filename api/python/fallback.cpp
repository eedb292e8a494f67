#include <nanobind/stl/string.h>

#include <set>

#include "api/model.h"
#include "api/python/callbacks.h"
#include "api/python/extending.h"
#include "runtime/extension.h"

namespace relight {
namespace {

/// Calls the kernel of a Python library. PyTorch gives None for a tensor that was not asked for, although the schema
/// says `Tensor`. Here too, None stands for such a tensor.
IValue call_fallback(nb::handle function, const Operator& op, Args args) {
  Operator lenient{.schema = op.schema};
  for (Argument& result : lenient.schema.results) {
    if (result.type->is(TypeKind::Tensor)) result.type = Type::optional(result.type);
  }
  return call_python(function, lenient, args, Returns::Copies);
}

/// The dispatcher's operators, and as a last resort those of a Python library. The second are in no registry by name,
/// so that only the models which ask for them get them. The GIL guards it.
class FallbackTable final : public SchemaTable {
 public:
  /// `find_overloads(name)` gives pairs of a schema and a function, and `find_remedy(name)` a string.
  FallbackTable(nb::handle find_overloads, nb::handle find_remedy)
      : find_overloads_(nb::borrow(find_overloads)), find_remedy_(nb::borrow(find_remedy)) {}

  std::span<const FunctionSchema* const> overloads(Symbol name) const override {
    return Dispatcher::instance().overloads(name);
  }

  std::shared_ptr<const ClassType> find_class(std::string_view name) const override {
    return Dispatcher::instance().find_class(name);
  }

  std::span<const FunctionSchema* const> last_resorts(Symbol name) const override {
    return with_gil([&] {
      std::vector<const FunctionSchema*> schemas;
      for (const nb::handle overload : find_overloads_(to_python_string(name.str()))) {
        const Operator* op = operator_for(nb::cast<std::string>(overload[0]), overload[1]);
        if (op) schemas.push_back(&op->schema);
      }
      return std::span<const FunctionSchema* const>(*answers_.insert(std::move(schemas)).first);
    });
  }

  std::string remedy(Symbol name) const override {
    return with_gil([&] { return nb::cast<std::string>(find_remedy_(to_python_string(name.str()))); });
  }

 private:
  /// Returns null for a schema that Python cannot serve, such as one whose results are `...`.
  const Operator* operator_for(const std::string& schema, nb::handle function) const {
    const auto [entry, is_new] = operators_.try_emplace(schema);
    if (!is_new) return entry->second;
    Library library;
    try {
      if (writes_container(FunctionSchema::parse(schema))) return nullptr;
      // Nothing tells whether it draws random numbers or keeps state, so each call must run, and in order.
      library.def(schema).with_effects().ends_region();
    } catch (const Error&) {
      return nullptr;
    }
    const auto kernel = [function = function.inc_ref()](const Operator& op, DispatchKeySet /*keys*/, Args args) {
      return with_gil([&] { return call_fallback(function, op, args); });
    };
    return entry->second = &Registry::instance().adopt(library, kernel);
  }

  nb::object find_overloads_;
  nb::object find_remedy_;
  mutable std::map<std::string, const Operator*> operators_;
  mutable std::set<std::vector<const FunctionSchema*>> answers_;
};

}  // namespace

void define_fallback(nb::module_& module) {
  module.def("fall_back_to", [](Options& options, nb::handle find_overloads, nb::handle find_remedy) {
    static auto* const tables = new std::map<PyObject*, FallbackTable>;  // Never freed: models point into them.
    options.schemas = &tables->try_emplace(find_overloads.ptr(), find_overloads, find_remedy).first->second;
  });
}

}  // namespace relight
