#include "api/verify/find_wrong_node.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "api/isolate.h"
#include "runtime/dispatch/operator.h"
#include "runtime/plan/observer.h"

namespace relight {
namespace {

constexpr int64_t most_recorded_bytes = int64_t{2} << 30;

/// Sees the inputs of the nodes in the outermost graph. A pass changes no other.
class TopObserver : public Observer {
 public:
  void enter(const Graph& graph) override {
    if (depth_++ == 0) top = &graph;
  }
  void leave() noexcept override { --depth_; }
  void before_node(const JitNode& node, Args inputs) override {
    if (depth_ == 1) see(node, inputs);
  }

  const Graph* top = nullptr;

 private:
  virtual void see(const JitNode& node, Args inputs) = 0;

  int depth_ = 0;
};

struct Trace {
  struct Runs {
    const JitNode* node;
    std::deque<std::vector<IValue>> inputs;
  };

  const Graph* graph;
  std::map<size_t, Runs> by_node;
};

class Recorder : public TopObserver {
 public:
  std::map<size_t, Trace::Runs> by_node;

 private:
  void see(const JitNode& node, Args inputs) override {
    if (bytes_ > most_recorded_bytes) return;
    Trace::Runs& runs = by_node.try_emplace(node.id(), Trace::Runs{&node}).first->second;
    std::vector<IValue>& copies = runs.inputs.emplace_back();
    for (const IValue& input : inputs) {
      const bool is_fixed = input.is(IValue::Kind::Object) || constant_of(node.input(copies.size()));
      copies.push_back(is_fixed ? input : isolate(input));
      if (!is_fixed)
        for_each_tensor(as_args(input), [&](const Tensor& tensor) { bytes_ += tensor.storage()->bytes(); });
    }
  }

  int64_t bytes_ = 0;
};

/// An input of a node that both graphs have.
struct Edge {
  const JitNode* user;
  const Value* now;
  const Value* before;
};

class Comparer : public TopObserver {
 public:
  Comparer(Trace& trace, Tolerance tolerance) : trace_(trace), tolerance_(tolerance) {}

  /// For each node, in the order in which they first differed, it holds one differing input: a computed one if there is
  /// any.
  std::vector<Edge> differing;

 private:
  void see(const JitNode& node, Args inputs) override {
    const auto runs = trace_.by_node.find(node.id());
    if (runs == trace_.by_node.end() || runs->second.inputs.empty()) return;
    const std::vector<IValue> expected = std::move(runs->second.inputs.front());
    runs->second.inputs.pop_front();
    std::optional<Edge> found;
    for (size_t i = 0; i < std::min(inputs.size(), expected.size()) && (!found || constant_of(found->now)); ++i) {
      if (!inputs[i].is(IValue::Kind::Object) && find_difference(inputs[i], expected[i], "", tolerance_))
        found = {&node, node.input(i), runs->second.node->input(i)};
    }
    if (!found) return;
    differing.push_back(*found);
    trace_.by_node.erase(runs);
  }

  Trace& trace_;
  Tolerance tolerance_;
};

bool lies_within(const JitNode* node, const JitNode* outer) {
  while (node && node != outer) node = node->owner()->owner();
  return node != nullptr;
}

/// Where `edge` gets its value from the end of a block, in this trip of a loop or in the last: the edge there.
/// Of a branch's blocks, it takes the one whose result the pass replaced.
std::optional<Edge> hand_over(const Edge& edge) {
  const JitNode& now = *edge.now->node();
  const JitNode& before = *edge.before->node();
  if (now.id() != before.id() || edge.now->index() != edge.before->index()) return std::nullopt;
  const auto end_of = [](const Block& block, const Block& old, size_t index) -> std::optional<Edge> {
    if (block.outputs().size() != old.outputs().size()) return std::nullopt;
    return Edge{block.return_node(), block.outputs()[index], old.outputs()[index]};
  };
  const size_t index = edge.now->index();
  if (now.is_a(prim::param) && now.owner()->owner() && index > 0) return end_of(*now.owner(), *before.owner(), index);
  if (now.is_a(prim::loop)) return end_of(*now.block(), *before.block(), index + 1);
  for (size_t i = 0; now.is_a(prim::if_) && i < now.blocks().size(); ++i) {
    const std::optional<Edge> end = end_of(*now.block(i), *before.block(i), index);
    if (end && end->now->node()->id() != end->before->node()->id()) return end;
  }
  return std::nullopt;
}

std::string name_source(const Edge& edge) {
  const JitNode& source = *edge.now->node();
  const JitNode& old = *edge.before->node();
  if (source.is_a(prim::constant) && old.is_a(prim::constant)) return describe(*edge.user);
  if (source.id() == old.id()) return describe(source);
  return fmt::format("{}, which replaced {}", describe(source), describe(old));
}

}  // namespace

std::string describe(const JitNode& node) {
  std::string text = node.kind().str();
  if (node.location.range.source) text += " at " + node.location.range.place();
  if (const Scope* scope = node.location.scope.get()) {
    text += ", in " + scope->function;
    if (!scope->module.empty()) text += " (" + scope->module + ")";
  }
  return text;
}

std::string find_wrong_node(const std::function<void()>& before, const std::function<void()>& after,
                            Tolerance tolerance) {
  Trace trace{};
  {
    Recorder recorder;
    before();
    trace = {recorder.top, std::move(recorder.by_node)};
  }
  Comparer comparer(trace, tolerance);
  after();
  if (!trace.graph || !comparer.top) return "";

  // The result is suspect too, unless it comes from a node that is as it was and got the same inputs.
  std::vector<Edge> edges = comparer.differing;
  const Value* result = comparer.top->outputs()[0];
  const JitNode& old_source = *trace.graph->outputs()[0]->node();
  const bool is_as_before = old_source.id() == result->node()->id() && old_source.kind() == result->node()->kind();
  if (edges.empty() || !is_as_before)
    edges.push_back({comparer.top->block().return_node(), result, trace.graph->outputs()[0]});

  // Walks back along differing values, to a node that got the same inputs as before.
  Edge edge = edges.back();
  std::set<const Value*> handed_over;  // A loop may pass a value round for ever.
  for (auto rest = edges.rbegin() + 1;;) {
    const auto feeds = [&](const Edge& earlier) { return lies_within(earlier.user, edge.now->node()); };
    if (const auto earlier = std::find_if(rest, edges.rend(), feeds); earlier != edges.rend()) {
      edge = *earlier;
      rest = earlier + 1;
    } else if (const std::optional<Edge> inner = hand_over(edge); inner && handed_over.insert(edge.now).second) {
      edge = *inner;
    } else {
      return name_source(edge);
    }
  }
}

}  // namespace relight
