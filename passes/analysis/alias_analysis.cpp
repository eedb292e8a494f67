#include "passes/analysis/alias_analysis.h"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/reverse_graph.hpp>
#include <map>

#include "ir/graph/verifier.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/schema_info.h"

namespace relight {
namespace {

using PointsTo = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS>;
using Vertices = std::vector<size_t>;

bool may_be_tensor(const Type& type) { return type.may_contain(TypeKind::Tensor) || type.may_contain(TypeKind::Never); }

bool is_call(const JitNode& node) { return node.is_a(prim::call_method) || node.is_a(prim::call_function); }

/// Whether a call may write its input number `index`.
bool writes_input(const JitNode& node, const Operator& op, size_t index) {
  if (index < op.schema.arguments.size() && op.schema.arguments[index].is_written()) return true;
  if (std::ranges::count(op.traits.hidden_writes, index) == 0) return false;
  const IValue* condition = constant_of(node.input(op.traits.writes_if));
  return !condition || condition->to_bool();
}

/// Whether a result may be, view or hold an argument.
bool may_share(const Operator& op, const Argument& result) {
  if (result.is_aliased() || op.traits.may_return_input) return true;
  // A builtin moves items between containers without saying so.
  const Type& type = *result.type;
  return op.kind == OperatorKind::Builtin &&
         (type.may_contain(TypeKind::Variable) ||
          std::ranges::any_of(type.parts(), [](const TypePtr& part) { return is_mutable(*part); }));
}

template <class Edges>
std::vector<bool> reachable(const Edges& edges, const Vertices& sources) {
  std::vector<boost::default_color_type> colors(boost::num_vertices(edges), boost::white_color);
  boost::queue<size_t> queue;
  boost::breadth_first_visit(edges, sources.begin(), sources.end(), queue, boost::default_bfs_visitor(), colors.data());
  std::vector<bool> reached(colors.size());
  for (size_t vertex = 0; vertex < colors.size(); ++vertex) reached[vertex] = colors[vertex] != boost::white_color;
  return reached;
}

/// The points-to graph, and where writes and escapes enter it. Vertices are value ids, then `outside`, then fields.
struct Collector {
  explicit Collector(const Graph& graph) : outside(graph.value_count()), edges(outside + 1), types(outside) {
    for (const Value* input : graph.inputs()) {
      point_outside(input);
      escaping.push_back(input->id());
    }
    for (const Value* output : graph.outputs()) escaping.push_back(output->id());
    for_each_node(graph.block(), [&](const JitNode* node) { visit(*node); });
  }

  void point(size_t from, const Type& from_type, size_t to, const Type& to_type) {
    if (!is_mutable(from_type) || !is_mutable(to_type)) return;
    boost::add_edge(from, to, edges);
    // What is later stored through one name of a container must be seen through the other.
    if (may_be_container(from_type) && may_be_container(to_type)) boost::add_edge(to, from, edges);
  }

  void point(const Value* from, const Value* to) { point(from->id(), *from->type(), to->id(), *to->type()); }

  void point_outside(const Value* value) {
    types[value->id()] = value->type().get();
    if (is_mutable(*value->type())) boost::add_edge(value->id(), outside, edges);
  }

  void flow(const Values& from, size_t skipped, const Values& to, size_t to_skipped) {
    for (size_t i = 0; skipped + i < from.size(); ++i) point(to[to_skipped + i], from[skipped + i]);
  }

  void write(const Value* value) {
    (may_be_container(*value->type()) ? container_writes : tensor_writes).push_back(value->id());
  }

  /// One vertex stands for all attributes of one name.
  size_t field(const JitNode& node) {
    const auto [entry, is_new] = fields.try_emplace(node.s(attr::name));
    if (is_new) {
      escaping.push_back(entry->second = boost::add_vertex(edges));
      boost::add_edge(entry->second, outside, edges);
    }
    return entry->second;
  }

  void visit(const JitNode& node) {
    for (const Value* output : node.outputs()) types[output->id()] = output->type().get();
    if (const Operator* op = operator_of(node)) {
      visit_operator(node, *op);
    } else if (node.is_unresolved() && !is_structural(node.kind())) {
      visit_unknown(node);
    } else if (node.is_a(prim::if_)) {
      for (const Block* branch : node.blocks()) flow(branch->outputs(), 0, node.outputs(), 0);
    } else if (node.is_a(prim::loop)) {
      const Block& body = *node.block();
      flow(node.inputs(), 2, body.inputs(), 1);
      flow(body.outputs(), 1, body.inputs(), 1);
      flow(body.inputs(), 1, node.outputs(), 0);
    } else if (node.is_a(prim::get_attr)) {
      point(node.output()->id(), *node.output()->type(), field(node), *node.output()->type());
    } else if (node.is_a(prim::set_attr)) {
      point(field(node), *node.input(1)->type(), node.input(1)->id(), *node.input(1)->type());
      stored.push_back(node.input(1)->id());
    } else if (is_call(node)) {
      point_outside(node.output());
      for (Vertices* set : {&tensor_writes, &container_writes, &escaping}) {
        set->push_back(outside);
        for (const Value* input : node.inputs()) set->push_back(input->id());
      }
    } else if (node.has_attribute(attr::written)) {
      point_outside(node.output());
    } else if (!node.is_a(prim::overwrite)) {  // Builds a container, takes one apart, or views a tensor.
      point_results_to_inputs(node);
    }
  }

  void point_results_to_inputs(const JitNode& node) {
    for (const Value* output : node.outputs()) {
      for (const Value* input : node.inputs()) point(output, input);
    }
  }

  /// Relight raises here, but PyTorch runs such a call in a saved model. Its own operators tell by their names what
  /// they write, and view nothing but their first argument; anyone else's may do anything.
  void visit_unknown(const JitNode& node) {
    const bool is_custom = node.kind().space() != "aten" && node.kind().space() != "prim";
    const bool is_in_place = node.kind().name().ends_with('_') && !node.kind().name().ends_with("__");
    const bool has_out = node.has_attribute(attr::keywords) && node.ss(attr::keywords).back() == "out";
    // A known operator is unresolved if an argument comes from an unknown one.
    const bool is_mutator = std::ranges::any_of(Dispatcher::instance().overloads(node.kind()), [](const auto* schema) {
      return !schema->arguments.empty() && schema->arguments[0].is_written();
    });
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const bool is_written =
          is_custom || (i == 0 && (is_in_place || is_mutator)) || (has_out && i + 1 == node.inputs().size());
      if (is_written) write(node.input(i));
      if (i > 0 && is_mutator && may_be_container(*node.input()->type())) point(node.input(), node.input(i));
      for (const Value* output : node.outputs()) {
        if (is_written || i == 0) point(output, node.input(i));
      }
    }
  }

  void visit_operator(const JitNode& node, const Operator& op) {
    if (op.traits.is_conservative) {  // As if it kept all that it sees in attributes, and wrote them.
      for (const Values* values : {&node.inputs(), &node.outputs()}) {
        for (const Value* value : *values) {
          point_outside(value);
          for (Vertices* set : {&tensor_writes, &container_writes, &escaping}) set->push_back(value->id());
        }
      }
      return;
    }
    for (const Value* output : node.outputs()) {
      const Argument& result = op.schema.results[output->index()];
      for (size_t i = 0; may_share(op, result) && i < node.inputs().size(); ++i) {
        // The result of `a.add_(b)` or `a.view(sizes)` is `a` alone.
        const bool is_annotated = op.kind != OperatorKind::Builtin && result.is_aliased();
        if (!is_annotated || op.schema.arguments[i].is_aliased()) point(output, node.input(i));
      }
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!writes_input(node, op, i)) continue;
      write(node.input(i));
      for (size_t other = 0; other < node.inputs().size(); ++other) {
        const bool is_kept = op.kind == OperatorKind::Builtin || op.schema.arguments[other].is_aliased();
        if (other != i && is_kept) point(node.input(i), node.input(other));
      }
    }
    if (op.traits.reads_history) {  // Which call made a tensor then matters, as it does for one that is written.
      for (const Value* input : node.inputs()) tensor_writes.push_back(input->id());
    }
    static const std::array identity_tests{Symbol("aten::__is__"), Symbol("aten::__isnot__"), Symbol("prim::id")};
    const auto is_shared = [](const Value* value) { return is_mutable(*value->type()); };
    if (std::ranges::count(identity_tests, node.kind()) > 0 && std::ranges::all_of(node.inputs(), is_shared)) {
      for (const Value* input : node.inputs()) escaping.push_back(input->id());
    }
  }

  size_t outside;
  PointsTo edges;
  std::vector<const Type*> types;  ///< It is null where it is not recorded.
  std::map<std::string, size_t> fields;
  Vertices tensor_writes;
  Vertices container_writes;
  Vertices escaping;
  Vertices stored;
};

}  // namespace

AliasAnalysis::AliasAnalysis(const Graph& graph) : value_count_(graph.value_count()) {
  const Collector found(graph);
  const std::vector<bool> by_tensor_write = reachable(found.edges, found.tensor_writes);
  const std::vector<bool> by_container_write = reachable(found.edges, found.container_writes);
  is_exposed_ = reachable(found.edges, found.stored);
  escapes_ = reachable(found.edges, found.escaping);

  // Appending to a list does not write the tensors in it.
  Vertices written;
  for (size_t vertex = 0; vertex < by_tensor_write.size(); ++vertex) {
    const Type* type = vertex < value_count_ ? found.types[vertex] : nullptr;
    if ((by_tensor_write[vertex] && (!type || may_be_tensor(*type))) ||
        (by_container_write[vertex] && (!type || may_be_container(*type)))) {
      written.push_back(vertex);
      is_exposed_[vertex] = true;
    }
    if (type && !is_mutable(*type)) escapes_[vertex] = is_exposed_[vertex] = false;
  }
  shares_written_ = reachable(boost::make_reverse_graph(found.edges), written);
}

bool is_mutable(const Type& type) { return may_be_tensor(type) || may_be_container(type); }

bool has_side_effects(const JitNode& node) {
  const Operator* op = operator_of(node);
  return (op ? op->traits.has_effects : node.is_a(prim::check)) || has_lasting_effects(node);
}

bool has_lasting_effects(const JitNode& node) {
  const Operator* op = operator_of(node);
  if (!op) return node.is_a(prim::set_attr) || is_call(node) || node.is_unresolved();
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (writes_input(node, *op, i)) return true;
  }
  return (op->traits.has_effects && op->traits.ends_region) || op->traits.is_random;
}

}  // namespace relight
