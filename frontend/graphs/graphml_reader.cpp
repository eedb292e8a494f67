#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <unordered_map>

#include "frontend/graphs/graphml.h"
#include "ir/graph/graph_builder.h"
#include "ir/graph/parser.h"
#include "ir/graph/text_version.h"
#include "ir/graph/verifier.h"
#include "ir/support/limits.h"

namespace relight {
namespace {

constexpr std::string_view attribute_prefix = "attr.";

/// Calls `read`, which must consume all of `text`.
void scan(std::string text, const std::function<void(Scanner&)>& read) {
  Scanner in(std::make_shared<Source>(Source{"<data>", std::move(text)}));
  read(in);
  if (!in.at_end()) in.fail("expected the end of the data");
}

std::string unescaped(const std::string& text) {
  std::string name;
  scan('"' + text + '"', [&](Scanner& in) { name = in.string(); });
  return name;
}

/// The `<data>` of the graph, a node or an edge, by the names of their keys.
struct Data {
  const std::string* find(std::string_view name) const {
    const auto found =
        std::ranges::find(entries, name, [](const auto& entry) { return std::string_view(entry.first); });
    return found == entries.end() ? nullptr : &found->second;
  }
  std::string get(std::string_view name) const { return find(name) ? *find(name) : ""; }
  const std::string& required(std::string_view name) const {
    check(find(name) != nullptr, "it has no '{}'", name);
    return *find(name);
  }
  size_t index(std::string_view name) const {
    int64_t number = 0;
    scan(required(name), [&](Scanner& in) { number = in.number().to_int(); });
    return number;
  }

  std::vector<std::pair<std::string, std::string>> entries;
};

class Reader {
 public:
  explicit Reader(const SchemaTable& table) : table_(table) {}

  std::vector<NamedGraph> read(pugi::xml_node root) {
    for (const pugi::xml_node key : root.children("key"))
      key_names_[key.attribute("id").value()] = key.attribute("attr.name").value();
    const Data heading = data_of(root.child("graph"));
    if (const std::string* version = heading.find("version")) check_text_version(*version);
    for (const pugi::xml_node node : root.child("graph").children("node")) {
      const std::string id = node.attribute("id").value();
      blame("node " + id, [&] { check(nodes_.emplace(id, read_node(data_of(node))).second, "its id is taken"); });
    }
    if (functions_.empty()) fail(ErrorKind::File, "it holds no graph");
    for (const pugi::xml_node edge : root.child("graph").children("edge")) {
      const std::string source = edge.attribute("source").value();
      const std::string target = edge.attribute("target").value();
      blame(fmt::format("edge from {} to {}", source, target),
            [&] { read_edge(node(source), node(target), data_of(edge)); });
    }
    for (const auto& [id, node] : nodes_) blame("node " + id, [&, node = node] { connect(*node); });
    for (const Graph* graph : graphs_) verify_graph(*graph);
    return std::move(functions_);
  }

 private:
  static void blame(const std::string& subject, const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      fail(ErrorKind::File, "{}: {}", subject, error.what());
    }
  }

  Data data_of(pugi::xml_node element) {
    Data data;
    for (const pugi::xml_node item : element.children("data"))
      data.entries.emplace_back(key_names_[item.attribute("key").value()], item.text().get());
    return data;
  }

  JitNode& node(const std::string& id) const {
    const auto found = nodes_.find(id);
    check(found != nodes_.end(), "the node '{}' does not come before it", id);
    return *found->second;
  }

  const Block& open_block(const Data& data) {
    if (!data.find("parent")) {
      functions_.push_back({unescaped(data.get("function")), std::make_shared<Graph>()});
      return graphs_.emplace_back(functions_.back().graph.get())->block();
    }
    JitNode& parent = node(data.required("parent"));
    const Block* block = nullptr;
    if (const std::string* attribute = data.find("attribute")) {
      const Symbol name = Symbol::in("attr", *attribute);
      check(parent.has_attribute(name) && parent.attribute_kind(name) == AttributeKind::Graph,
            "its parent has no such graph");
      block = &graphs_.emplace_back(parent.g(name).get())->block();
    } else {
      block = parent.add_block();
    }
    check_limit(&Limits::nesting, depths_[block] = depths_[parent.owner()] + 1, "the depth of its blocks");
    return *block;
  }

  JitNode* read_node(const Data& data) {
    const std::string kind = unescaped(data.required("kind"));
    check(kind.find("::") != std::string::npos, "its kind has no namespace");
    if (kind == prim::return_.str()) return node(data.required("block")).owner()->return_node();
    JitNode& result = kind == prim::param.str()
                          ? *open_block(data).param_node()
                          : *GraphBuilder(*node(data.required("block")).owner()).node(Symbol(kind));
    if (const std::string* name = data.find("operator")) result.set_schema(&find_schema(result.kind(), *name));
    if (data.find("written_in") || data.find("module"))
      result.location.scope =
          std::make_shared<Scope>(Scope{unescaped(data.get("written_in")), unescaped(data.get("module"))});
    read_outputs(result, data);
    for (const auto& [key, value] : data.entries) {
      if (!key.starts_with(attribute_prefix)) continue;
      const Symbol name = Symbol::in("attr", key.substr(attribute_prefix.size()));
      if (value == "graph") {
        result.g_(name, std::make_shared<Graph>());
      } else {
        scan(value, [&](Scanner& in) { parse_attribute(in, table_, result, name); });
      }
    }
    return &result;
  }

  const FunctionSchema& find_schema(Symbol kind, const std::string& full_name) const {
    const std::span<const FunctionSchema* const> overloads = table_.overloads(kind);
    const auto found = std::ranges::find(overloads, full_name, &FunctionSchema::full_name);
    check(found != overloads.end(), "{} is not a known overload of {}", full_name, kind);
    return **found;
  }

  static void read_outputs(JitNode& node, const Data& data) {
    scan(data.get("types"), [&](Scanner& in) {
      for (; !in.at_end(); in.accept(",")) node.add_output(in.type());
    });
    scan(data.get("names"), [&](Scanner& in) {
      for (size_t i = 0; i < node.outputs().size() && !in.at_end(); ++i, in.accept(","))
        node.output(i)->set_name(in.string());
    });
  }

  void read_edge(const JitNode& source, const JitNode& target, const Data& data) {
    const size_t output = data.index("output");
    check(output < source.outputs().size(), "its source has no such output");
    check(&source.graph() == &target.graph() && !target.is_a(prim::param), "its target cannot read its source");
    check(inputs_[&target].emplace(data.index("input"), source.output(output)).second, "its input has another edge");
  }

  void connect(JitNode& node) {
    for (const auto& [index, value] : inputs_[&node]) {
      check(index == node.inputs().size(), "its input {} has no edge", node.inputs().size());
      node.add_input(value);
    }
  }

  void verify_graph(const Graph& graph) const {
    const std::optional<Violation> violation = find_violation(graph);
    if (!violation) return;
    const auto culprit = std::ranges::find(nodes_, violation->node, [](const auto& entry) { return entry.second; });
    fail(ErrorKind::File, "node {}: {}", culprit == nodes_.end() ? "?" : culprit->first, violation->message);
  }

  const SchemaTable& table_;
  std::vector<NamedGraph> functions_;
  std::vector<const Graph*> graphs_;  ///< It includes the graphs in attributes.
  std::unordered_map<std::string, std::string> key_names_;
  std::map<std::string, JitNode*> nodes_;
  std::unordered_map<const Block*, int> depths_;
  std::unordered_map<const JitNode*, std::map<size_t, Value*>> inputs_;
};

}  // namespace

std::vector<NamedGraph> parse_graphml(std::string_view text, const SchemaTable& table) {
  pugi::xml_document document;
  if (const pugi::xml_parse_result result = document.load_buffer(text.data(), text.size()); !result)
    fail(ErrorKind::File, "it is not XML: {}, at byte {}", result.description(), result.offset);
  return Reader(table).read(document.child("graphml"));
}

}  // namespace relight
