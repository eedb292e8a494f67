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

}  // namespace

Segment::Segment(Tape& tape, const Tensors& inputs) : inputs_(std::make_shared<SavedCall>()) {
  for (const Tensor& input : inputs) {
    origins_.push_back(tape.origin_of(input));
    geometries_.push_back(input.geometry());
    const Geometry window = layout_of(input);
    inputs_->arguments.emplace_back(detached_view(input, window));
    inputs_->guards.push_back(Guard::None);
    tape.add_reader(*input.storage(), inputs_);
    if (origins_.back() == Origin::None) continue;
    Version::Read& entry = entries_.emplace_back(tape.read(input));
    entry.window = window;
    ports_.push_back({entry.version, window, entry.lineage});
  }
}

void Segment::record(Tape& tape, const std::shared_ptr<Segment>& segment, const SegmentEnd& end) {
  const std::vector<Exit>& exits = end.exits;
  std::vector<Port>& ports = segment->ports_;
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
      ports.push_back({parent.version, parent.window, exit.tensor.lineage(), exit.parent});
    } else {
      ports.push_back({tape.read(exit.tensor).version, exit.window.geometry(), exit.tensor.lineage()});
    }
  }
  for (const Tensor& survivor : end.survivors) {
    const SavedCall guard{.result_guard = Guard::Intact, .result_storage = survivor.storage()};
    tape.add_reader(*survivor.storage(), segment->guards_.emplace_back(std::make_shared<SavedCall>(guard)));
  }
}

Tensors Segment::pull_back(Tensors seeds, std::vector<bool> wanted) const {
  SegmentQuery query{std::move(seeds), std::move(wanted)};
  for (const auto& guard : guards_) query.overwritten.push_back(guard->result_guard == Guard::Broken);
  return answer(query);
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
  if (query.seeds.size() != end_.exits.size() || query.overwritten.size() != end_.survivors.size())
    internal_error("a segment ends otherwise than the first time");
  std::vector<Place> ports;
  for (const Version::Read& entry : entries_) ports.push_back({entry});
  std::vector<Seed> seeds;
  for (size_t i = 0; i < end_.exits.size(); ++i) {
    const Exit& exit = end_.exits[i];
    const auto root = std::ranges::find(ports_, entries_.size() + i, &std::pair<const Memory, size_t>::second);
    const Version::Read whole = exit.kind == Exit::Kind::View ? ports[exit.parent].read : tape_.read_whole(root->first);
    ports.push_back({whole, exit.kind == Exit::Kind::View ? exit.tensor : Tensor()});
    if (query.seeds[i].defined()) seeds.push_back({whole, query.seeds[i], false});
  }
  for (size_t i = 0; i < query.overwritten.size(); ++i) {
    if (query.overwritten[i]) tape_.copy_saved(*end_.survivors[i].storage());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!query.wanted[i]) ports[i] = {};
  }
  return gradients_at(tape_, seeds, ports, false);
}

}  // namespace relight
