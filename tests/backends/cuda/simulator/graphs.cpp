#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "tests/backends/cuda/simulator/streams.h"

// The driver's graphs.
namespace simulator {
namespace {

constexpr int invalid_value = 1;
constexpr int capture_invalidated = 901;

struct Graph {
  /// The handle of a node is its position, which keeps the graph's identity.
  struct Position {
    const Graph* graph;
    size_t index;
  };

  Position* append(Node node, Position* const* dependencies, size_t count) {
    const bool follows_last = count == 1 && !nodes.empty() && dependencies[0] == positions.back().get();
    require(nodes.empty() ? count == 0 : follows_last, "only chains are simulated");
    nodes.push_back(std::move(node));
    return positions.emplace_back(std::make_shared<Position>(this, nodes.size() - 1)).get();
  }

  std::vector<Node> nodes;
  std::vector<std::shared_ptr<Position>> positions;
};

struct Executable {
  /// Throws unless the node lies in the graph that was instantiated, which must still be alive.
  Node& node_at(const Graph::Position* position) {
    const auto is_it = [&](const std::weak_ptr<Graph::Position>& each) { return each.lock().get() == position; };
    require(std::ranges::any_of(positions, is_it), "the node is not in the graph that was instantiated");
    return nodes[position->index];
  }

  std::vector<Node> nodes;
  std::vector<std::weak_ptr<Graph::Position>> positions;
  Clock last_launch;
};

bool have_same_topology(const std::vector<Node>& a, const std::vector<Node>& b) {
  return std::ranges::equal(a, b, [](const Node& one, const Node& other) {
    return one.kind == other.kind && have_same_topology(one.children, other.children);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NVIDIA names these.
extern "C" {

int cuStreamBeginCapture_v2(void* handle, int /*mode*/) {
  const int status = api(__func__, [&] {
    Stream& stream = Stream::of(handle);
    require(&stream != stream.context->legacy_stream && !stream.capture, "this stream cannot be captured");
    stream.capture.emplace();
  });
  std::this_thread::sleep_for(std::chrono::microseconds(50));  // Other threads get their chance to spoil it.
  return status;
}

int cuStreamIsCapturing(void* stream, int* status) {
  return api(__func__, [&] { *status = Stream::of(stream).capture ? 1 : 0; });
}

int cuStreamEndCapture(void* handle, Graph** graph) {
  return api(__func__, [&] {
    Stream& stream = Stream::of(handle);
    require(stream.capture.has_value(), "the stream is not being captured");
    std::vector<Node> nodes = *std::exchange(stream.capture, std::nullopt);
    *graph = nullptr;
    if (std::exchange(stream.is_capture_spoiled, false)) throw Refusal{capture_invalidated};
    *graph = new Graph{std::move(nodes)};
  });
}

int cuGraphCreate(Graph** graph, unsigned /*flags*/) {
  return api(__func__, [&] { *graph = new Graph; });
}

int cuGraphAddChildGraphNode(Graph::Position** node, Graph* graph, Graph::Position* const* dependencies, size_t count,
                             const Graph* child) {
  return api(__func__, [&] {
    *node = graph->append({.kind = Node::Kind::Child, .children = child->nodes}, dependencies, count);
  });
}

int cuGraphAddEventRecordNode(Graph::Position** node, Graph* graph, Graph::Position* const* dependencies, size_t count,
                              Event* event) {
  return api(__func__,
             [&] { *node = graph->append({.kind = Node::Kind::Record, .event = event}, dependencies, count); });
}

int cuGraphInstantiateWithFlags(Executable** executable, const Graph* graph, uint64_t /*flags*/) {
  return api(__func__,
             [&] { *executable = new Executable{graph->nodes, {graph->positions.begin(), graph->positions.end()}}; });
}

int cuGraphExecChildGraphNodeSetParams(Executable* executable, const Graph::Position* position, const Graph* child) {
  return api(__func__, [&] {
    Node& node = executable->node_at(position);
    require(node.kind == Node::Kind::Child, "the node holds no graph");
    if (!have_same_topology(node.children, child->nodes)) throw Refusal{invalid_value};
    node.children = child->nodes;
  });
}

int cuGraphLaunch(Executable* executable, void* handle) {
  return api(__func__, [&] {
    Stream& stream = Stream::of(handle);
    stream.refuse_if_capturing();
    stream.clock.join(executable->last_launch);
    for (const Node& node : executable->nodes) stream.add(node);
    executable->last_launch = stream.clock;
  });
}

int cuGraphDestroy(const Graph* graph) {
  return api(__func__, [&] { delete graph; }, false);
}
int cuGraphExecDestroy(const Executable* executable) {
  return api(__func__, [&] { delete executable; }, false);
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace simulator
