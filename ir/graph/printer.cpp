#include "ir/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph/module.h"
#include "ir/graph/text_version.h"
#include "ir/values/element_values.h"

namespace relight {
namespace {

template <class Range, class Spell>
std::string joined(const Range& items, Spell spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return text;
}

class Printer {
 public:
  Printer(const PrintOptions& options, int depth) : options_(options), depth_(depth) {}

  std::string print(const Graph& graph) {
    text_ = fmt::format("graph({}):\n", definitions(graph.inputs()));
    print_body(graph.block(), "return");
    return std::move(text_);
  }

  std::string attribute(const JitNode& node, Symbol name) const {
    if (node.is_a(prim::constant) && name == attr::value) return literal(node.ival(name));
    const auto spell = [&](const auto& item) { return literal(item); };
    switch (node.attribute_kind(name)) {
      case AttributeKind::Int: return literal(node.i(name));
      case AttributeKind::Float: return literal(node.f(name));
      case AttributeKind::String: return literal(node.s(name));
      case AttributeKind::Tensor: return literal(node.t(name));
      case AttributeKind::Ints: return "[" + joined(node.is(name), spell) + "]";
      case AttributeKind::Floats: return "floats[" + joined(node.fs(name), spell) + "]";
      case AttributeKind::Strings: return "strings[" + joined(node.ss(name), spell) + "]";
      case AttributeKind::Tensors: return "tensors[" + joined(node.ts(name), spell) + "]";
      case AttributeKind::Type: return fmt::format("type({})", *node.ty(name));
      case AttributeKind::IValue:
        return fmt::format("value({}, {})", *node.ival(name).type(), literal(node.ival(name)));
      case AttributeKind::Graph: break;
    }
    return Printer(options_, depth_ + 1).print(*node.g(name)) + std::string(2 * static_cast<size_t>(depth_), ' ');
  }

 private:
  void line(std::string_view content) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, content); }

  void print_body(const Block& block, std::string_view terminator) {
    ++depth_;
    for (const JitNode* node : block.nodes()) print_node(*node);
    line(fmt::format("{} ({})", terminator, uses(block.outputs())));
    --depth_;
  }

  void print_node(const JitNode& node) {
    std::string attributes = joined(node.attributes(), [&](const auto& entry) {
      return fmt::format("{}={}", entry.first.name(), attribute(node, entry.first));
    });
    if (!attributes.empty()) attributes = "[" + attributes + "]";
    const std::string outputs = node.outputs().empty() ? "" : definitions(node.outputs()) + " = ";
    line(fmt::format("{}{}{}({})", outputs, node.kind(), attributes, uses(node.inputs())));
    ++depth_;
    for (size_t i = 0; i < node.blocks().size(); ++i) {
      line(fmt::format("block{}({}):", i, definitions(node.block(i)->inputs())));
      print_body(*node.block(i), "->");
    }
    --depth_;
  }

  std::string literal(const IValue& value) const {
    const auto spell = [&](const IValue& item) { return literal(item); };
    switch (value.kind()) {
      case IValue::Kind::Tensor: return fmt::format("{}{{{}}}", *value.type(), elements(value.to_tensor()));
      case IValue::Kind::List: return "[" + joined(value.items(), spell) + "]";
      case IValue::Kind::Tuple: return "(" + joined(value.items(), spell) + ")";
      case IValue::Kind::Dict: {
        const auto entry = [&](const Dict::Entry& item) { return literal(item.first) + ": " + literal(item.second); };
        return "{" + joined(value.to_dict().entries(), entry) + "}";
      }
      case IValue::Kind::Enum: {
        const auto& [type, index] = value.to_enum();
        const ClassType::Member& member = type->members()[index];
        return fmt::format("enum({}, {}, {})", type->name(), literal(member.name), literal(member.value));
      }
      default: return to_string(value);
    }
  }

  std::string elements(const Tensor& tensor) const {
    if (!tensor.has_data() || tensor.numel() > options_.most_elements) return "...";
    std::string text;
    for_each_element(tensor, [&](const std::byte* element) {
      const Scalar value = Scalar::load(element, tensor.dtype());
      const bool is_short = tensor.dtype() == DType::Float && value.to_bool();  // Fewer digits than a double needs.
      text += text.empty() ? "" : ", ";
      text += is_short ? fmt::format("{}", static_cast<float>(value.to_double())) : element_text(value, tensor.dtype());
    });
    return text;
  }

  std::string definitions(const Values& values) {
    return joined(values, [&](const Value* value) { return fmt::format("%{} : {}", define(value), *value->type()); });
  }

  std::string uses(const Values& values) const {
    return joined(values, [&](const Value* value) {
      const auto name = names_.find(value);
      return "%" + (name == names_.end() ? "<undefined>" : name->second);
    });
  }

  const std::string& define(const Value* value) {
    std::string stem = value->name();
    std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '_');
    size_t& counter = counters_[stem];
    std::string name = stem;
    while (name.empty() || !taken_.insert(name).second) {
      name = stem.empty() ? std::to_string(counter++) : fmt::format("{}.{}", stem, ++counter);
    }
    return names_[value] = std::move(name);
  }

  const PrintOptions& options_;
  int depth_;
  std::string text_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, size_t> counters_;
  std::unordered_set<std::string> taken_;
};

}  // namespace

std::string to_string(const Graph& graph, const PrintOptions& options) { return Printer(options, 0).print(graph); }

std::string to_string(const std::vector<NamedGraph>& graphs, const PrintOptions& options) {
  std::string text = fmt::format("version {}\n", text_version);
  for (const auto& [name, graph] : graphs) {
    if (graphs.size() > 1) text += fmt::format("\nfunction {}\n", quoted(std::string_view(name)));
    text += to_string(*graph, options);
  }
  return text;
}

std::string attribute_text(const JitNode& node, Symbol name, const PrintOptions& options) {
  return Printer(options, 0).attribute(node, name);
}

}  // namespace relight
