#include "passes/lowering/fusion_partition.h"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/topological_sort.hpp>
#include <ranges>

#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/keep_checks.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/pointwise/complex.h"

namespace relight {
namespace {

/// These bound a kernel's compile time, and the registers that it needs.
constexpr size_t most_members = 64;
constexpr size_t most_accesses = 96;

using Dataflow = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS>;

enum class Role : uint8_t { Unfused, Pointwise, Reduction, Gather, Overwrite, Pairing, Contraction };

Role role_of(const JitNode& node, const Target& target) {
  const Operator* op = operator_of(node);
  Role role = node.is_a(prim::overwrite) ? Role::Overwrite : Role::Unfused;
  if (op && op->kind == OperatorKind::Pointwise) role = Role::Pointwise;
  if (op && op->kind == OperatorKind::Reduction) role = Role::Reduction;
  if (op && op->kind == OperatorKind::Gather) role = Role::Gather;
  if (op && (op->kind == OperatorKind::Contraction || op->kind == OperatorKind::Scatter)) role = Role::Contraction;
  if (PairingNode::of(node)) role = Role::Pairing;
  return role != Role::Unfused && target.can_compile(node) ? role : Role::Unfused;
}

const Geometry& result_of(const JitNode& node) { return node.output()->type()->geometry(); }

/// Gives dimensions of size 1 a stride of zero, so that equal accesses compare equal.
Geometry normalized(Geometry geometry) {
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) {
    if (is_same(geometry.sizes[dim], 1)) geometry.strides[dim] = 0;
  }
  return geometry;
}

/// The dimensions along which an access reads the same element again.
Dims repeating_dims(const Geometry& access) {
  Dims dims;
  for (int64_t dim = 0; dim < access.rank(); ++dim) {
    if (!is_same(access.sizes[dim], 1) && access.strides[dim] == 0) dims.push_back(dim);
  }
  return dims;
}

Size points_without(const Geometry& access, const Dims& dims) {
  Dims sizes = access.sizes;
  for (const int64_t dim : dims) sizes[dim] = 1;
  return numel(sizes);
}

bool have_same_count(const Geometry& a, const Geometry& b) { return is_same(a.numel(), b.numel()); }

/// Whether an access leaves no gaps, and reads no element twice but by repeating a dimension.
bool is_dense_but_for_repeats(Geometry access) {
  for (const int64_t dim : repeating_dims(access)) access.sizes[dim] = 1;
  return access.is_always_dense();
}

bool reads_each_once(const Geometry& access, const JitNode& producer) {
  return have_same_count(access, result_of(producer)) && access.is_always_dense();
}

/// Where a node's input lies for each element of its result. For a reduction, that is the first element that it folds.
Placement operand_of(const JitNode& node, Role role, Value* input) {
  Placement operand = placement_of(input);
  Geometry& geometry = operand.geometry;
  if (role == Role::Reduction) geometry.sizes = result_of(node).sizes;
  if (role == Role::Gather && input == node.input(0)) {
    geometry.sizes.resize(geometry.sizes.size() - GatherNode::of(node)->indices.size());
    geometry.strides.resize(geometry.sizes.size());
  }
  geometry = geometry.broadcast_to(result_of(node).sizes);
  return operand;
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, const Target& target) : vertex_of_(graph.node_count(), none) {
    for (JitNode* node : graph.block().nodes()) {
      if (node->schema() || node->is_a(prim::overwrite)) add_vertex(*node, role_of(*node, target));
      if (node->is_a(prim::recurrence)) std::ranges::for_each(node->inputs(), [&](Value* input) { pin(input); });
    }
    for (Value* output : graph.outputs()) pin(output);
  }

  std::deque<FusionGroup> run() {
    std::vector<size_t> consumers_first;
    boost::topological_sort(dataflow_, std::back_inserter(consumers_first));
    for (const size_t vertex : consumers_first) place(vertices_[vertex]);
    // Last, because only now is it known what else each consumer computes.
    for (const Vertex& vertex : vertices_) {
      if (vertex.role == Role::Contraction && !become_epilogue(vertex)) {
        start_group(*vertex.node, result_of(*vertex.node), {vertex.node->output(), result_of(*vertex.node)})
            .contraction = vertex.node;
      }
    }
    return std::move(groups_);
  }

 private:
  static constexpr size_t none = SIZE_MAX;

  struct Demand {
    FusionGroup* group;
    size_t access;
  };
  struct Vertex {
    JitNode* node;
    Role role;
    bool is_pinned = false;  ///< Something needs its result in memory.
    bool follows_reduction = false;
    boost::container::small_vector<Demand, 2> demands;
  };

  Vertex* producer_of(Value* value) {
    const size_t vertex = vertex_of_[placement_of(value).base->node()->id()];
    return vertex == none ? nullptr : &vertices_[vertex];
  }

  void pin(Value* value) {
    if (Vertex* producer = producer_of(value)) producer->is_pinned = true;
  }

  void add_vertex(JitNode& node, Role role) {
    const size_t vertex = vertex_of_[node.id()] = boost::add_vertex(dataflow_);
    const bool scatters = node.schema() && operator_of(node)->kind == OperatorKind::Scatter;  // It takes no epilogue.
    vertices_.push_back({&node, role, role == Role::Unfused || scatters});
    for (Value* input : tensor_inputs(node)) {
      const Vertex* producer = producer_of(input);
      if (!producer) continue;
      const size_t source = vertex_of_[producer->node->id()];
      if (!boost::edge(source, vertex, dataflow_).second) boost::add_edge(source, vertex, dataflow_);
      const bool is_read_whole = (role == Role::Gather || role == Role::Overwrite) && input == node.input(0);
      if (role == Role::Unfused || role == Role::Contraction || is_read_whole) pin(input);
      const bool is_alike = role == Role::Pointwise && producer->role != Role::Unfused &&
                            have_same_count(result_of(*producer->node), result_of(node));
      if (is_alike && (producer->role == Role::Reduction || producer->follows_reduction))
        vertices_.back().follows_reduction = true;
    }
  }

  /// Whether `vertex` ends a chain of pointwise nodes that alone read the result of a contraction.
  bool could_be_epilogue(size_t vertex) const {
    if (vertices_[vertex].role != Role::Pointwise) return false;
    return std::ranges::any_of(boost::make_iterator_range(boost::inv_adjacent_vertices(vertex, dataflow_)),
                               [&](size_t source) {
                                 const Vertex& producer = vertices_[source];
                                 return boost::out_degree(source, dataflow_) == 1 && !producer.is_pinned &&
                                        (producer.role == Role::Contraction || could_be_epilogue(source)) &&
                                        have_same_count(result_of(*producer.node), result_of(*vertices_[vertex].node));
                               });
  }

  void place(const Vertex& vertex) {
    JitNode& node = *vertex.node;
    if (vertex.role == Role::Overwrite) {
      FusionGroup& group = start_overwrite(node);
      if (Vertex* producer = producer_of(node.input(1))) producer->demands.push_back({&group, 0});
    } else if (vertex.role == Role::Pairing) {
      const PairingNode pairing = PairingNode::of(node).value();
      FusionGroup& group = start_group(node, pairing.result, placement_of(pairing.numbers));
      if (Vertex* producer = producer_of(pairing.numbers)) producer->demands.push_back({&group, 0});
    } else if (vertex.role != Role::Unfused && vertex.role != Role::Contraction &&
               !(is_worth_joining(vertex) && join(vertex, vertex.demands))) {
      FusionGroup& group = start_group(node, result_of(node), {node.output(), result_of(node)});
      if (!join(vertex, {{&group, 0}})) internal_error("{} does not fit a kernel of its own", node.kind());
    }
  }

  FusionGroup& start_group(JitNode& root, const Geometry& store, const Placement& element) {
    return groups_.emplace_back(FusionGroup{
        .root = &root, .store = normalized(store), .accesses = {{element.base, normalized(element.geometry)}}});
  }

  /// If the part is just another shape of some tensor, the kernel runs over that tensor, whose producer can then join.
  FusionGroup& start_overwrite(JitNode& overwrite) {
    const Placement part = placement_of(overwrite.input(1));
    const Geometry& whole = part.base->type()->geometry();
    const bool is_reshaped =
        have_same_count(whole, part.geometry) && whole.is_always_dense() && part.geometry.is_always_dense();
    const std::optional<Geometry> store =
        is_reshaped ? try_remap(whole, part.geometry, window_of(overwrite)) : std::nullopt;
    return store ? start_group(overwrite, *store, {part.base, whole})
                 : start_group(overwrite, window_of(overwrite), part);
  }

  bool is_worth_joining(const Vertex& vertex) const {
    if (vertex.is_pinned || vertex.demands.empty()) return false;
    const FusionGroup& group = *vertex.demands[0].group;
    if (group.member_count + vertex.demands.size() > most_members || group.accesses.size() > most_accesses)
      return false;
    if (vertex.role == Role::Reduction && vertex.demands.size() > 1) return false;
    Size evaluations;
    for (const auto [consumer, index] : vertex.demands) {
      if (consumer != &group) return false;
      // What does not vary within a reduction's loops is computed outside them.
      const Geometry& access = group.accesses[index].geometry;
      const Dims repeating = repeating_dims(access);
      const bool is_hoisted = vertex.role == Role::Reduction || vertex.follows_reduction || repeating == group.reduced;
      evaluations += points_without(access, is_hoisted ? repeating : Dims());
    }
    const bool ends_epilogue = !group.reduced.empty() || group.has_gather || vertex.demands.size() > 1 ||
                               !reads_each_once(group.accesses[vertex.demands[0].access].geometry, *vertex.node);
    // Several demands may overlap, and so miss some elements.
    const bool computes_all = vertex.demands.size() == 1 && is_same(evaluations, result_of(*vertex.node).numel()) &&
                              is_dense_but_for_repeats(group.accesses[vertex.demands[0].access].geometry);
    return evaluations.hint() <= result_of(*vertex.node).numel().hint() && (computes_all || !may_fail(*vertex.node)) &&
           !(ends_epilogue && could_be_epilogue(vertex_of_[vertex.node->id()]));
  }

  /// Makes `vertex` a member, if its operands can be reached from the group's space. Else it changes nothing.
  bool join(const Vertex& vertex, const boost::container::small_vector<Demand, 2>& demands) {
    const JitNode& node = *vertex.node;
    FusionGroup& group = *demands[0].group;
    const Values inputs = tensor_inputs(node);
    boost::container::small_vector<Placement, 4> operands;
    for (const Demand demand : demands) {
      for (Value* input : inputs) {
        const Placement operand = operand_of(node, vertex.role, input);
        std::optional<Geometry> access =
            try_remap(group.accesses[demand.access].geometry, result_of(node), operand.geometry);
        if (!access) return false;
        operands.push_back({operand.base, std::move(*access)});
      }
    }
    const bool folds = vertex.role == Role::Reduction && !folds_nothing(node);
    if (folds && !add_reduced_dims(group, demands[0].access, node, operands[0].geometry)) return false;

    auto operand = operands.begin();
    for (const Demand demand : demands) {
      boost::container::small_vector<size_t, 4> indices;
      for (size_t i = 0; i < inputs.size(); ++i) indices.push_back(add_access(group, *operand++));
      group.accesses[demand.access].operands = std::move(indices);
    }
    group.member_count += demands.size();
    group.has_gather |= vertex.role == Role::Gather;
    return true;
  }

  /// Finds or adds the dimensions of the space that `reduction` folds, and lets `operand` run along them.
  static bool add_reduced_dims(FusionGroup& group, size_t access, const JitNode& reduction, Geometry& operand) {
    const Geometry& input = reduction.input()->type()->geometry();
    Dims folded;
    std::ranges::copy_if(identity_order(input.rank()), std::back_inserter(folded), [&](int64_t dim) {
      return is_same(result_of(reduction).sizes[dim], 1) && !is_same(input.sizes[dim], 1);
    });
    Dims dims = repeating_dims(group.accesses[access].geometry);
    if (dims.empty() && group.reduced.empty()) {
      for (const int64_t dim : folded) {
        const auto extend = [&](Geometry& geometry) {
          geometry.sizes.push_back(input.sizes[dim]);
          geometry.strides.push_back(0);
        };
        dims.push_back(group.store.rank());
        extend(group.store);
        extend(operand);
        for (FusionGroup::Access& each : group.accesses) extend(each.geometry);
      }
    } else {
      const auto has_same_size = [&](int64_t ours, int64_t theirs) {
        return is_same(group.store.sizes[ours], input.sizes[theirs]);
      };
      if ((!group.reduced.empty() && dims != group.reduced) || !std::ranges::equal(dims, folded, has_same_size))
        return false;
    }
    for (size_t i = 0; i < dims.size(); ++i) operand.strides[dims[i]] = input.strides[folded[i]];
    group.reduced = dims;
    return true;
  }

  size_t add_access(FusionGroup& group, const Placement& operand) {
    const auto known = std::ranges::find_if(group.accesses, [&](const FusionGroup::Access& access) {
      return access.base == operand.base && is_same(access.geometry, operand.geometry);
    });
    if (known != group.accesses.end()) return known - group.accesses.begin();
    group.accesses.push_back({operand.base, operand.geometry});
    if (Vertex* producer = producer_of(operand.base)) producer->demands.push_back({&group, group.accesses.size() - 1});
    return group.accesses.size() - 1;
  }

  /// Moves the only consumer of a contraction into the space of the contraction's result.
  static bool become_epilogue(const Vertex& vertex) {
    if (vertex.is_pinned || vertex.demands.size() != 1) return false;
    FusionGroup& group = *vertex.demands[0].group;
    const Geometry old_space = group.accesses[vertex.demands[0].access].geometry;
    if (group.contraction || !group.reduced.empty() || group.has_gather || !reads_each_once(old_space, *vertex.node))
      return false;

    FusionGroup moved = group;
    const auto move = [&](Geometry& geometry) {
      std::optional<Geometry> result = try_remap(result_of(*vertex.node), old_space, geometry);
      if (result) geometry = std::move(*result);
      return result.has_value();
    };
    // A member's own access no longer matters, once its operands' are known.
    const auto move_load = [&](FusionGroup::Access& access) { return access.operands || move(access.geometry); };
    if (!move(moved.store) || !std::ranges::all_of(moved.accesses, move_load)) return false;
    group = std::move(moved);
    group.contraction = vertex.node;
    return true;
  }

  Dataflow dataflow_;
  std::vector<Vertex> vertices_;
  std::vector<size_t> vertex_of_;  ///< The vertex of each node, by the node's id.
  std::deque<FusionGroup> groups_;
};

}  // namespace

bool folds_nothing(const JitNode& reduction) {
  return is_same(geometry_of(reduction.input()).sizes, result_of(reduction).sizes);
}

std::deque<FusionGroup> partition_for_fusion(const Graph& graph, const Target& target) {
  return Partitioner(graph, target).run();
}

}  // namespace relight
