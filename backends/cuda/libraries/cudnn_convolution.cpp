#include "backends/cuda/libraries/cudnn_convolution.h"

#include <algorithm>

#include "backends/cuda/driver/gpu.h"
#include "backends/cuda/libraries/cudnn_descriptor.h"

namespace relight::cuda {
namespace {

using Descriptor = CudnnDescriptor;
using Integers = ConvolutionProblem::Integers;
using Kind = Cudnn::Kind;
using Type = Cudnn::Type;
using enum Cudnn::Attribute;

constexpr int64_t most_workspace_bytes = 256 << 20;

/// The numbers by which a graph and its arguments name the tensors. Those between its steps follow.
enum TensorName : int64_t { Input = 1, Weight, Result, Bias, Residual, FirstVirtual };

int element_type(DType dtype) {
  switch (dtype) {
    case DType::Half: return Cudnn::data_half;
    case DType::BFloat16: return Cudnn::data_bfloat16;
    case DType::Double: return Cudnn::data_double;
    default: return Cudnn::data_float;
  }
}

Integers channels_last_strides(const Integers& sizes) {
  Integers strides(sizes.size(), 1);
  int64_t step = sizes[1];
  for (size_t dim = sizes.size() - 1; dim > 1; step *= sizes[dim--]) strides[dim] = step;
  strides[0] = step;
  return strides;
}

/// Describes a problem as a graph of steps.
class GraphWriter {
 public:
  explicit GraphWriter(const ConvolutionProblem& problem) : problem_(problem) {}

  /// The ready-made engines take the steps only in this order.
  Descriptor write(Handle library) {
    const auto [has_bias, has_residual, has_relu] = problem_.epilogue;
    Integers channels(problem_.result.size(), 1);
    channels[1] = problem_.result[1];

    std::vector<Descriptor> steps{convolution_step()};
    if (has_residual) steps.push_back(addition_step(tensor(Residual, problem_.result)));
    if (has_bias) steps.push_back(addition_step(tensor(Bias, channels)));
    if (has_relu) steps.push_back(relu_step());
    return Descriptor(Kind::Graph).set(GraphSteps, steps).set(GraphLibrary, Type::Library, library).finalize();
  }

 private:
  int arithmetic() const { return element_type(compute_type(problem_.dtype)); }

  Descriptor tensor(int64_t name, const Integers& sizes) const {
    const bool is_virtual = name >= FirstVirtual;
    return Descriptor(Kind::Tensor)
        .set(TensorElementType, Type::ElementType, is_virtual ? arithmetic() : element_type(problem_.dtype))
        .set(TensorSizes, sizes)
        .set(TensorStrides, channels_last_strides(sizes))
        .set(TensorId, name)
        .set(TensorAlignment, problem_.alignment)
        .set(TensorIsVirtual, Type::Bool, is_virtual)
        .finalize();
  }

  /// What step number `step` gives. Only that of the last is stored.
  Descriptor result_of(int64_t step) const {
    const auto [has_bias, has_residual, has_relu] = problem_.epilogue;
    const int64_t last = int{has_bias} + int{has_residual} + int{has_relu};
    return tensor(step == last ? Result : FirstVirtual + step, problem_.result);
  }

  Descriptor convolution_step() const {
    const Descriptor settings = Descriptor(Kind::Convolution)
                                    .set(ConvolutionComputeType, Type::ElementType, arithmetic())
                                    .set(ConvolutionMode, Type::ConvolutionMode, Cudnn::cross_correlation)
                                    .set(ConvolutionRank, std::ssize(problem_.stride))
                                    .set(ConvolutionPadBefore, problem_.padding)
                                    .set(ConvolutionPadAfter, problem_.padding)
                                    .set(ConvolutionDilation, problem_.dilation)
                                    .set(ConvolutionStride, problem_.stride)
                                    .finalize();
    Descriptor step(Kind::ConvolutionStep);
    step.set(ConvolutionStepInput, tensor(Input, problem_.input))
        .set(ConvolutionStepWeight, tensor(Weight, problem_.weight))
        .set(ConvolutionStepResult, result_of(0))
        .set(ConvolutionStepSettings, settings);
    if (problem_.dtype == DType::Double)
      return step.set(ConvolutionStepAlpha, Type::Double, 1.0).set(ConvolutionStepBeta, Type::Double, 0.0).finalize();
    return step.set(ConvolutionStepAlpha, Type::Float, 1.0F).set(ConvolutionStepBeta, Type::Float, 0.0F).finalize();
  }

  Descriptor pointwise(int mode) const {
    return Descriptor(Kind::Pointwise)
        .set(PointwiseMode, Type::PointwiseMode, mode)
        .set(PointwiseComputeType, Type::ElementType, arithmetic());
  }

  /// The next step, not yet finalized.
  Descriptor pointwise_step(const Descriptor& settings) {
    const int64_t step = ++pointwise_steps_;
    return Descriptor(Kind::PointwiseStep)
        .set(PointwiseStepSettings, settings)
        .set(PointwiseStepInput, result_of(step - 1))
        .set(PointwiseStepResult, result_of(step));
  }

  Descriptor addition_step(const Descriptor& term) {
    return pointwise_step(pointwise(Cudnn::add).finalize()).set(PointwiseStepOther, term).finalize();
  }

  Descriptor relu_step() {
    return pointwise_step(pointwise(Cudnn::relu).set(PointwiseNanMode, Type::NanMode, Cudnn::propagates_nan).finalize())
        .finalize();
  }

  const ConvolutionProblem& problem_;
  int64_t pointwise_steps_ = 0;
};

/// Transforms lose digits, and spread an infinity or a NaN to results that do not depend on it.
bool is_allowed(Cudnn::Note note, const ConvolutionProblem& problem) {
  switch (note) {
    case Cudnn::Note::TensorCores: return problem.dtype != DType::Float || problem.allows_tf32;
    case Cudnn::Note::NarrowsOperands:
    case Cudnn::Note::NarrowsSums:
    case Cudnn::Note::Fourier:
    case Cudnn::Note::Winograd:
    case Cudnn::Note::Nondeterministic: return false;
  }
  return true;
}

class CudnnConvolution final : public LibraryCall {
 public:
  CudnnConvolution(Handle library, Descriptor plan)
      : library_(library), plan_(std::move(plan)), workspace_bytes_(plan_.integer(PlanWorkspaceBytes)) {}

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  bool try_enqueue(const Addresses& addresses, Handle stream) const override {
    Integers names{Input, Weight, Result};
    std::vector<std::byte*> pointers{addresses.input, addresses.weight, addresses.result};
    for (const auto& [name, pointer] : {std::pair(Bias, addresses.bias), std::pair(Residual, addresses.residual)}) {
      if (!pointer) continue;
      names.push_back(name);
      pointers.push_back(pointer);
    }
    const Descriptor arguments = Descriptor(Kind::Arguments)
                                     .set(ArgumentsAddresses, Type::Pointer, pointers.data(), pointers.size())
                                     .set(ArgumentsIds, names)
                                     .set(ArgumentsWorkspace, Type::Pointer, addresses.workspace)
                                     .finalize();
    const Cudnn& cudnn = Cudnn::get();
    cudnn.set_stream(library_, stream);
    const int status = cudnn.execute.status(library_, plan_.handle(), arguments.handle());
    if (Cudnn::is_refusal(status)) return false;
    cudnn.execute.require(status);
    return true;
  }

 private:
  Handle library_;
  Descriptor plan_;
  int64_t workspace_bytes_;
};

/// The configurations of engines that a `mode` of the heuristic proposes, with the best first.
std::vector<Descriptor> proposals_for(const ConvolutionProblem& problem, Handle library, int mode) try {
  const Descriptor heuristic = Descriptor(Kind::Heuristic)
                                   .set(HeuristicGraph, GraphWriter(problem).write(library))
                                   .set(HeuristicMode, Type::HeuristicMode, mode)
                                   .finalize();
  return heuristic.parts(HeuristicResults, Kind::Configuration, heuristic.count(HeuristicResults, Type::Descriptor));
} catch (const Descriptor::Refusal&) {
  return {};
}

/// Returns null if the engine is not allowed, or if it turns out not to work, as proposals may.
std::unique_ptr<LibraryCall> call_of(const Descriptor& configuration, const ConvolutionProblem& problem,
                                     Handle library) {
  const Descriptor engine = configuration.parts(ConfigurationEngine, Kind::Engine, 1).at(0);
  if (!std::ranges::all_of(engine.notes(EngineNotes), [&](Cudnn::Note note) { return is_allowed(note, problem); }))
    return nullptr;
  Descriptor plan(Kind::Plan);
  plan.set(PlanConfiguration, configuration).set(PlanLibrary, Type::Library, library);
  if (Cudnn::get().finalize.status(plan.handle()) != 0) return nullptr;
  return std::make_unique<CudnnConvolution>(library, std::move(plan));
}

}  // namespace

std::unique_ptr<LibraryCall> choose_call(Gpu& gpu, const ConvolutionProblem& problem, const CallFilter& accepts) {
  std::unique_lock lock(gpu.launch_mutex());
  const Handle library = gpu.library_handle(Cudnn::get().create);
  for (const int mode : {Cudnn::fastest_first, Cudnn::most_general}) {
    for (const Descriptor& configuration : proposals_for(problem, library, mode)) {
      std::unique_ptr<LibraryCall> call = call_of(configuration, problem, library);
      if (!call || call->workspace_bytes() > most_workspace_bytes) continue;
      lock.unlock();
      if (accepts(*call)) return call;
      lock.lock();
    }
  }
  return nullptr;
}

}  // namespace relight::cuda
