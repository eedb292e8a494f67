#pragma once

#include <functional>
#include <vector>

#include "ir/graph/graph.h"

namespace relight {

/// A `prim::Recurrence` node: a loop whose body is planned once, and which the plan repeats.
///
///     %states = prim::Recurrence[body=graph(%item, %state): ..., count=n, ...](%sequence, %first_state)
///
/// The body is a captured region with an input for each of the node's, and an output for each of the node's. Those of
/// the body lie within those of the node, at places that move from trip to trip. There is at least one trip.
struct RecurrenceNode {
  /// A tensor of the body starts `offset + trip * stride` elements after the first element of the node's.
  struct Track {
    Size offset;
    Size stride;
  };
  struct Input {
    Track track;
    /// The output that takes its place after the first trip, or -1.
    int64_t source = -1;
  };

  explicit RecurrenceNode(const JitNode& node);
  RecurrenceNode(std::shared_ptr<Graph> body, Size count) : body(std::move(body)), count(count) {}

  /// Gives `node` the attributes that say all this.
  void describe(JitNode& node) const;

  std::shared_ptr<Graph> body;
  Size count;
  std::vector<Input> inputs;
  /// Of an output whose stride is zero, only the last trip's result is kept. The node's output then has two rows, which
  /// the trips write in turn so that the last one writes the first.
  std::vector<Track> outputs;
};

/// What the trips of a recurrence read and write, with each tensor given by a `Where` of its first element.
template <class Where>
struct RecurrenceTrips {
  /// The places of one of the body's tensors.
  struct Track {
    Where first;
    Size stride;              ///< It counts bytes.
    int64_t source = -1;      ///< As for an input of the node.
    bool alternates = false;  ///< Whether the trips that are left, and not those that are done, choose among two rows.
  };

  RecurrenceTrips(const JitNode& node, const std::function<Where(const Value&)>& locate) {
    const RecurrenceNode recurrence(node);
    count = recurrence.count;
    const auto track_of = [&](const Value& value, const RecurrenceNode::Track& track) {
      const int64_t width = size_of(value.type()->dtype());
      Track result{locate(value), track.stride * width};
      result.first.offset += track.offset * width;
      return result;
    };
    for (const auto& [track, source] : recurrence.inputs) {
      const Value& input = *node.input(inputs.size());
      inputs.emplace_back(track_of(input, track)).source = source;
    }
    for (const Value* output : node.outputs()) {
      const RecurrenceNode::Track& track = recurrence.outputs[output->index()];
      const bool alternates = is_same(track.stride, 0);
      outputs.emplace_back(track_of(*output, alternates ? RecurrenceNode::Track{0, row_of(*output)} : track))
          .alternates = alternates;
    }
  }

  Size count;
  std::vector<Track> inputs;
  std::vector<Track> outputs;

 private:
  static Size row_of(const Value& output) { return output.type()->geometry().strides[0]; }
};

}  // namespace relight
