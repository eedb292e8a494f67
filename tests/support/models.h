#pragma once

#include <map>
#include <random>
#include <sstream>

#include "api/inspect/introspection.h"
#include "api/session.h"
#include "frontend/script/importer.h"
#include "runtime/dispatch/dispatcher.h"
#include "tests/support/values.h"

/// Making and running small models in tests.
namespace relight::testing {

using Attributes = std::map<std::string, IValue>;

/// Elements that are uniform in `[-bound, bound)`, truncated if `dtype` is integral. They depend only on the arguments.
inline Tensor random_tensor(const Dims& sizes, unsigned seed = 0, DType dtype = DType::Float, double bound = 1) {
  std::mt19937 bits(seed);
  const Tensor values = Tensor::empty(DType::Double, sizes);
  for (double& value : std::span(values.data<double>(), values.numel())) value = bound * (std::ldexp(bits(), -31) - 1);
  return cast(values, dtype);
}

/// A module with these attributes, whose `methods` are TorchScript as archives spell it.
inline Module make_module(const std::string& methods, const Attributes& attributes = {}) {
  std::string text = "class Test(Module):\n";
  for (const auto& [name, value] : attributes) text += fmt::format("  {} : {}\n", name, annotation(*value.type()));
  std::istringstream lines(methods);
  for (std::string line; std::getline(lines, line);) text += "  " + line + "\n";
  const auto source = std::make_shared<const Source>(Source{"test.py", text});
  constexpr int version = 10;
  Importer importer([&](const QualifiedName& module) { return module.str() == "__torch__" ? source : nullptr; },
                    Dispatcher::instance(), version);
  const TypePtr type = importer.find_type(QualifiedName("__torch__.Test"));
  importer.compile_pending();
  const auto self = std::make_shared<Object>(std::static_pointer_cast<const ClassType>(type));
  for (const auto& [name, value] : attributes) self->attribute(name) = deep_copy(value, clone);
  return {self, {importer.unit()}};
}

inline Session make_session(const std::string& methods, const Attributes& attributes = {},
                            const Options& options = {}) {
  return Session(
      std::make_shared<const Model>(make_module(methods, attributes), std::make_shared<Metadata>(), options));
}

/// How many steps `action` runs in generated code, and how many of its plans' steps go through the dispatcher.
struct StepCounts {
  explicit StepCounts(const std::function<void()>& action) {
    for (const StepTime& step : time_steps(action)) ++(step.is_compiled ? compiled : dispatched);
  }

  int compiled = 0;
  int dispatched = 0;
};

}  // namespace relight::testing
