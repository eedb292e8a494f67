#include "runtime/keys/autograd/reverse.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "runtime/keys/autograd/gradient_sum.h"
#include "runtime/keys/autograd/segment.h"
#include "runtime/keys/zero_tensor.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Read = Version::Read;

/// A copy of `gradient`, in the order of dimensions that the tensor at `place` has.
Tensor copy_for(const Place& place, const Tensor& gradient) {
  const auto& [version, window, dtype, lineage] = place.read;
  return copy_as(gradient, dtype, layout_for(Tensor::meta(dtype, Geometry{window.sizes, window.strides})).strides);
}

/// A gradient that is asked for.
struct Request {
  Place place;
  GradientSum sum{place.read.version->layout, place.read.version->dtype};
  bool is_reached = false;

  void add(const Geometry& window, const Tensor& gradient) {
    is_reached = true;
    sum.add(window, gradient);
  }

  Tensor result() {
    if (!is_reached) return {};
    const Tensor total = sum.read(place.read.window);
    return total.is_zero() ? total : copy_for(place, total);
  }
};

class Reverse {
 public:
  Reverse(Tape& tape, const std::vector<Place>& places, bool creates_graph)
      : tape_(tape), mode_(creates_graph), inner_(tape), versions_(tape.versions()) {
    for (const Place& place : places) {
      requests_.push_back(place.read.version ? &requests_of_.emplace(place.read.version.get(), Request{place})->second
                                             : nullptr);
    }
    const auto is_wanted_edge = [&](const Version::Edge& edge) { return is_wanted(edge.source.version); };
    for (const std::shared_ptr<Version>& version : versions_) {
      const bool leads_on = version->segment
                                ? std::ranges::count(wanted_ports(*version->segment), true) > 0
                                : std::ranges::any_of(version->edges, is_wanted_edge) || is_wanted(version->previous);
      if (leads_on) on_the_way_.insert(version.get());
    }
  }

  Tensors run(const std::vector<Seed>& seeds) {
    for (const Seed& seed : seeds) send(seed.read, [&] { return seed.gradient; }, seed.counts_there);
    for (auto next = versions_.rbegin(); next != versions_.rend(); ++next) {
      const Version& version = **next;
      if (!sums_.contains(&version)) continue;
      if (version.segment) {
        pass_through(*version.segment, {next, versions_.rend()});
      } else {
        auto reached = sums_.extract(&version);
        version.call ? pass_to_operands(version, reached.mapped()) : pass_to_sources(version, reached.mapped());
      }
    }
    Tensors gradients;
    for (Request* request : requests_) gradients.push_back(request ? request->result() : Tensor());
    return gradients;
  }

 private:
  using Versions = std::vector<std::shared_ptr<Version>>;

  bool is_wanted(const std::shared_ptr<Version>& version) const {
    return on_the_way_.contains(version.get()) || requests_of_.contains(version.get());
  }

  /// The requests for which a read of `version` by a tensor of `lineage` counts.
  std::vector<Request*> requests_for(const Version* version, uint64_t lineage) {
    std::vector<Request*> requests;
    for (auto [entry, end] = requests_of_.equal_range(version); entry != end; ++entry) {
      const Tensor& view = entry->second.place.view;
      if (!view.defined() || tape_.is_within(lineage, view)) requests.push_back(&entry->second);
    }
    return requests;
  }

  /// The requests for which the gradient at an exit counts, and that at its parent does not hold it already.
  std::vector<Request*> requests_at(const Segment& segment, const Segment::Port& exit) {
    const std::shared_ptr<Version> version = exit.version.lock();
    std::vector<Request*> requests = requests_for(version.get(), exit.lineage);
    if (!exit.parent) return requests;
    for (Request* covered : requests_for(version.get(), segment.ports()[*exit.parent].lineage))
      std::erase(requests, covered);
    return requests;
  }

  std::vector<bool> wanted_ports(const Segment& segment) {
    std::vector<bool> wanted;
    for (const Segment::Port& port : segment.ports())
      wanted.push_back(port.entry.version ? is_wanted(port.entry.version) : !requests_at(segment, port).empty());
    return wanted;
  }

  /// `rest` starts with the last result of `segment` that was reached.
  void pass_through(const Segment& segment, const std::ranges::subrange<Versions::reverse_iterator>& rest) {
    Tensors seeds(segment.result_count());
    for (const std::shared_ptr<Version>& result : rest | std::views::take(seeds.size())) {
      if (result->segment.get() != &segment || !sums_.contains(result.get())) continue;
      seeds[result->result] = sums_.extract(result.get()).mapped().read(result->layout);
    }
    const Tensors gradients = segment.pull_back(tape_, seeds, wanted_ports(segment));
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Segment::Port& port = segment.ports()[i];
      if (!gradients[i].defined()) continue;
      if (port.entry.version) {
        send(port.entry, [&] { return gradients[i]; });
      } else {
        for (Request* request : requests_at(segment, port)) request->add(port.window, gradients[i]);
      }
    }
  }

  /// `compute` gives the gradient of `read`, if that is needed. It may be a zero tensor, or undefined for the same.
  template <class Compute>
  void send(const Read& read, Compute compute, bool counts_there = true) {
    if (!is_wanted(read.version)) return;
    const Version& version = *read.version;
    if (is_complex(read.dtype) || read.dtype != version.dtype)
      fail(ErrorKind::Unsupported, "gradients do not flow through complex numbers, or views of another element type");
    const Tensor gradient = compute();
    if (on_the_way_.contains(&version))
      sums_.try_emplace(&version, version.layout, version.dtype).first->second.add(read.window, gradient);
    if (!counts_there) return;
    for (Request* request : requests_for(&version, read.lineage)) request->add(read.window, gradient);
  }

  void pass_to_operands(const Version& version, GradientSum& sum) {
    const Tensor gradient = sum.read(version.layout);
    for (const Version::Edge& edge : version.edges) {
      send(edge.source, [&] {
        return gradient.is_zero() ? gradient
                                  : differentiate({*version.call, edge.operand, edge.item, version.result, gradient});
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
      Tensor all = written == layout.numel() ? zero_tensor(layout.sizes, version.dtype) : sum.read(layout);
      if (all.is_zero()) return all;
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
  Versions versions_;  ///< It is a copy, since the tape may grow meanwhile.
  std::unordered_multimap<const Version*, Request> requests_of_;
  std::vector<Request*> requests_;                 ///< For each place, its request or null.
  std::unordered_set<const Version*> on_the_way_;  ///< These were made from a version whose gradient is asked for.
  std::unordered_map<const Version*, GradientSum> sums_;
};

std::vector<Seed> seeds_of(Tape& tape, const Objective& objective) {
  std::vector<Seed> seeds;
  for (size_t i = 0; i < objective.outputs.size(); ++i) {
    const Tensor& seed = objective.seeds[i];
    const Tensor& output = objective.outputs[i];
    seeds.push_back({tape.read(output), seed.defined() ? seed : Tensor::scalar(1, output.dtype())});
  }
  return seeds;
}

/// `gradients_at` for a model, which may write even zeros.
Tensors writable_gradients(Tape& tape, const std::vector<Seed>& seeds, const std::vector<Place>& places,
                           bool creates_graph) {
  Tensors gradients = gradients_at(tape, seeds, places, creates_graph);
  for (size_t i = 0; i < places.size(); ++i) {
    if (gradients[i].defined() && gradients[i].is_zero()) gradients[i] = copy_for(places[i], gradients[i]);
  }
  return gradients;
}

}  // namespace

Tape& asked_tape() {
  if (!Tape::current()) fail(ErrorKind::Usage, "gradients need a Tape, made before what is differentiated runs");
  Tape::current()->ask();
  return *Tape::current();
}

Tensors gradients_at(Tape& tape, const std::vector<Seed>& seeds, const std::vector<Place>& places, bool creates_graph) {
  return Reverse(tape, places, creates_graph).run(seeds);
}

Tensors gradients_of(Tape& tape, const Objective& objective, const Tensors& inputs) {
  std::vector<Place> places;
  for (const Tensor& input : inputs) {
    Read place = tape.read(input);
    check(place.version != nullptr, "a tensor that the gradient is asked for does not require one");
    if (may_repeat(place.window))
      fail(ErrorKind::Unsupported, "a gradient is asked of an expanded view; ask for that of a clone of it");
    places.push_back({std::move(place), input});
  }
  Tensors gradients = writable_gradients(tape, seeds_of(tape, objective), places, objective.creates_graph);
  tape.sweep();
  return gradients;
}

void accumulate_gradients(Tape& tape, const Objective& objective) {
  std::vector<Seed> seeds = seeds_of(tape, objective);  // An output may be a leaf that is new to the tape.
  std::vector<Place> keepers;
  for (const std::shared_ptr<Version>& version : tape.versions()) {
    if (version->keeps_gradient) keepers.push_back({{version, version->layout, version->dtype}});
  }
  const Tensors gradients = writable_gradients(tape, std::exchange(seeds, {}), keepers, objective.creates_graph);

  const GradientMode mode(objective.creates_graph);
  for (size_t i = 0; i < keepers.size(); ++i) {
    if (!gradients[i].defined()) continue;
    Version& keeper = *keepers[i].read.version;
    const Tensor earlier = keeper.gradient;
    if (!earlier.defined()) {
      tape.set_gradient(keeper, gradients[i]);
    } else if (objective.creates_graph) {
      tape.set_gradient(keeper, earlier + gradients[i]);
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
