#include "passes/lowering/plan_memory.h"

#include <algorithm>
#include <map>

#include "passes/lowering/captured_nodes.h"
#include "runtime/plan/kernel_rows.h"
#include "runtime/plan/plan_layout.h"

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

  int64_t end() const { return end_; }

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

/// Memory that is in use from one position among the nodes to another.
struct Buffer {
  /// If it is null, the buffer has no bytes, and only keeps the memory of a lane above all that came before.
  const Value* value;
  size_t first;
  size_t last;
  Size offset;
};

int64_t present_bytes(const Value& value) {
  return round_up(std::max<int64_t>(span_bytes(value).hint(), 1), Storage::alignment);
}

/// The position of the node with which each one ends. The kernels of a chain may all run until its last does.
std::vector<size_t> find_ends(const std::vector<JitNode*>& nodes) {
  std::vector<size_t> ends(nodes.size());
  size_t next_kernel_end = nodes.size();
  for (size_t position = nodes.size(); position-- > 0;) {
    ends[position] = feeds_next(*nodes[position]) ? next_kernel_end : position;
    if (nodes[position]->is_a(prim::kernel)) next_kernel_end = ends[position];
  }
  return ends;
}

/// The position of the last node that needs the memory of each value, if the value has memory of its own.
std::vector<std::optional<size_t>> find_last_readers(const Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  // Each value lies in the memory of its owner: itself, the base of a view, or what a kernel updated in place.
  std::vector<const Value*> owner(graph.value_count());
  std::vector<std::optional<size_t>> last_reader(graph.value_count());
  const auto read = [&](const JitNode& reader, size_t position) {
    for (const Value* input : tensor_inputs(reader)) {
      if (const Value* memory = owner[input->id()])
        last_reader[memory->id()] = std::max(*last_reader[memory->id()], position);
    }
  };
  const std::vector<size_t> ends = find_ends(nodes);
  for (size_t position = 0; position < nodes.size(); ++position) {
    const JitNode& node = *nodes[position];
    read(node, ends[position]);
    const Value* shared = node.is_a(prim::view) ? node.input() : updated_by(node);
    for (const Value* output : node.outputs()) {
      if (shared) {
        owner[output->id()] = owner[shared->id()];
      } else if (output->type()->is_shaped() && is_computed(*output)) {
        owner[output->id()] = output;
        last_reader[output->id()] = position;
      }
    }
  }
  read(*graph.block().return_node(), nodes.size());
  return last_reader;
}

/// Packs the intermediates for their present sizes.
std::vector<Buffer> pack(const Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  const std::vector<std::optional<size_t>> last_readers = find_last_readers(graph);
  Arena arena;
  std::vector<Buffer> buffers;
  std::multimap<size_t, std::pair<int64_t, int64_t>> releases;
  int64_t lane = -1;
  size_t lane_floor = 0;
  for (size_t position = 0; position < nodes.size(); ++position) {
    const JitNode& node = *nodes[position];
    const bool is_step = node.has_attribute(attr::body) || node.is_a(prim::overwrite) || node.schema();
    if (is_step && lane != lane_of(node)) {
      lane = lane_of(node);
      lane < 0 ? arena.leave_lanes() : arena.enter_lane();
      lane_floor = buffers.size();
      if (lane >= 0) buffers.push_back({nullptr, 0, position, arena.end()});
    }
    if (lane >= 0) buffers[lane_floor].last = position;
    for (const Value* output : node.outputs()) {
      const size_t last = last_readers[output->id()].value_or(nodes.size());
      if (last == nodes.size()) continue;
      const int64_t offset = arena.allocate(present_bytes(*output));
      buffers.push_back({output, position, last, offset});
      releases.emplace(last, std::pair(offset, present_bytes(*output)));
    }
    for (auto [release, end] = releases.equal_range(position); release != end; ++release)
      arena.release(release->second.first, release->second.second);
  }
  return buffers;
}

/// Makes the offsets hold for all sizes: from the bottom up, each buffer comes to rest on those that are in use with
/// it.
void stack_up(std::vector<Buffer>& buffers) {
  std::ranges::sort(buffers, {}, [](const Buffer& buffer) {
    return std::tuple(buffer.offset.hint(), buffer.value != nullptr, buffer.last);
  });
  std::map<size_t, Size> tops{{0, 0}};  // Where the buffers so far end, from each position up to the next one here.
  const auto split_at = [&](size_t position) {
    return tops.try_emplace(position, std::prev(tops.upper_bound(position))->second).first;
  };
  for (auto& [value, first, last, offset] : buffers) {
    const auto begin = split_at(first);
    const auto end = split_at(last + 1);
    offset = begin->second;
    for (auto top = begin; top != end; ++top) offset = larger(offset, top->second);
    begin->second = value ? extend_past(0, offset, span_bytes(*value)) : offset;
    tops.erase(std::next(begin), end);
  }
}

}  // namespace

bool plan_memory(Graph& graph) {
  std::vector<Buffer> buffers = pack(graph);
  const auto is_variable = [](const Buffer& buffer) { return buffer.value && span_bytes(*buffer.value).is_variable(); };
  if (std::ranges::any_of(buffers, is_variable)) stack_up(buffers);
  for (const auto& [value, first, last, offset] : buffers) {
    if (!value) continue;
    JitNode& node = *value->node();
    Dims offsets =
        node.has_attribute(attr::arena_offsets) ? node.sizes(attr::arena_offsets) : Dims(node.outputs().size(), -1);
    offsets[value->index()] = offset;
    node.sizes_(attr::arena_offsets, offsets);
  }
  return true;
}

}  // namespace relight
