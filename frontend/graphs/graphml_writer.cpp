#include <map>
#include <pugixml.hpp>
#include <sstream>
#include <unordered_map>

#include "frontend/files/valid_text.h"
#include "frontend/graphs/graphml.h"
#include "frontend/script/writing/spelling.h"
#include "ir/graph/text_version.h"
#include "ir/printer.h"

namespace relight {
namespace {

/// Returns `name` with the escapes of a string literal, but without its quotes.
std::string escaped(std::string_view name) {
  const std::string literal = quoted(name);
  return literal.substr(1, literal.size() - 2);
}

class Writer {
 public:
  Writer() : root_(document_.append_child("graphml")), graph_(root_.append_child("graph")) {
    root_.append_attribute("xmlns") = "http://graphml.graphdrawing.org/xmlns";
    graph_.append_attribute("edgedefault") = "directed";
    add(graph_, "version", std::to_string(text_version), "int");
  }

  void write(const NamedGraph& function) {
    write_block(function.graph->block(), {{"function", escaped(function.name)}});
  }

  std::string finish() {
    for (const JitNode* node : nodes_) write_edges(*node);
    std::ostringstream text;
    document_.save(text, "  ");
    return std::move(text).str();
  }

 private:
  using Data = std::map<std::string, std::string>;

  void add(pugi::xml_node element, const std::string& name, std::string_view value, const char* type = "string") {
    const std::string id = fmt::format("{}.{}", element.name(), name);
    if (keys_.insert(id).second) {
      pugi::xml_node key = root_.insert_child_before("key", graph_);
      key.append_attribute("id") = id.c_str();
      key.append_attribute("for") = element.name();
      key.append_attribute("attr.name") = name.c_str();
      key.append_attribute("attr.type") = type;
    }
    pugi::xml_node data = element.append_child("data");
    data.append_attribute("key") = id.c_str();
    data.text() = with_valid_characters(value).c_str();
  }

  /// `origin` says whose block it is.
  void write_block(const Block& block, const Data& origin) {
    for (const JitNode* node = block.param_node(); node; node = node->next()) {
      const std::string& id = ids_[node] = fmt::format("n{}", nodes_.size());
      nodes_.push_back(node);
      pugi::xml_node element = graph_.append_child("node");
      element.append_attribute("id") = id.c_str();
      write_data(element, *node);
      for (const auto& [name, value] : node == block.param_node() ? origin : Data()) add(element, name, value);

      for (const Block* inner : node->blocks()) write_block(*inner, {{"parent", id}});
      for (const auto& [name, value] : node->attributes()) {
        if (node->attribute_kind(name) != AttributeKind::Graph) continue;
        write_block(node->g(name)->block(), {{"parent", id}, {"attribute", std::string(name.name())}});
      }
    }
  }

  void write_data(pugi::xml_node element, const JitNode& node) {
    add(element, "kind", escaped(node.kind().str()));
    if (node.schema()) add(element, "operator", node.schema()->full_name());
    add(element, "block", ids_.at(node.owner()->param_node()));
    if (!node.outputs().empty()) {
      add(element, "types",
          comma_separated(node.outputs(), [](const Value* value) { return to_string(*value->type()); }));
      add(element, "names",
          comma_separated(node.outputs(), [](const Value* value) { return quoted(std::string_view(value->name())); }));
    }
    if (const Scope* scope = node.location.scope.get()) {
      if (!scope->function.empty()) add(element, "written_in", escaped(scope->function));
      if (!scope->module.empty()) add(element, "module", escaped(scope->module));
    }
    for (const auto& [name, value] : node.attributes()) {
      const bool is_graph = node.attribute_kind(name) == AttributeKind::Graph;
      add(element, fmt::format("attr.{}", name.name()), is_graph ? "graph" : attribute_text(node, name, {INT64_MAX}));
    }
  }

  void write_edges(const JitNode& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value& input = *node.input(i);
      pugi::xml_node edge = graph_.append_child("edge");
      edge.append_attribute("source") = ids_.at(input.node()).c_str();
      edge.append_attribute("target") = ids_.at(&node).c_str();
      add(edge, "output", std::to_string(input.index()), "int");
      add(edge, "input", std::to_string(i), "int");
      add(edge, "type", to_string(*input.type()));
    }
  }

  pugi::xml_document document_;
  pugi::xml_node root_;
  pugi::xml_node graph_;
  std::set<std::string> keys_;
  std::vector<const JitNode*> nodes_;
  std::unordered_map<const JitNode*, std::string> ids_;
};

}  // namespace

std::string to_graphml(const std::vector<NamedGraph>& graphs) {
  Writer writer;
  for (const NamedGraph& function : graphs) writer.write(function);
  return writer.finish();
}

}  // namespace relight
