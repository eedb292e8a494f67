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
    size_t index = 0;  ///< The number of the input or the result.
    Size offset;       ///< It counts bytes from the first element.
    const Tensor* constant = nullptr;
  };

  /// `graph` has been through `lower_region`. Its last `staged` outputs lie in the arena, and the others are results.
  PlanLayout(const Graph& graph, size_t staged);

  /// Where the first element of a tensor of the graph lies.
  Place place_of(const Value& value) const;
  /// A multiple of `Storage::alignment`.
  Size arena_bytes() const { return arena_bytes_; }

 private:
  void place_in_arena(const Value& value, Size offset);
  void place_boundary(const Graph& graph, size_t staged);
  void place_updates(const Graph& graph);

  std::vector<Place> places_;  ///< The place of each value.
  Size arena_bytes_;
};

/// The bytes from the first to the last element of a tensor with sizes.
Size span_bytes(const Value& value);

/// The first aligned offset that lies at or after `end`, and after `bytes` from `offset` on.
int64_t aligned_end(int64_t end, int64_t offset, int64_t bytes);
/// The same for sizes. It leaves no guard.
Size extend_past(Size end, Size offset, Size bytes);

}  // namespace relight
