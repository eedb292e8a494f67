#include <algorithm>
#include <thread>

#include "tests/backends/cuda/simulator/cudnn_graph.h"
#include "tests/backends/cuda/simulator/streams.h"

// cuDNN's graph API, by its manual. Each convolution counts under its engine, as "tensor core convolutions",
// "plain convolutions" or "inexact convolutions".
namespace simulator::cudnn {
namespace {

constexpr int not_supported = 3000;
constexpr int fallback_mode = 2;

// clang-format off
enum class Type : uint8_t {
  Handle = 0, Element, Bool, Integer, Float, Double, Pointer, Convolution, Heuristic, Nan = 10, Note, Pointwise = 14,
  Descriptor,
};

enum Note : uint8_t { TensorCores = 0, NarrowsOperands, NarrowsSums, Fourier, Nondeterministic, Winograd, KeepsNan = 9 };
// clang-format on

/// An attribute that a caller sets.
struct Rule {
  Kind kind;
  Type type;
  bool is_required = true;
};

const std::map<int, Rule> rules{
    {PointwiseMode, {Pointwise, Type::Pointwise}},
    {PointwiseComputeType, {Pointwise, Type::Element}},
    {NanMode, {Pointwise, Type::Nan, false}},
    {ComputeType, {Convolution, Type::Element}},
    {ConvolutionMode, {Convolution, Type::Convolution}},
    {Dilation, {Convolution, Type::Integer}},
    {Stride, {Convolution, Type::Integer}},
    {PadAfter, {Convolution, Type::Integer}},
    {PadBefore, {Convolution, Type::Integer}},
    {Rank, {Convolution, Type::Integer}},
    {HeuristicMode, {Heuristic, Type::Heuristic}},
    {HeuristicGraph, {Heuristic, Type::Descriptor}},
    {PlanHandle, {Plan, Type::Handle}},
    {PlanConfiguration, {Plan, Type::Descriptor}},
    {Alpha, {ConvolutionStep, Type::Float}},
    {Beta, {ConvolutionStep, Type::Float}},
    {ConvolutionSettings, {ConvolutionStep, Type::Descriptor}},
    {ConvolutionWeight, {ConvolutionStep, Type::Descriptor}},
    {ConvolutionInput, {ConvolutionStep, Type::Descriptor}},
    {ConvolutionResult, {ConvolutionStep, Type::Descriptor}},
    {PointwiseSettings, {PointwiseStep, Type::Descriptor}},
    {PointwiseInput, {PointwiseStep, Type::Descriptor}},
    {PointwiseOther, {PointwiseStep, Type::Descriptor, false}},
    {PointwiseResult, {PointwiseStep, Type::Descriptor}},
    {GraphHandle, {Graph, Type::Handle}},
    {Steps, {Graph, Type::Descriptor}},
    {Alignment, {Tensor, Type::Integer}},
    {ElementType, {Tensor, Type::Element}},
    {Sizes, {Tensor, Type::Integer}},
    {Strides, {Tensor, Type::Integer}},
    {Id, {Tensor, Type::Integer}},
    {IsVirtual, {Tensor, Type::Bool, false}},
    {Ids, {Arguments, Type::Integer}},
    {Addresses, {Arguments, Type::Pointer}},
    {Workspace, {Arguments, Type::Pointer}},
};

struct EngineKind {
  bool has(Note note) const { return std::ranges::count(notes, note) > 0; }

  const char* name;
  std::vector<Note> notes;
  int64_t workspace_bytes = 0;
  bool has_plan = true;
};

/// In the order of the heuristic. A caller that takes the first gets wrong results, a failure or no memory.
const std::vector<EngineKind> engines{
    {"inexact convolutions", {NarrowsOperands}},
    {"inexact convolutions", {NarrowsSums}},
    {"inexact convolutions", {Winograd}},
    {"inexact convolutions", {Fourier}},
    {"inexact convolutions", {Nondeterministic}},
    {"plain convolutions", {}, 0, false},
    {"plain convolutions", {}, int64_t{1} << 40},
    {"tensor core convolutions", {TensorCores}, 1024},
    {"plain convolutions", {}, 512},
    {"plain convolutions", {KeepsNan}},
};

struct Handle {
  const Context* context;
  void* stream = nullptr;
  std::thread::id user;  ///< The thread that has set the stream.
};

template <class T>
Integers widened(const void* values, int64_t count) {
  return {static_cast<const T*>(values), static_cast<const T*>(values) + count};
}

Integers numbers_of(Type type, const void* values, int64_t count) {
  switch (type) {
    case Type::Bool: return widened<bool>(values, count);
    case Type::Float: return widened<float>(values, count);
    case Type::Double: return widened<double>(values, count);
    case Type::Handle:
    case Type::Integer:
    case Type::Pointer: return widened<int64_t>(values, count);
    default: return widened<int32_t>(values, count);
  }
}

void set(Descriptor& descriptor, Attribute attribute, Type type, int64_t count, const void* values) {
  require(!descriptor.is_finalized, "the descriptor is finalized");
  const auto rule = rules.find(attribute);
  require(rule != rules.end() && rule->second.kind == descriptor.kind, "there is no attribute {}", +attribute);
  require(count > 0 && rule->second.type == (type == Type::Double ? Type::Float : type),
          "attribute {} has another type", +attribute);
  if (type != Type::Descriptor) {
    descriptor.numbers[attribute] = numbers_of(type, values, count);
    return;
  }
  for (const Descriptor* part : std::span(static_cast<const Descriptor* const*>(values), count)) {
    require(part->is_finalized, "attribute {} is not finalized", +attribute);
    descriptor.parts[attribute].push_back(*part);
  }
}

void propose(Descriptor& heuristic) {
  const Descriptor& graph = heuristic.part(HeuristicGraph);
  const Computation computation(graph);
  std::vector<Descriptor>& proposals = heuristic.parts[Proposals];
  if (!computation.is_supported() || !has_algorithms(computation.has_bias())) return;
  const int64_t count = std::ssize(engines);
  for (int64_t index = heuristic.number(HeuristicMode) == fallback_mode ? count - 1 : 0; index < count; ++index) {
    if (engines[index].has(TensorCores) && computation.type() == Number::Double) continue;
    const Integers notes(engines[index].notes.begin(), engines[index].notes.end());
    const Descriptor engine{Engine, true, {{EngineIndex, {index}}, {Notes, notes}}, {{EngineGraph, {graph}}}};
    proposals.push_back({Configuration, true, {}, {{ConfigurationEngine, {engine}}}});
  }
}

const Descriptor& engine_of(const Descriptor& plan) { return plan.part(PlanConfiguration).part(ConfigurationEngine); }

void finalize(Descriptor& descriptor) {
  for (const auto& [number, rule] : rules) {
    const auto attribute = static_cast<Attribute>(number);
    const bool is_set = descriptor.numbers.contains(attribute) || descriptor.parts.contains(attribute);
    require(is_set || !rule.is_required || rule.kind != descriptor.kind, "attribute {} is missing", number);
  }
  if (descriptor.kind == Heuristic) propose(descriptor);
  if (descriptor.kind == Plan) {
    const EngineKind& engine = engines[engine_of(descriptor).number(EngineIndex)];
    if (!engine.has_plan) throw Refusal{not_supported};
    descriptor.numbers[WorkspaceBytes] = {engine.workspace_bytes};
  }
  descriptor.is_finalized = true;
}

/// Returns how many values there are, or how many it has written if there is room for any.
int64_t get(const Descriptor& descriptor, Attribute attribute, Type type, int64_t room, void* values) {
  require(descriptor.is_finalized, "the descriptor is not finalized");
  const bool has_parts = type == Type::Descriptor;
  const int64_t count =
      has_parts ? std::ssize(descriptor.parts.at(attribute)) : std::ssize(descriptor.numbers.at(attribute));
  if (!values) return count;
  require(has_parts || type == (attribute == Notes ? Type::Note : Type::Integer), "the attribute has another type");
  for (int64_t i = 0; i < std::min(count, room); ++i) {
    if (has_parts) {
      Descriptor& part = *static_cast<Descriptor**>(values)[i];
      require(part.kind == descriptor.parts.at(attribute)[i].kind, "the room is for another kind of descriptor");
      part = descriptor.parts.at(attribute)[i];
    } else if (type == Type::Note) {
      static_cast<int32_t*>(values)[i] = static_cast<int32_t>(descriptor.numbers.at(attribute)[i]);
    } else {
      static_cast<int64_t*>(values)[i] = descriptor.numbers.at(attribute)[i];
    }
  }
  return std::min(count, room);
}

void execute(const Handle& handle, const Descriptor& plan, const Descriptor& arguments) {
  require(plan.is_finalized && arguments.is_finalized, "a descriptor is not finalized");
  require(handle.context == Context::stack().back(), "the handle belongs to another device");
  require(handle.user == std::this_thread::get_id(), "two threads use one handle at once");
  const EngineKind& engine = engines[engine_of(plan).number(EngineIndex)];
  const Computation computation(engine_of(plan).part(EngineGraph));
  // The heuristic does not check the limits of the grid.
  if (computation.batch() > longest_batch) throw Refusal{not_supported};

  Integers ids = arguments.numbers.at(Ids);
  std::map<int64_t, Address> addresses;
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = arguments.numbers.at(Addresses).at(i);
  std::ranges::sort(ids);
  require(ids == computation.ids(), "the arguments are not the tensors of the graph");

  const bool is_exact = engine.notes.empty() || engine.has(KeepsNan);
  const Arithmetic arithmetic{.rounds_to_tf32 = !is_exact,
                              .keeps_nan = computation.asks_to_keep_nan() &&
                                           (engine.has(KeepsNan) || setting("SIMULATED_NAN_IN_RELU", 1) != 0)};
  ++counter(engine.name);
  submit(handle.stream, [=, workspace = arguments.number(Workspace), bytes = engine.workspace_bytes] {
    use_workspace(workspace, bytes);
    computation.run(addresses, arithmetic);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

const char* cudnnGetErrorString(int /*status*/) { return "refused"; }

int cudnnCreate(Handle** handle) {
  return api(__func__, [&] {
    refuse_during_capture();
    *handle = new Handle{Context::stack().back()};
  });
}

int cudnnSetStream(Handle* handle, void* stream) {
  return api(__func__, [&] { *handle = {handle->context, stream, std::this_thread::get_id()}; });
}

int cudnnBackendCreateDescriptor(int kind, Descriptor** descriptor) {
  *descriptor = new Descriptor{static_cast<Kind>(kind)};
  return 0;
}

int cudnnBackendDestroyDescriptor(const Descriptor* descriptor) {
  delete descriptor;
  return 0;
}

int cudnnBackendSetAttribute(Descriptor* descriptor, int attribute, int type, int64_t count, const void* values) {
  return api(__func__,
             [&] { set(*descriptor, static_cast<Attribute>(attribute), static_cast<Type>(type), count, values); });
}

int cudnnBackendGetAttribute(const Descriptor* descriptor, int attribute, int type, int64_t room, int64_t* count,
                             void* values) {
  return api(__func__, [&] {
    *count = get(*descriptor, static_cast<Attribute>(attribute), static_cast<Type>(type), room, values);
  });
}

int cudnnBackendFinalize(Descriptor* descriptor) {
  return api(__func__, [&] { finalize(*descriptor); });
}

int cudnnBackendExecute(const Handle* handle, const Descriptor* plan, const Descriptor* arguments) {
  return api(__func__, [&] { execute(*handle, *plan, *arguments); });
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator::cudnn
