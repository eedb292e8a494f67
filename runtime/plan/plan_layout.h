#pragma once

#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace relight {

/// Where the tensors of a lowered region lie while it runs: in a constant, an input, a result or the arena.
class PlanLayout {
 public:
  struct Place {
    enum class Kind : uint8_t { Constant, Arena, Input, Result };

    Kind kind = Kind::Arena;
    size_t index = 0;    ///< The number of the input or the result.
    int64_t offset = 0;  ///< It counts bytes from the first element.
    const Tensor* constant = nullptr;
  };

  /// `graph` has been through `lower_region`. Its last `staged` outputs lie in the arena, and the others are results.
  PlanLayout(const Graph& graph, size_t staged);

  /// Where the first element of a tensor of the graph lies.
  Place place_of(const Value& value) const;
  /// A multiple of `Storage::alignment`.
  int64_t arena_bytes() const { return arena_bytes_; }

 private:
  void place_in_arena(const Value& value, int64_t offset);
  void place_boundary(const Graph& graph, size_t staged);
  void place_updates(const Graph& graph);

  std::vector<Place> places_;  ///< The place of each value.
  int64_t arena_bytes_ = 0;
};

/// The bytes from the first to the last element of a tensor with sizes.
int64_t span_bytes(const Value& value);

}  // namespace relight
