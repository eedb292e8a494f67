#include "runtime/keys/autograd/segment.h"

#include <algorithm>
#include <ranges>

#include "runtime/keys/autograd/reverse.h"
#include "runtime/keys/capture.h"

namespace relight {
namespace {

using Guard = SavedCall::Guard;

Tensor detached_view(const Tensor& tensor, Geometry geometry) {
  Tensor view = tensor.view(std::move(geometry));
  view.start_lineage();
  return view;
}

/// A copy of `seed` that `tape` follows, in which each element has a place of its own.
Tensor variable_for(Tape& tape, const Tensor& seed) {
  if (seed.is_zero()) return seed;
  Tensor variable = clone(seed);
  tape.adopt(variable, Origin::Computed);
  return variable;
}

}  // namespace

void map_seeds(SegmentQuery& query, const std::function<Tensor(const Tensor&)>& map) {
  for (SegmentPass& pass : query) {
    for (Tensor& seed : pass.seeds) seed = seed.defined() ? map(seed) : seed;
  }
}

class Segment::BackwardPass final : public Segment {
 public:
  BackwardPass(Tape& tape, std::shared_ptr<const Segment> forward, SegmentPass pass)
      : Segment(tape, {}), forward_(std::move(forward)), pass_(std::move(pass)) {
    guards_ = forward_->guards_;
    ports_ = forward_->ports_;
    result_count_ = ports_.size();
    for (const Tensor& seed : pass_.seeds) {
      if (seed.defined()) save(tape, seed);
      ports_.push_back({.entry = seed.defined() ? tape.read(seed) : Version::Read()});
    }
  }

 private:
  Tensors answer(SegmentQuery query) const override {
    size_t saved = 0;
    for (Tensor& seed : query.insert(query.begin(), pass_)->seeds) {
      if (seed.defined()) seed = input(saved++, false);
    }
    return forward_->answer(std::move(query));
  }

  std::shared_ptr<const Segment> forward_;
  SegmentPass pass_;
};

Segment::Segment(Tape& tape, const Tensors& inputs) {
  for (const Tensor& input : inputs) {
    save(tape, input);
    if (origins_.back() == Origin::None) continue;
    Version::Read entry = tape.read(input);
    entry.window = layout_of(input);
    ports_.push_back({entry, entry.version, entry.window, entry.lineage});
  }
}

void Segment::save(Tape& tape, const Tensor& tensor) {
  origins_.push_back(tape.origin_of(tensor));
  geometries_.push_back(tensor.geometry());
  inputs_->arguments.emplace_back(detached_view(tensor, layout_of(tensor)));
  inputs_->guards.push_back(Guard::None);
  tape.add_reader(*tensor.storage(), inputs_);
}

void Segment::record(Tape& tape, const std::shared_ptr<Segment>& segment, const SegmentEnd& end) {
  const std::vector<Exit>& exits = end.exits;
  std::vector<Port>& ports = segment->ports_;
  segment->result_count_ = exits.size();
  std::vector<std::shared_ptr<Version>> replaced;
  for (const Exit& exit : exits) {
    if (exit.kind == Exit::Kind::Written) replaced.push_back(tape.read(exit.tensor).version);
    if (exit.kind == Exit::Kind::View) continue;
    const bool is_leaf = exit.kind == Exit::Kind::Leaf;
    tape.add_version(exit.tensor, {.kind = is_leaf ? Version::Kind::Leaf : Version::Kind::Result,
                                   .layout = exit.window.geometry(),
                                   .dtype = exit.tensor.dtype(),
                                   .segment = is_leaf ? nullptr : segment,
                                   .result = static_cast<size_t>(&exit - exits.data()),
                                   .keeps_gradient = is_leaf});
  }
  // The writes follow all results, so that a backward pass has the seeds of all of them when it meets the first.
  auto old = replaced.begin();
  for (const Exit& exit : exits) {
    if (exit.kind == Exit::Kind::Written) tape.add_write(exit.window, tape.read(exit.window), *old++);
    if (exit.kind == Exit::Kind::View) {
      const Port parent = ports[exit.parent];
      tape.add_view(exit.tensor, parent.lineage);
      ports.push_back({{}, parent.version, parent.window, exit.tensor.lineage(), exit.parent});
    } else {
      ports.push_back({{}, tape.read(exit.tensor).version, exit.window.geometry(), exit.tensor.lineage()});
    }
  }
  for (const Tensor& survivor : end.survivors) {
    const SavedCall guard{.result_guard = Guard::Intact, .result_storage = survivor.storage()};
    tape.add_reader(*survivor.storage(), segment->guards_.emplace_back(std::make_shared<SavedCall>(guard)));
  }
}

Tensors Segment::pull_back(Tape& tape, const Tensors& seeds, std::vector<bool> wanted) const {
  SegmentPass pass{seeds, std::move(wanted)};
  for (const auto& guard : guards_) pass.overwritten.push_back(guard->result_guard == Guard::Broken);
  Tensors gradients = answer({pass});
  if (!Modes::current().is_grad_enabled) return gradients;

  const auto backward = std::make_shared<BackwardPass>(tape, shared_from_this(), std::move(pass));
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Tensor& gradient = gradients[i];
    if (!gradient.defined() || gradient.is_zero()) continue;
    tape.add_version(gradient, {.kind = Version::Kind::Result,
                                .layout = layout_of(gradient),
                                .dtype = gradient.dtype(),
                                .segment = backward,
                                .result = i});
  }
  return gradients;
}

Tensor Segment::input(size_t index, bool is_copy) const {
  const Tensor& saved = inputs_->arguments[index].to_tensor();
  const Tensor window = is_copy ? clone(saved) : saved;
  Tensor handle = detached_view(window, {geometries_[index].sizes, geometries_[index].strides, window.offset()});
  handle.set_requires_grad(origins_[index] == Origin::Marked);
  return handle;
}

SegmentRun::SegmentRun(Tape& tape, Tensors inputs, std::span<const Origin> origins)
    : tape_(tape), inputs_(std::move(inputs)) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& input = inputs_[i];
    if (origins[i] != Origin::None) {
      tape.adopt(input, origins[i]);
      ports_[kin_of(input)] = entries_.size();
      Version::Read& entry = entries_.emplace_back(tape.read(input));
      entry.window = entry.version->layout;
    }
    first_lineages_.push_back(input.lineage());
    first_marks_.push_back(input.requires_grad());
  }
}

size_t SegmentRun::add_exit(const Memory& tensors, Exit exit) {
  end_.exits.push_back(std::move(exit));
  return ports_[tensors] = entries_.size() + end_.exits.size() - 1;
}

size_t SegmentRun::port_of(const Tensor& member, uint64_t lineage) {
  const Memory tensors{member.storage().get(), lineage};
  if (const auto known = ports_.find(tensors); known != ports_.end()) return known->second;
  const auto survivor = followed_.find(tensors);
  if (const std::optional<uint64_t> viewed = tape_.viewed_by(lineage)) {
    const size_t parent = port_of(member, *viewed);
    return survivor == followed_.end() ? parent : add_exit(tensors, {Exit::Kind::View, survivor->second, {}, parent});
  }
  const std::shared_ptr<Version> version = tape_.read(member).version;
  if (version->dtype != member.dtype()) throw NeedsData(viewed_as_another_type);
  const Exit::Kind kind = version->kind == Version::Kind::Leaf ? Exit::Kind::Leaf : Exit::Kind::Result;
  // Views whose base has gone still need a lineage to stand for it.
  const Tensor root = survivor == followed_.end() ? detached_view(member, version->layout) : survivor->second;
  return add_exit(tensors, {kind, root, root.view(version->layout)});
}

const SegmentEnd& SegmentRun::finish(Args values) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& input = inputs_[i];
    if (input.lineage() != first_lineages_[i]) {
      if (input.requires_grad() == first_marks_[i]) throw NeedsData("it detaches an argument or state in place");
    } else if (const std::shared_ptr<Version> version = tape_.read(input).version) {
      const auto entry = ports_.find(kin_of(input));
      if (entry == ports_.end() || entries_[entry->second].version != version)
        add_exit(kin_of(input), {Exit::Kind::Written, input, input.view(version->layout)});
    }
  }
  for (const IValue& value : values) {
    for_each_value(value, [&](const IValue& part) {
      if (part.is_tensor()) end_.survivors.push_back(part.to_tensor());
    });
  }
  auto followed = end_.survivors | std::views::filter([&](const Tensor& tensor) { return tape_.follows(tensor); });
  for (const Tensor& tensor : followed) {
    tape_.read(tensor);  // A new leaf may move to memory of its own.
    // The others of its lineage can be made as views of a marked tensor, but it cannot be made from them.
    if (Tensor& first = followed_[kin_of(tensor)]; !first.defined() || tensor.requires_grad()) first = tensor;
  }
  for (const Tensor& tensor : followed) port_of(tensor, tensor.lineage());
  return end_;
}

Tensors SegmentRun::answer(const SegmentQuery& query) {
  std::vector<Place> ports;
  for (const Version::Read& entry : entries_) ports.push_back({entry});
  std::vector<Version::Read> results;
  for (const Exit& exit : end_.exits) {
    const auto root = std::ranges::find(ports_, ports.size(), &std::pair<const Memory, size_t>::second);
    results.push_back(exit.kind == Exit::Kind::View ? ports[exit.parent].read : tape_.read_whole(root->first));
    ports.push_back({results.back(), exit.kind == Exit::Kind::View ? exit.tensor : Tensor()});
  }

  Tensors gradients;
  for (const SegmentPass& pass : query) {
    if (pass.seeds.size() != results.size() || pass.overwritten.size() != end_.survivors.size())
      internal_error("a segment ends otherwise than the first time");
    for (size_t i = 0; i < pass.overwritten.size(); ++i) {
      if (pass.overwritten[i]) tape_.copy_saved(*end_.survivors[i].storage());
    }
    std::vector<Place> asked = ports;
    for (size_t i = 0; i < asked.size(); ++i) {
      if (!pass.wanted[i]) asked[i] = {};
    }
    const bool is_last = &pass == &query.back();
    std::vector<Seed> seeds;
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor seed = is_last || !pass.seeds[i].defined() ? pass.seeds[i] : variable_for(tape_, pass.seeds[i]);
      if (seed.defined()) seeds.push_back({results[i], seed, false});
      ports.push_back({seed.defined() ? tape_.read(seed) : Version::Read()});
    }
    gradients = gradients_at(tape_, seeds, asked, !is_last);
    results.clear();
    for (const Tensor& gradient : gradients)
      results.push_back(gradient.defined() ? tape_.read(gradient) : Version::Read());
  }
  return gradients;
}

}  // namespace relight
