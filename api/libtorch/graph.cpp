#include "api/libtorch/include/script/graph.h"

#include <iostream>

#include "api/libtorch/native.h"
#include "ir/printer.h"
#include "passes/inference/inline_calls.h"

namespace own = relight::libtorch;

namespace c10::inline on_relight {

Symbol Symbol::fromQualString(const std::string& qualified) {
  TORCH_CHECK(qualified.find("::") != std::string::npos, "the symbol '", qualified, "' has no namespace");
  return Symbol(relight::Symbol(qualified).str());
}

}  // namespace c10::inline on_relight

namespace torch::inline on_relight::jit {

Value::Value(const relight::Value& value, Node* node)
    : type_(own::wrap(value.type())),
      name_(value.name().empty() ? std::to_string(value.id()) : value.name()),
      node_(node) {}

Node::Node(const relight::JitNode& node, Graph* graph) : node_(&node), graph_(graph) {
  if (node.schema()) schema_ = own::wrap(*node.schema());
}

Symbol Node::kind() const { return Symbol(node_->kind().str()); }

bool Node::hasAttribute(Symbol name) const { return node_->has_attribute(relight::Symbol(name.toQualString())); }

IValue Node::ival(Symbol name) const {
  TORCH_CHECK(hasAttribute(name), kind().toQualString(), " has no attribute '", name.toUnqualString(), "'");
  const relight::Symbol own_name(name.toQualString());
  switch (node_->attribute_kind(own_name)) {
    case relight::AttributeKind::Int: return node_->i(own_name);
    case relight::AttributeKind::Float: return node_->f(own_name);
    case relight::AttributeKind::String: return node_->s(own_name);
    // A write to the result must not reach the model.
    case relight::AttributeKind::IValue: return own::lend(node_->ival(own_name)).deepcopy();
    default: throw NotImplementedError(c10::str("the attribute '", name.toUnqualString(), "' is no value"));
  }
}

AttributeKind Node::kindOf(Symbol name) const {
  const IValue value = ival(name);
  if (value.isDouble()) return AttributeKind::f;
  if (value.isInt() || value.isBool()) return AttributeKind::i;
  if (value.isString() || value.isDevice()) return AttributeKind::s;
  return value.isTensor() ? AttributeKind::t : AttributeKind::ival;
}

std::string Node::s(Symbol name) const {
  const IValue value = ival(name);
  return value.isDevice() ? value.toDevice().str() : value.toStringRef();
}

Graph::Graph(const relight::Graph& graph, std::shared_ptr<const void> owner)
    : owner_(std::move(owner)), graph_(graph.clone()) {
  mirror();
}

Graph::~Graph() = default;

void Graph::mirror() {
  values_.assign(graph_->value_count(), std::nullopt);
  nodes_.clear();
  blocks_.clear();
  top_ = mirror(graph_->block());
}

Block* Graph::mirror(const relight::Block& block) {
  Block& made = blocks_.emplace_back();
  made.parameters_ = mirror(*block.param_node());
  for (const relight::JitNode* node : block.nodes()) made.nodes_.push_back(mirror(*node));
  made.return_ = mirror(*block.return_node());
  return &made;
}

Node* Graph::mirror(const relight::JitNode& node) {
  Node& made = nodes_.emplace_back(node, this);
  for (const relight::Value* input : node.inputs()) made.inputs_.push_back(&values_[input->id()].value());
  for (const relight::Block* block : node.blocks()) made.blocks_.push_back(mirror(*block));
  for (const relight::Value* output : node.outputs())
    made.outputs_.push_back(&values_[output->id()].emplace(*output, &made));
  return &made;
}

std::string Graph::toString(bool /*with_sources*/) const { return relight::to_string(*graph_); }

void Graph::dump() const { std::cout << *this << '\n'; }

std::optional<IValue> toIValue(const Value* value) {
  const Node& node = *value->node();
  // A function is a constant too, but no value.
  if (node.kind() != prim::Constant || value->type()->native()->is(relight::TypeKind::Function)) return std::nullopt;
  return node.hasAttribute(attr::value) ? node.ival(attr::value) : IValue();
}

void Inline(Graph& graph) {
  own::guarded([&] { relight::inline_calls(*graph.graph_); });
  graph.mirror();
}

}  // namespace torch::inline on_relight::jit
