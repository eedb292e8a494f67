#include "runtime/plan/recurrence_node.h"

namespace relight {
namespace {

const Symbol count_attribute("attr::count");
const Symbol offsets_attribute("attr::offsets");
const Symbol sources_attribute("attr::sources");

}  // namespace

RecurrenceNode::RecurrenceNode(const JitNode& node) : body(node.g(attr::body)), count(node.size(count_attribute)) {
  const Dims offsets = node.sizes(offsets_attribute);
  const Dims strides = node.sizes(attr::strides);
  const std::vector<int64_t>& sources = node.is(sources_attribute);
  for (size_t i = 0; i < offsets.size(); ++i) {
    const Track track{offsets[i], strides.at(i)};
    if (i < sources.size()) {
      inputs.push_back({track, sources[i]});
    } else {
      outputs.push_back(track);
    }
  }
}

void RecurrenceNode::describe(JitNode& node) const {
  Dims offsets;
  Dims strides;
  std::vector<int64_t> sources;
  const auto add = [&](const Track& track) {
    offsets.push_back(track.offset);
    strides.push_back(track.stride);
  };
  for (const Input& input : inputs) {
    add(input.track);
    sources.push_back(input.source);
  }
  for (const Track& output : outputs) add(output);
  node.g_(attr::body, body)->size_(count_attribute, count)->is_(sources_attribute, std::move(sources));
  node.sizes_(offsets_attribute, offsets)->sizes_(attr::strides, strides);
}

}  // namespace relight
