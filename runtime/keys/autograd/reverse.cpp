#include "runtime/keys/autograd/reverse.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "runtime/keys/autograd/gradient_sum.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Read = Version::Read;

/// A gradient that is asked for.
struct Request {
  Read place;
  Tensor view;  ///< If it is defined, only what was read through it counts.
  GradientSum sum{place.version->layout, place.version->dtype};
  bool is_reached = false;

  /// Returns the gradient in the order of dimensions that the tensor has.
  Tensor result() {
    if (!is_reached) return {};
    const Geometry layout = layout_for(Tensor::meta(place.dtype, Geometry{place.window.sizes, place.window.strides}));
    const Tensor total = sum.read(place.window);
    return total.defined() ? copy_as(total, place.dtype, layout.strides) : full(layout, 0, place.dtype);
  }
};

class Reverse {
 public:
  Reverse(Tape& tape, const Objective& objective, std::vector<Request> requests)
      : tape_(tape), mode_(objective.creates_graph), inner_(tape), requests_(std::move(requests)) {
    for (Request& request : requests_) requests_of_.emplace(request.place.version.get(), &request);
    std::vector<Read> outputs;
    for (const Tensor& output : objective.outputs) outputs.push_back(tape.read(output));

    const std::vector<std::shared_ptr<Version>> versions = tape.versions();  // The tape may grow meanwhile.
    for (const std::shared_ptr<Version>& version : versions) {
      const bool has_wanted_edge = std::ranges::any_of(
          version->edges, [&](const Version::Edge& edge) { return is_wanted(edge.source.version); });
      if (has_wanted_edge || is_wanted(version->previous)) on_the_way_.insert(version.get());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& seed = objective.seeds[i];
      send(outputs[i], [&] { return seed.defined() ? seed : Tensor::scalar(1, outputs[i].dtype); });
    }
    for (const std::shared_ptr<Version>& version : std::views::reverse(versions)) {
      auto reached = sums_.extract(version.get());
      if (!reached) continue;
      version->call ? pass_to_operands(*version, reached.mapped()) : pass_to_sources(*version, reached.mapped());
    }
  }

  Tensors results() {
    Tensors gradients;
    for (Request& request : requests_) gradients.push_back(request.result());
    return gradients;
  }

 private:
  bool is_wanted(const std::shared_ptr<Version>& version) const {
    return on_the_way_.contains(version.get()) || requests_of_.contains(version.get());
  }

  /// `compute` gives the gradient of `read`, if that is needed. Undefined stands for zero.
  template <class Compute>
  void send(const Read& read, Compute compute) {
    if (!is_wanted(read.version)) return;
    const Version& version = *read.version;
    if (is_complex(read.dtype) || read.dtype != version.dtype)
      fail(ErrorKind::Unsupported, "gradients do not flow through complex numbers, or views of another element type");
    const Tensor gradient = compute();
    if (on_the_way_.contains(&version)) {
      GradientSum& sum = sums_.try_emplace(&version, version.layout, version.dtype).first->second;
      if (gradient.defined()) sum.add(read.window, gradient);
    }
    for (auto [entry, end] = requests_of_.equal_range(&version); entry != end; ++entry) {
      Request& request = *entry->second;
      if (request.view.defined() && !tape_.is_within(read.lineage, request.view)) continue;
      request.is_reached = true;
      if (gradient.defined()) request.sum.add(read.window, gradient);
    }
  }

  void pass_to_operands(const Version& version, GradientSum& sum) {
    const Tensor gradient = sum.read(version.layout);
    for (const Version::Edge& edge : version.edges) {
      send(edge.source, [&] {
        return gradient.defined() ? differentiate({*version.call, edge.operand, edge.item, version.result, gradient})
                                  : Tensor();
      });
    }
  }

  void pass_to_sources(const Version& version, GradientSum& sum) {
    Size written;
    for (const Version::Edge& edge : version.edges) {
      written += edge.target.numel();
      send(edge.source, [&] { return sum.read(edge.target); });
    }
    if (!version.previous) return;
    const Geometry& layout = version.layout;
    send({version.previous, layout, version.dtype, version.memory.second}, [&] {
      const Tensor all = written == layout.numel() ? Tensor() : sum.read(layout);
      if (!all.defined()) return Tensor();
      Tensor rest = copy_as(all, all.dtype(), layout.strides);
      for (const Version::Edge& edge : version.edges) {
        copy_(rest.view({edge.target.sizes, edge.target.strides, edge.target.offset - layout.offset}),
              Tensor::scalar(0, rest.dtype()));
      }
      return rest;
    });
  }

  Tape& tape_;
  GradientMode mode_;
  Tape::Inner inner_;
  std::vector<Request> requests_;
  std::unordered_multimap<const Version*, Request*> requests_of_;
  std::unordered_set<const Version*> on_the_way_;  ///< These were made from a version whose gradient is asked for.
  std::unordered_map<const Version*, GradientSum> sums_;
};

}  // namespace

Tensors gradients_of(Tape& tape, const Objective& objective, const Tensors& inputs) {
  std::vector<Request> requests;
  for (const Tensor& input : inputs) {
    Read place = tape.read(input);
    check(place.version != nullptr, "a tensor that the gradient is asked for does not require one");
    if (may_repeat(place.window))
      fail(ErrorKind::Unsupported, "a gradient is asked of an expanded view; ask for that of a clone of it");
    requests.push_back({std::move(place), input});
  }
  Tensors gradients = Reverse(tape, objective, std::move(requests)).results();
  tape.sweep();
  return gradients;
}

void accumulate_gradients(Tape& tape, const Objective& objective) {
  for (const Tensor& output : objective.outputs) tape.read(output);  // It may be a leaf that is new to the tape.
  std::vector<std::shared_ptr<Version>> keepers;
  std::ranges::copy_if(tape.versions(), std::back_inserter(keepers), &Version::keeps_gradient);
  std::vector<Request> requests;
  for (const std::shared_ptr<Version>& keeper : keepers) requests.push_back({{keeper, keeper->layout, keeper->dtype}});
  const Tensors gradients = Reverse(tape, objective, std::move(requests)).results();

  const GradientMode mode(objective.creates_graph);
  for (size_t i = 0; i < keepers.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor earlier = keepers[i]->gradient;
    if (!earlier.defined()) {
      tape.set_gradient(*keepers[i], gradients[i]);
    } else if (objective.creates_graph) {
      tape.set_gradient(*keepers[i], earlier + gradients[i]);
    } else {
      call<"aten::add_.Tensor">(earlier, gradients[i]);
    }
  }
  keepers.clear();
  tape.sweep();
}

Tensor stored_gradient(Tape& tape, const Tensor& tensor) {
  const Read place = tape.read(tensor);
  if (!place.version || !place.version->gradient.defined()) return {};
  const Version& version = *place.version;
  if (version.kind == Version::Kind::Leaf && !tensor.requires_grad()) return {};  // A view of a leaf is no leaf.
  if (place.window == version.layout) return version.gradient;
  return version.gradient.view({tensor.sizes(), tensor.strides(), tensor.offset() - version.layout.offset});
}

}  // namespace relight
