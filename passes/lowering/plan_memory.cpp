#include "passes/lowering/plan_memory.h"

#include <algorithm>
#include <map>

#include "passes/lowering/captured_nodes.h"

namespace relight {
namespace {

class Arena {
 public:
  int64_t allocate(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second.bytes >= bytes && (best == gaps_.end() || gap->second.freed_at > best->second.freed_at))
        best = gap;
    }
    if (best == gaps_.end()) {
      if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second.bytes == end_)
        end_ = gaps_.extract(std::prev(gaps_.end())).key();
      return std::exchange(end_, end_ + bytes);
    }
    const auto [offset, gap] = *best;
    gaps_.erase(best);
    if (gap.bytes > bytes) gaps_[offset + bytes] = {gap.bytes - bytes, gap.freed_at};
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (offset < lane_start_) {
      withheld_.emplace_back(offset, bytes);
      return;
    }
    if (const auto after = gaps_.extract(offset + bytes)) bytes += after.mapped().bytes;
    if (const auto above = gaps_.lower_bound(offset); above != gaps_.begin()) {
      const auto& [start, before] = *std::prev(above);
      if (start + before.bytes == offset) bytes += std::exchange(offset, start) - start;
    }
    gaps_[offset] = {bytes, ++clock_};
  }

  /// A lane uses only memory of its own, since another may still be using any that has been handed out.
  void enter_lane() {
    for (const auto& [offset, gap] : std::exchange(gaps_, {})) withheld_.emplace_back(offset, gap.bytes);
    lane_start_ = end_;
  }

  void leave_lanes() {
    lane_start_ = 0;
    for (const auto& [offset, bytes] : std::exchange(withheld_, {})) release(offset, bytes);
  }

 private:
  struct Gap {
    int64_t bytes;
    int64_t freed_at;
  };

  std::map<int64_t, Gap> gaps_;  ///< The gaps are sorted by offset. No two touch.
  int64_t end_ = 0;
  int64_t clock_ = 0;
  int64_t lane_start_ = 0;
  std::vector<std::pair<int64_t, int64_t>> withheld_;
};

int64_t bytes_of(const Value& value) {
  return round_up(std::max<int64_t>(value.type()->geometry().span(), 1) * size_of(value.type()->dtype()),
                  Storage::alignment);
}

}  // namespace

bool plan_memory(Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  // Each value lies in the memory of its owner: itself, the base of a view, or what a kernel updated in place.
  std::vector<const Value*> owner(graph.value_count());
  std::vector<const JitNode*> last_reader(graph.value_count());
  const auto read = [&](const JitNode& reader) {
    for (const Value* input : tensor_inputs(reader)) {
      if (const Value* memory = owner[input->id()]) last_reader[memory->id()] = &reader;
    }
  };
  for (const JitNode* node : nodes) {
    read(*node);
    const Value* shared = node->is_a(prim::view) ? node->input() : updated_by(*node);
    for (const Value* output : node->outputs()) {
      if (shared) {
        owner[output->id()] = owner[shared->id()];
      } else if (output->type()->is_shaped() && is_computed(*output)) {
        owner[output->id()] = output;
        last_reader[output->id()] = node;
      }
    }
  }
  read(*graph.block().return_node());

  Arena arena;
  std::multimap<const JitNode*, std::pair<int64_t, int64_t>> releases;
  std::vector<int64_t> offsets;
  int64_t lane = -1;
  for (JitNode* node : nodes) {
    const bool is_step = node->is_a(prim::kernel) || node->is_a(prim::overwrite) || node->schema();
    if (is_step && lane != lane_of(*node)) {
      lane = lane_of(*node);
      lane < 0 ? arena.leave_lanes() : arena.enter_lane();
    }
    offsets.clear();
    for (const Value* output : node->outputs()) {
      const JitNode* last = last_reader[output->id()];
      offsets.push_back(last && !last->is_a(prim::return_) ? arena.allocate(bytes_of(*output)) : -1);
      if (offsets.back() >= 0) releases.emplace(last, std::pair(offsets.back(), bytes_of(*output)));
    }
    if (std::ranges::any_of(offsets, [](int64_t offset) { return offset >= 0; }))
      node->is_(attr::arena_offsets, offsets);
    for (auto [release, end] = releases.equal_range(node); release != end; ++release)
      arena.release(release->second.first, release->second.second);
  }
  return true;
}

}  // namespace relight
