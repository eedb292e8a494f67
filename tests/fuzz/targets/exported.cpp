#include "api/session.h"
#include "frontend/exported/module_builder.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"
#include "tests/fuzz/fuzz.h"

/// The input is the JSON of an exported program, with its size expressions and guards. Its length picks the level.
void relight::fuzz(std::string_view input) {
  exported::ModuleBuilder builder(Dispatcher::instance());
  builder.add_method("forward", exported::read_program(input), "",
                     [](const std::string& /*path*/) { return full(Dims{2}, 1, DType::Float); });
  const Options options{.opt_level = static_cast<int>(input.size() % 3), .threads = 1};
  Session session(std::make_shared<const Model>(builder.archive.module, std::make_shared<Metadata>(), options));
  Inputs inputs;
  for (const IValue& example : builder.archive.traced_inputs["forward"])
    inputs.positional.push_back(
        deep_copy(example, [](const Tensor& like) { return full(like.sizes(), 1, like.dtype()); }));
  to_string(session.forward(inputs));
}
