#include "ir/graph/graph.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/schema.h"

namespace relight {

void Value::replace_all_uses_with(Value* other) {
  if (other == this) return;
  if (other->name_.empty()) other->name_ = name_;
  while (!uses_.empty()) uses_.back().user->replace_input(uses_.back().index, other);
}

JitNode::JitNode(Graph* graph, Symbol kind, size_t id)
    : graph_(graph), kind_(kind), id_(id), attributes_(&graph->pool_) {}

JitNode::~JitNode() = default;

void JitNode::set_schema(const FunctionSchema* schema) {
  schema_ = schema;
  if (schema) kind_ = schema->name;
}

void JitNode::link_use(size_t index) {
  auto& uses = inputs_[index]->uses_;
  use_slots_[index] = static_cast<uint32_t>(uses.size());
  uses.push_back({this, index});
}

void JitNode::unlink_use(size_t index) {
  auto& uses = inputs_[index]->uses_;
  const uint32_t slot = use_slots_[index];
  const Use moved = uses[slot] = uses.back();
  moved.user->use_slots_[moved.index] = slot;
  uses.pop_back();
}

void JitNode::add_input(Value* value) {
  inputs_.push_back(value);
  use_slots_.push_back(0);
  link_use(inputs_.size() - 1);
}

void JitNode::replace_input(size_t index, Value* value) {
  unlink_use(index);
  inputs_[index] = value;
  link_use(index);
}

void JitNode::remove_input(size_t index) {
  for (size_t later = index + 1; later < inputs_.size(); ++later) replace_input(later - 1, inputs_[later]);
  unlink_use(inputs_.size() - 1);
  inputs_.pop_back();
  use_slots_.pop_back();
}

Value* JitNode::add_output(TypePtr type) {  // NOLINT(performance-unnecessary-value-param): the allocator moves it.
  outputs_.push_back(&graph_->values_.emplace_back(this, outputs_.size(), graph_->values_.size(), std::move(type)));
  return outputs_.back();
}

void JitNode::remove_output(size_t index) {
  if (output(index)->has_uses()) internal_error("an output of {} was removed while in use", kind_);
  outputs_.erase(outputs_.begin() + static_cast<ptrdiff_t>(index));
  for (size_t later = index; later < outputs_.size(); ++later) outputs_[later]->index_ = later;
}

Block* JitNode::add_block() { return blocks_.emplace_back(&graph_->blocks_.emplace_back(*graph_, this)); }

JitNode* JitNode::next() const { return graph_->node_with(graph_->links_[id_].next); }

JitNode* JitNode::previous() const { return graph_->node_with(graph_->links_[id_].previous); }

void JitNode::unlink() {
  if (!owner_) return;
  graph_->link(graph_->links_[id_].previous, graph_->links_[id_].next);
  owner_ = nullptr;
}

void JitNode::insert_before(JitNode* other) {
  if (other->graph_ != graph_) internal_error("{} was inserted into another graph", kind_);
  unlink();
  owner_ = other->owner_;
  graph_->link(graph_->links_[other->id_].previous, id_);
  graph_->link(id_, other->id_);
}

void JitNode::destroy() {
  if (std::ranges::any_of(outputs_, &Value::has_uses)) internal_error("{} was destroyed while in use", kind_);
  const auto drop_inputs = [](JitNode* node) {
    while (!node->inputs_.empty()) node->remove_input(node->inputs_.size() - 1);
  };
  for (const Block* block : blocks_) {
    drop_inputs(block->return_node());
    while (!block->empty()) block->return_node()->previous()->destroy();
  }
  drop_inputs(this);
  attributes_.clear();
  unlink();
}

bool JitNode::has_attribute(Symbol name) const {
  return std::ranges::any_of(attributes_, [&](const auto& entry) { return entry.first == name; });
}

const Attribute& JitNode::attribute(Symbol name) const {
  for (const auto& [key, value] : attributes_) {
    if (key == name) return value;
  }
  internal_error("{} has no attribute {}", kind_, name);
}

JitNode* JitNode::set_attribute(Symbol name,
                                Attribute value) {  // NOLINT(performance-unnecessary-value-param): likewise.
  remove_attribute(name);
  attributes_.emplace_back(name, std::move(value));
  return this;
}

Size JitNode::size(Symbol name) const {
  return attribute_kind(name) == AttributeKind::IValue ? ival(name).to_size() : Size(i(name));
}

Dims JitNode::sizes(Symbol name) const {
  return attribute_kind(name) == AttributeKind::IValue ? ival(name).to_dims() : Dims(is(name).begin(), is(name).end());
}

JitNode* JitNode::size_(Symbol name, Size value) { return value.is_variable() ? ival_(name, value) : i_(name, value); }

JitNode* JitNode::sizes_(Symbol name, const Dims& values) {
  return std::ranges::any_of(values, &Size::is_variable) ? ival_(name, values)
                                                         : is_(name, {values.begin(), values.end()});
}

void JitNode::remove_attribute(Symbol name) {
  std::erase_if(attributes_, [&](const auto& entry) { return entry.first == name; });
}

Block::Block(Graph& graph, JitNode* owner)
    : owner_(owner), param_(graph.create(prim::param)), return_(graph.create(prim::return_)) {
  param_->owner_ = return_->owner_ = this;
  graph.link(param_->id_, return_->id_);
}

std::vector<JitNode*> Block::nodes() const {
  const std::vector<Graph::Link>& links = param_->graph().links_;
  std::vector<JitNode*> nodes;
  if (!owner_) nodes.reserve(links.size());
  for (size_t id = links[param_->id_].next; id != return_->id_; id = links[id].next) nodes.push_back(links[id].node);
  return nodes;
}

Graph::Graph() : top_(&blocks_.emplace_back(*this, nullptr)) {}

Graph::~Graph() = default;

JitNode* Graph::create(Symbol kind) {
  JitNode* node = &nodes_.emplace_back(this, kind, links_.size());
  links_.push_back({node});
  return node;
}

void Graph::link(size_t first, size_t second) {
  links_[first].next = static_cast<uint32_t>(second);
  links_[second].previous = static_cast<uint32_t>(first);
}

namespace {

void prefetch(const JitNode* node) {
  constexpr size_t cache_line = 64;
  for (size_t offset = 0; offset < sizeof(JitNode); offset += cache_line) {
    __builtin_prefetch(reinterpret_cast<const char*>(node) + offset);
  }
}

struct Copier {
  const std::function<void(JitNode*)>& adjust;
  std::unordered_map<const Value*, Value*> copies;

  void copy_outputs(const JitNode& node, JitNode& copy) {
    for (const Value* output : node.outputs()) {
      (copies[output] = copy.add_output(output->type()))->set_name(output->name());
    }
  }

  void copy_nodes(const Block& source, JitNode* position) {
    for (const JitNode* node : source.nodes()) {
      JitNode* copy = position->graph().create(node->kind());
      copy->set_schema(node->schema());
      copy->location = node->location;
      for (const auto& [name, value] : node->attributes()) copy->set_attribute(name, value);
      for (const Value* input : node->inputs()) copy->add_input(copies.at(input));
      copy->insert_before(position);
      for (const Block* block : node->blocks()) copy_block(*block, *copy->add_block());
      copy_outputs(*node, *copy);
      if (adjust) adjust(copy);
    }
  }

  void copy_block(const Block& source, const Block& target) {
    copy_outputs(*source.param_node(), *target.param_node());
    copy_nodes(source, target.return_node());
    for (const Value* output : source.outputs()) target.add_output(copies.at(output));
  }
};

}  // namespace

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = std::make_shared<Graph>();
  copy->size_tape = size_tape;
  Copier{.adjust = nullptr}.copy_block(block(), copy->block());
  return copy;
}

Values splice_copy(const Block& source, const Values& inputs, JitNode* position,
                   const std::function<void(JitNode*)>& adjust) {
  Copier copier{.adjust = adjust};
  for (const Value* input : source.inputs()) copier.copies[input] = inputs.at(input->index());
  copier.copy_nodes(source, position);
  Values outputs;
  for (const Value* output : source.outputs()) outputs.push_back(copier.copies.at(output));
  return outputs;
}

void for_each_node(const Block& block, const std::function<void(JitNode*)>& visit) {
  constexpr size_t lookahead = 8;  // A large graph does not fit the cache, and most visits are short.
  const std::vector<JitNode*> nodes = block.nodes();
  for (size_t place = 0; place < nodes.size(); ++place) {
    if (place + lookahead < nodes.size()) prefetch(nodes[place + lookahead]);
    JitNode* node = nodes[place];
    if (node->owner()) visit(node);
    for (size_t i = 0; node->owner() && i < node->blocks().size(); ++i) for_each_node(*node->block(i), visit);
  }
}

bool opens_with(const JitNode& node) { return node.has_attribute(attr::with) && node.s(attr::name) == "__enter__"; }

bool closes_with(const JitNode& node) { return node.has_attribute(attr::with) && node.s(attr::name) == "__exit__"; }

const IValue* constant_of(const Value* value) {
  static const IValue none;
  const JitNode& node = *value->node();
  if (!node.is_a(prim::constant) || node.has_attribute(attr::written) || value->type()->is(TypeKind::Function)) {
    return nullptr;
  }
  return node.has_attribute(attr::value) ? &node.ival(attr::value) : &none;
}

}  // namespace relight
