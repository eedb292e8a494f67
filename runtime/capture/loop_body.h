#pragma once

#include <deque>

#include "runtime/capture/trip_index.h"
#include "runtime/keys/functionalize.h"
#include "runtime/plan/recurrence_node.h"

namespace relight {

/// The graph of a loop's body, and how its inputs and outputs are tied to the tensors of the capture around it.
///
/// From its construction until `close`, this thread's calls are recorded in the body.
class LoopBody {
 public:
  /// A tensor that enters the body.
  struct Input {
    Tensor outer;  ///< What it is in the first trip.
    Tensor inner;
    Size stride;                 ///< How far `outer` moves in each trip.
    bool is_carried = false;     ///< Whether a trip may hand on another tensor in its place.
    Tensor draft;                ///< For an item that is written, a dense copy that the body writes in its place.
    std::optional<size_t> next;  ///< The output that takes its place after the first trip.
  };

  explicit LoopBody(Size count);

  // These give the tensors that stand in for those around the loop. They throw `NeedsData` if there can be none.
  /// A tensor that is the same in all trips.
  Tensor add_parameter(const Tensor& outer);
  Input& add_carried(const Tensor& outer);
  /// `item` is a view of a parameter. If the body only writes it, `is_target` lets it do so.
  Tensor add_item(const TripIndex::Item& item, bool is_target);

  Capture& capture() { return capture_; }
  bool is_written(const Tensor& inner) const { return functionalizer_->is_written(inner); }
  /// The input over whose memory `inner` lies, or null.
  const Input* input_under(const Tensor& inner) const;
  /// Whether `inner` was made by the body, and has all of its storage.
  bool is_fresh(const Tensor& inner) const;
  /// Makes the storage of a fresh or written tensor an output, whose results are all kept if it `is_stacked`.
  size_t add_output(const Tensor& inner, bool is_stacked);

  /// Ends the body. Throws `NeedsData` if a trip could see what another has written by a route that it does not show.
  void close();
  /// Records the closed loop in the capture around it, with its writes.
  void record();
  // After `record`, these give `inner`, a view of an output, as the last trip leaves it and as all of them do.
  Tensor last(const Tensor& inner) const;
  Tensor stack(const Tensor& inner) const;

 private:
  struct Output {
    Tensor inner;
    bool is_stacked = false;
    bool is_reversed = false;
    Tensor outer;  ///< It has a row for each trip, or two.
  };

  Input& add_input(const Tensor& outer, Size stride);
  const Output& output_under(const Tensor& inner) const;
  void add_written_outputs();
  void write_back(const Input& input) const;

  Size count_;
  Functionalizer& outer_ = Functionalizer::current();
  std::shared_ptr<Graph> graph_;
  Capture capture_{graph_->block()};
  std::optional<Functionalizer> functionalizer_{std::in_place, capture_};
  std::deque<Input> inputs_;
  std::vector<const Input*> used_, written_;
  std::vector<Output> outputs_;
};

}  // namespace relight
