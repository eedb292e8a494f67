#include "frontend/graphs/dot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <list>
#include <ranges>
#include <unordered_set>

#include "frontend/files/valid_text.h"
#include "ir/graph/attribute_path.h"
#include "ir/schema.h"

namespace relight {
namespace {

constexpr size_t longest_line = 60;
constexpr size_t most_arguments = 6;
constexpr size_t most_named_kernels = 4;
constexpr std::array kernel_colours{"#cfe2ff", "#ffe5b4", "#d1f0d1", "#f8d7e3", "#e4d9f7", "#fff6b3", "#c9eeee"};

/// A DOT string with these lines, in which nothing is markup.
std::string label(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    if (!text.empty()) text += "\\n";
    for (const char c :
         with_valid_characters(line.size() > longest_line ? line.substr(0, longest_line) + "..." : line)) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return '"' + text + '"';
}

std::string type_text(const Type& type) {
  if (!type.is_shaped()) return type.is(TypeKind::Tensor) ? "" : to_string(type);
  const Dims& sizes = type.geometry().sizes;
  const std::string shape = sizes.empty() ? "scalar" : fmt::format("{}", fmt::join(sizes, "×"));
  return type.dtype() == DType::Float ? shape : fmt::format("{} {}", shape, info(type.dtype()).python_name);
}

/// Whether `value` is text in the boxes of its readers.
bool is_inline(const Value& value) {
  return value.node()->is_a(prim::constant) || (value.node()->is_a(prim::get_attr) && !attribute_path(value).empty()) ||
         (value.type()->is(TypeKind::Class) && attribute_path(value) == "self");
}

std::string inline_text(const Value& value) {
  if (value.type()->is(TypeKind::Function)) return value.type()->name().substr(value.type()->name().rfind('.') + 1);
  if (!value.node()->is_a(prim::constant)) return attribute_path(value);
  const IValue constant = value.node()->has_attribute(attr::value) ? value.node()->ival(attr::value) : IValue();
  return constant.is_tensor() ? type_text(*constant.type()) : to_string(constant);
}

/// Whether a constant tells the reader something: it is no default, and no list of zeros or of ones. Of the many
/// arguments of a call such as a batch norm, only the first weight and the lists do.
bool is_telling(const IValue& value, const FunctionSchema& schema, size_t index) {
  const std::optional<IValue>& fallback = schema.arguments[index].default_value;
  if (value.is_none() || (fallback && equal(value, *fallback))) return false;
  if (schema.arguments.size() <= 3) return schema.arguments[index].name != "bias";
  if (value.is_tensor()) return index <= 1;
  if (!value.is(IValue::Kind::List)) return fallback || schema.arguments.size() <= most_arguments;
  const auto is_all = [&](int number) {
    return std::ranges::all_of(value.items(), [&](const IValue& item) { return equal(item, number); });
  };
  return !is_all(0) && !is_all(1);
}

std::vector<std::string> lines_of(const JitNode& node) {
  std::vector<std::string> lines{node.kind().space() == "aten" || node.kind().space() == "prim"
                                     ? std::string(node.kind().name())
                                     : node.kind().str()};
  if (node.has_attribute(attr::name) && node.attribute_kind(attr::name) == AttributeKind::String)
    lines[0] += " " + node.s(attr::name);
  for (size_t i = 0; i < node.inputs().size() && lines.size() <= most_arguments; ++i) {
    if (!is_inline(*node.input(i))) continue;
    const bool is_named = node.schema() && i < node.schema()->arguments.size();
    const IValue* constant = constant_of(node.input(i));
    if (is_named && constant && !is_telling(*constant, *node.schema(), i)) continue;
    lines.push_back((is_named ? node.schema()->arguments[i].name + " " : "") + inline_text(*node.input(i)));
  }
  return lines;
}

/// The nodes that the results and the effects of `graph` depend on.
std::unordered_set<const JitNode*> needed_nodes(const Graph& graph) {
  std::unordered_set<const JitNode*> needed;
  std::vector<const JitNode*> pending;
  const auto need = [&](const JitNode* node) {
    if (node && needed.insert(node).second) pending.push_back(node);
  };
  need(graph.block().return_node());
  for_each_node(graph.block(), [&](const JitNode* node) {
    const bool is_check = node->kind().str() == "prim::RaiseException" || node->kind().str() == "aten::warn";
    const bool has_effects = node->schema() ? node->schema()->is_mutable() || node->outputs().empty()
                                            : node->is_a(prim::set_attr) || node->is_a(prim::call_method) ||
                                                  node->is_a(prim::call_function) || node->is_unresolved();
    if (has_effects && !is_check) need(node);
  });
  while (!pending.empty()) {
    const JitNode& node = *pending.back();
    pending.pop_back();
    need(node.owner()->owner());
    for (const Block* block : node.blocks()) need(block->return_node());
    for (const Value* input : node.inputs()) need(is_inline(*input) ? nullptr : input->node());
  }
  return needed;
}

/// A frame around a function, a block or a module.
struct Group {
  Group& submodule(std::string_view name) {
    // Only the last one, so that a module that is called again later gets another frame.
    if (groups.empty() || !groups.back().is_module || groups.back().title != name)
      groups.push_back({std::string(name), true, fmt::format("{}{}{}", path, path.empty() ? "" : ".", name)});
    return groups.back();
  }

  std::string title;
  bool is_module = false;
  std::string path;  ///< The path of a module, from the function or block that it lies in.
  std::vector<const JitNode*> nodes;
  std::list<Group> groups;
};

class Painter {
 public:
  explicit Painter(const Observations& observations) : observations_(observations) {}

  void paint(const NamedGraph& function, bool is_alone) {
    needed_ = needed_nodes(*function.graph);
    Group whole{function.name};
    collect(function.graph->block(), "self", whole);
    is_alone ? paint_contents(whole) : paint_group(whole, "");
  }

  std::string finish() const {
    return fmt::format(
        "digraph {{\n"
        "graph [fontname=Helvetica fontsize=11 labeljust=l nodesep=0.3 ranksep=0.25 newrank=true]\n"
        "node [fontname=Helvetica fontsize=11 shape=box style=\"rounded,filled\" fillcolor=white height=0.3]\n"
        "edge [fontname=Helvetica fontsize=9 color=gray35 fontcolor=gray20 arrowsize=0.6]\n"
        "{}{}}}\n",
        nodes_, edges_);
  }

 private:
  /// `outer` is the module that `group` lies in.
  void collect(const Block& block, const std::string& outer, Group& group) {
    for (const JitNode* node = block.param_node(); node; node = node->next()) {
      if (!needed_.contains(node)) continue;
      const std::string module = node->location.scope ? node->location.scope->module : "";
      const bool is_within = module.starts_with(outer + ".");
      const std::string path = is_within ? module.substr(outer.size() + 1) : "";
      Group* home = &group;
      for (const auto part : std::views::split(path, '.')) home = &home->submodule({part.begin(), part.end()});
      home->nodes.push_back(node);
      for (const Block* inner : node->blocks()) {
        const char* title = node->is_a(prim::loop) ? "loop body" : inner == node->block() ? "then" : "else";
        collect(*inner, is_within ? module : outer, home->groups.emplace_back(Group{title}));
        edges_ += fmt::format("{} -> {} [style=dashed]\n", id(*inner->return_node()), id(*node));
      }
    }
  }

  void paint_group(const Group& group, const std::string& prefix) {
    const std::string title = prefix + group.title;
    if (group.is_module && group.nodes.size() == 1 && group.groups.empty()) {
      paint_node(*group.nodes[0], title);
    } else if (group.is_module && group.nodes.empty() && group.groups.size() == 1) {
      paint_group(group.groups.front(), title + ".");
    } else {
      nodes_ +=
          fmt::format("subgraph cluster_{} {{\nlabel={} color=gray60 style=\"{}\"\n", clusters_++,
                      label({group.is_module ? group.path : group.title}), group.is_module ? "rounded" : "dashed");
      paint_contents(group);
      nodes_ += "}\n";
    }
  }

  void paint_contents(const Group& group) {
    for (const JitNode* node : group.nodes) paint_node(*node, "");
    for (const Group& inner : group.groups) paint_group(inner, "");
  }

  void paint_node(const JitNode& node, const std::string& module) {
    if (node.is_a(prim::param)) {
      for (const Value* input : node.outputs()) {
        const std::string name = input->name().empty() ? "input" : input->name();
        if (input->has_uses() && !is_inline(*input))
          nodes_ += fmt::format("{} [shape=ellipse label={}]\n", id(*input), label({name}));
      }
      return;
    }
    std::vector<std::string> lines = lines_of(node);
    if (!module.empty()) lines[0] += "  (" + module + ")";
    std::string style = node.is_a(prim::return_) ? " shape=ellipse" : "";
    if (const auto found = observations_.kernels.find(&node); found != observations_.kernels.end()) {
      const std::set<int>& numbers = found->second;
      lines.push_back(numbers.size() > most_named_kernels ? fmt::format("{} kernels", numbers.size())
                                                          : fmt::format("kernel {}", fmt::join(numbers, ", ")));
      style = fmt::format(" fillcolor=\"{}\"", kernel_colours[*numbers.rbegin() % kernel_colours.size()]);
    }
    nodes_ += fmt::format("{} [label={}{}]\n", id(node), label(lines), style);
    for (const Value* input : node.inputs()) {
      if (is_inline(*input)) continue;
      const auto seen = observations_.types.find(input);
      const std::string type = type_text(seen == observations_.types.end() ? *input->type() : *seen->second);
      edges_ += fmt::format("{} -> {} [label={}]\n", id(*input), id(node), label({type.empty() ? "" : " " + type}));
    }
  }

  std::string id_of(const void* thing) {
    return fmt::format("n{}", ids_.try_emplace(thing, ids_.size()).first->second);
  }
  std::string id(const JitNode& node) { return id_of(&node); }
  /// Each input of a block is drawn on its own.
  std::string id(const Value& value) { return value.node()->is_a(prim::param) ? id_of(&value) : id(*value.node()); }

  const Observations& observations_;
  std::unordered_set<const JitNode*> needed_;
  std::unordered_map<const void*, size_t> ids_;
  int clusters_ = 0;
  std::string nodes_;
  std::string edges_;
};

}  // namespace

std::string to_dot(const std::vector<NamedGraph>& graphs, const Observations& observations) {
  Painter painter(observations);
  for (const NamedGraph& function : graphs) painter.paint(function, graphs.size() == 1);
  return painter.finish();
}

}  // namespace relight
