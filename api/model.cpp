#include "api/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "api/batching.h"
#include "api/compile/plan_compiler.h"
#include "api/differentiated.h"
#include "api/method_call.h"
#include "api/precision.h"
#include "backends/codegen/jit/executable_memory.h"
#include "backends/cuda/boundary.h"
#include "frontend/model_file.h"
#include "ir/values/custom_class.h"
#include "ir/values/parts.h"
#include "passes/analysis/differentiating_methods.h"
#include "passes/analysis/state_analysis.h"
#include "passes/inference/optimize_for_inference.h"
#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/modes.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/keys/autograd/tape.h"
#include "runtime/keys/vmap/vmap.h"
#include "runtime/ops/quantized/quantization.h"

namespace relight {
namespace {

void check_options(const Options& options) {
  if (options.opt_level < 0 || options.opt_level > 2)
    fail(ErrorKind::Usage, "the optimization level must be 0, 1 or 2");
  if (options.threads < 0) fail(ErrorKind::Usage, "the number of threads cannot be negative");
  if (PrecisionRequest(options.precision).rounds_weights() && targets_gpu(options))
    fail(ErrorKind::Unsupported, "the precision '{}' needs the CPU: a GPU takes f32, tf32, bf16 or int8",
         options.precision);
  if (options.device.type == DeviceType::CUDA) {
    open_gpu(options.device);
  } else if (options.device.type != DeviceType::CPU) {
    fail(ErrorKind::Unsupported, "the device {} is not supported: choose cpu or cuda", options.device);
  }
}

/// Running out of memory is the model's failure, wherever it happens.
template <class Action>
auto reporting_exhaustion(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail("out of memory");
  } catch (const std::length_error&) {
    fail("out of memory: a list or a string would be too long");
  }
}

std::shared_ptr<const Model> read_model(const Input& input, const Options& options) {
  Archive archive = read_model_file(input, options.schemas ? *options.schemas : Dispatcher::instance(), run_method);
  auto metadata =
      std::make_shared<const Metadata>(Metadata{archive.version, std::move(archive.records), std::move(archive.code),
                                                std::move(archive.extra_files), std::move(archive.traced_inputs)});
  return std::make_shared<const Model>(std::move(archive.module), std::move(metadata), options);
}

std::shared_ptr<const Model> load_input(const Input& input, const std::string& name, const Options& options) {
  check_options(options);
  const LimitScope limits(options.limits);
  try {
    return reporting_exhaustion([&] { return read_model(input, options); });
  } catch (const Error& error) {
    fail(error.kind() == ErrorKind::Model ? ErrorKind::File : error.kind(), "cannot load {}: {}", name, error.what());
  }
}

Options as_permitted(Options options) {
  const bool is_on_gpu = options.device.type == DeviceType::CUDA;
  options.device = is_on_gpu ? open_gpu(options.device) : Device();
  if (options.opt_level == 2 && !is_on_gpu && !may_execute_generated_code()) options.opt_level = 1;
  return options;
}

std::unique_ptr<PlanCompiler> compiler_for(const Options& options, WeightTypes weight_types) {
  return options.opt_level == 2 ? std::make_unique<PlanCompiler>(options, std::move(weight_types)) : nullptr;
}

/// Copies a frozen weight. It also resolves a conjugate or negative view or a quantized tensor, which a caller would
/// read as it is stored, and a zero tensor, which a caller could not write.
Tensor unless_frozen(const Tensor& tensor) {
  if (tensor.is_quantized()) return dequantize(tensor);
  return tensor.storage()->is_frozen || tensor.is_conj() || tensor.is_neg() || tensor.is_zero() ? clone(tensor)
                                                                                                : tensor;
}

void refuse_gpu_argument(const Tensor& tensor) {
  if (tensor.is_wrapper()) std::ranges::for_each(tensor.parts()->tensors, refuse_gpu_argument);
  if (tensor.storage()->is_on_gpu())
    fail(ErrorKind::Usage, "an argument is on {0}, but the model was loaded for the CPU; load it for {0}",
         tensor.device());
}

std::string entry_name(const MemberPath& method) { return fmt::format("{}", fmt::join(method, "/")); }

/// A method of the root that calls a submodule's method, or differentiates a method.
const Function& define_forwarder(const Object& root, const MemberPath& entry, CompilationUnit& unit) {
  const bool differentiates = is_derivative_entry(entry.back());
  const MemberPath method(entry.begin(), entry.end() - (differentiates ? 1 : 0));
  auto graph = std::make_shared<Graph>();
  FunctionSchema schema = build_method_call(*graph, root, method);
  if (differentiates) add_derivative(entry.back(), *graph, schema);
  return unit.emplace_back(QualifiedName(QualifiedName(root.type->name()), entry_name(entry)), std::move(schema),
                           std::move(graph));
}

Module with_forwarders(const Module& module, const std::set<MemberPath>& methods) {
  const auto unit = std::make_shared<CompilationUnit>();
  const std::shared_ptr<ClassType> type = module.type().clone();
  for (const MemberPath& method : methods) type->set_method(define_forwarder(*module.self, method, *unit));
  Module result{std::make_shared<Object>(*module.self), module.units};
  result.self->type = type;
  result.units.push_back(unit);
  return result;
}

}  // namespace

Pipeline pipeline_for(const Options& options) {
  if (options.opt_level == 0) return {};
  Pipeline pipeline = inference_pipeline(options.opt_level == 2 ? Purpose::Compiling : Purpose::Interpreting);
  if (options.edit_pipeline) options.edit_pipeline(pipeline);
  return pipeline;
}

struct Model::Engine {
  Engine(const Module& module, const Options& options)
      : optimized(module),
        precision(options.precision),
        differentiating(differentiating_methods(module, callable_methods(module))),
        compiler(compiler_for(options, precision.weight_types(module))),
        interpreter(compiler.get()) {}

  void optimize(const std::shared_ptr<Object>& self, const Options& options) {
    const std::vector<std::string> methods = callable_methods(optimized);
    optimized = optimize_for_inference(optimized, methods, pipeline_for(options));
    Unit unit{.self = self};
    for (const std::string& method : methods) unit.graphs.push_back(&optimized.type().method(method).graph());
    freeze(unit, state.emplace(unit));
  }

  void freeze(const Unit& unit, const StateAnalysis& analysis) {
    const auto mark = [&](const IValue& part) {
      if (!part.is_tensor()) return;
      Storage& storage = *part.to_tensor().storage();
      if (!storage.is_frozen) storage.is_frozen = true;  // Else another model's calls may be reading it.
      frozen.insert(&storage);
    };
    has_state = false;
    for_each_attribute(unit.self, [&](const std::string& /*path*/, const Object& owner, size_t slot) {
      has_state |= analysis.is_state(owner, slot);
      if (!analysis.is_state(owner, slot)) for_each_value(owner.slots[slot], mark);
    });
    for (const Graph* graph : unit.graphs) {
      for_each_node(graph->block(), [&](const JitNode* node) {
        has_state |= node->is_a(prim::set_attr) && analysis.object_of(node->input());
        has_state |= node->has_attribute(attr::written);
        if (const IValue* value = node->is_a(prim::constant) ? constant_of(node->output()) : nullptr)
          for_each_value(*value, mark);
      });
    }
  }

  Module optimized;
  PrecisionRequest precision;
  std::set<std::string> differentiating;
  std::optional<StateAnalysis> state;
  bool has_state = true;
  std::unordered_set<const Storage*> frozen;
  std::unique_ptr<PlanCompiler> compiler;
  Interpreter interpreter;
};

std::shared_ptr<const Model> Model::load(const std::filesystem::path& path, const Options& options) {
  return load_input(Input::open(path), path.string(), options);
}

std::shared_ptr<const Model> Model::load_bytes(std::string_view bytes, const Options& options) {
  return load_input(Input(bytes), "the model", options);
}

Model::Model(Module module, std::shared_ptr<const Metadata> metadata, Options options,
             std::set<MemberPath> inner_methods)
    : module_(std::move(module)),
      metadata_(std::move(metadata)),
      options_(as_permitted(std::move(options))),
      inner_methods_(std::move(inner_methods)),
      engine_(std::make_unique<Engine>(with_forwarders(module_, inner_methods_), options_)) {
  const LimitScope limits(options_.limits);
  if (options_.opt_level > 0) engine_->optimize(module_.self, options_);
}

Model::~Model() = default;

const Module& Model::optimized() const { return engine_->optimized; }

CompileStatistics Model::statistics() const {
  return engine_->compiler ? engine_->compiler->statistics() : CompileStatistics();
}

std::string Model::listing(bool as_assembly) const {
  if (!engine_->compiler || !options_.keeps_listing)
    fail(ErrorKind::Usage, "a listing needs level 2 and the option keeps_listing");
  return engine_->compiler->backend().listing(as_assembly);
}

bool Model::is_state(const Object& owner, size_t slot) const {
  return !engine_->state || engine_->state->is_state(owner, slot);
}

bool Model::has_state() const { return engine_->has_state; }

std::shared_ptr<const Model> Model::derive(std::shared_ptr<Object> self, const MemberPath& method) const {
  std::set<MemberPath> methods = inner_methods_;
  if (!method.empty()) methods.insert(method);
  return std::make_shared<const Model>(Module{std::move(self), module_.units}, metadata_, options_, std::move(methods));
}

std::shared_ptr<Object> Model::copy_state(const std::shared_ptr<Object>& self, Device device) const {
  Copies copies;
  return copy_state(self, device, copies);
}

std::shared_ptr<Object> Model::copy_state(const std::shared_ptr<Object>& self, Device device, Copies& copies) const {
  const auto copy_tensor = [&](const Tensor& tensor) {
    if (engine_->frozen.contains(tensor.storage().get())) return tensor;
    std::shared_ptr<Storage>& storage = copies[tensor.storage()];
    if (!storage)
      (storage = copy_storage(tensor.storage(), tensor.is_quantized() ? Device() : device))->label =
          tensor.storage()->label;
    return with_storage(tensor, storage);
  };
  const LimitScope limits(options_.limits);
  return deep_copy(self, copy_tensor).to_object();
}

const Function* Model::find_entry(const MemberPath& method) const {
  return optimized().type().find_method(method.size() == 1 ? method[0] : entry_name(method));
}

Modes Model::modes_for(const Function& entry) const {
  // Only a method that asks for gradients records them. Any other runs as under `no_grad`.
  const bool differentiates = !engine_->differentiating.empty() && engine_->differentiating.contains(entry.name());
  return {.is_grad_enabled = differentiates,
          .precision = engine_->precision.operands(),
          .device = options_.device,
          .allows_tf32 = options_.precision == "tf32"};
}

IValue Model::call(const Function& entry, Args arguments) const {
  return on_device(arguments, [&](Args inputs) { return run(entry, inputs); });
}

IValue Model::call_on_batch(const Function& entry, Args arguments, size_t positional, const BatchDims& dims) const {
  return on_device(arguments, [&](Args inputs) {
    return run_on_batch(entry.schema(), inputs, positional, dims, [&](Args samples) { return run(entry, samples); });
  });
}

IValue Model::on_device(Args arguments, const std::function<IValue(Args)>& run) const {
  const auto run_and_copy = [&](Args inputs) -> IValue {
    const IValue result = run(inputs);
    return result.is_dense_tensor() ? unless_frozen(result.to_tensor())
                                    : deep_copy_around_custom(result, unless_frozen);
  };
  if (options_.device.type == DeviceType::CUDA) return call_on_gpu(options_.device, arguments, run_and_copy);
  for_each_tensor(arguments, refuse_gpu_argument);
  return run_and_copy(arguments);
}

IValue Model::run(const Function& entry, Args inputs) const {
  const LimitScope limits(options_.limits);
  const Modes modes = modes_for(entry);
  const ScopedModes scope(modes);
  std::optional<Tape> tape;
  // A segment's ports are dense tensors, and the tape of a vmap follows batched ones.
  if (modes.is_grad_enabled) tape.emplace(&entry.graph(), !Vmap::current());
  return reporting_exhaustion([&] { return engine_->interpreter.run(entry.graph(), inputs); });
}

}  // namespace relight
