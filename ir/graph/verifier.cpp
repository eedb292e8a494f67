#include "ir/graph/verifier.h"

#include <algorithm>
#include <unordered_map>

#include "ir/schema.h"

namespace relight {
namespace {

constexpr int any = -1;

struct Form {
  int inputs;
  int outputs;
  int blocks = 0;
  std::vector<std::pair<Symbol, AttributeKind>> attributes;
};

const std::unordered_map<Symbol, Form>& forms() {
  const std::pair name{attr::name, AttributeKind::String};
  const std::pair offset{attr::offset, AttributeKind::Int};
  static const std::unordered_map<Symbol, Form> all{
      {prim::constant, {0, 1}},
      {prim::uninitialized, {0, 1}},
      {prim::if_, {1, any, 2}},
      {prim::loop, {any, any, 1}},
      {prim::list_construct, {any, 1}},
      {prim::list_unpack, {1, any}},
      {prim::tuple_construct, {any, 1}},
      {prim::tuple_unpack, {1, any}},
      {prim::tuple_index, {2, 1}},
      {prim::dict_construct, {any, 1}},
      {prim::create_object, {0, 1}},
      {prim::get_attr, {1, 1, 0, {name}}},
      {prim::set_attr, {2, 0, 0, {name}}},
      {prim::container_index, {2, 1}},
      {prim::call_function, {any, 1}},
      {prim::call_method, {any, 1, 0, {name}}},
      {prim::unchecked_cast, {1, 1}},
      {prim::isinstance, {1, 1, 0, {{attr::type, AttributeKind::Type}}}},
      {prim::view, {1, 1, 0, {offset}}},
      {prim::overwrite, {2, 1, 0, {offset, {attr::strides, AttributeKind::Ints}}}},
      {prim::empty, {0, 1}},
      {prim::check, {1, 0}},
      {prim::kernel, {any, 1, 0, {offset, {attr::body, AttributeKind::Graph}}}},
      {prim::recurrence, {any, any, 0, {{attr::body, AttributeKind::Graph}}}},
  };
  return all;
}

/// Looser than `is_subtype` in the ways that `match_schema` is.
bool may_pass(const Type& actual, const Type& formal) {
  if (formal.may_contain(TypeKind::Variable) || is_subtype(actual, formal)) return true;
  if (formal.is(TypeKind::Optional)) return may_pass(actual, *formal.element());
  if (formal.is(TypeKind::Number)) return actual.is(TypeKind::Bool);
  return formal.is(TypeKind::List) && actual.is(TypeKind::List) && may_pass(*actual.element(), *formal.element());
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : is_visible_(graph.value_count()), use_counts_(graph.value_count()) {}

  void verify_block(const Block& block) {
    std::vector<const Value*> defined;
    for (const JitNode* node = block.param_node(); node; node = node->next()) {
      node_ = node;
      require(node->owner() == &block, "it is linked into a block that does not own it");
      verify_inputs(*node);
      if (node != block.param_node() && node != block.return_node()) verify_form(*node);
      for (const Block* inner : node->blocks()) verify_block(*inner);
      for (const Value* output : node->outputs()) {
        is_visible_[output->id()] = true;
        defined.push_back(output);
      }
    }
    for (const Value* value : defined) is_visible_[value->id()] = false;
    values_.insert(values_.end(), defined.begin(), defined.end());
  }

  /// It runs after all blocks, so that a use outside a value's block is reported as that.
  void verify_use_lists() {
    for (const Value* value : values_) {
      node_ = value->node();
      require(value->uses().size() == use_counts_[value->id()], "an output lists a use that is not in the graph");
    }
  }

  std::optional<Violation> violation;

 private:
  bool require(bool condition, std::string_view otherwise) {
    if (!condition && !violation) violation = Violation{node_, fmt::format("{}: {}", node_->kind(), otherwise)};
    return condition;
  }

  void verify_inputs(const JitNode& node) {
    for (const Value* input : node.inputs()) {
      if (require(&input->node()->graph() == &node.graph() && is_visible_[input->id()], "an input is not in scope")) {
        ++use_counts_[input->id()];
      }
    }
  }

  void verify_form(const JitNode& node) {
    const auto found = node.schema() ? forms().end() : forms().find(node.kind());
    if (found == forms().end()) {
      require(node.schema() || node.is_unresolved(), "it has no schema");
      require(node.blocks().empty() && !node.is_a(prim::param) && !node.is_a(prim::return_), "it is no call");
      if (node.schema()) verify_call(node, *node.schema());
      return;
    }
    const Form& form = found->second;
    bool is_whole =
        require(form.inputs == any || form.inputs == std::ssize(node.inputs()), "wrong number of inputs") &&
        require(form.outputs == any || form.outputs == std::ssize(node.outputs()), "wrong number of outputs") &&
        require(form.blocks == std::ssize(node.blocks()), "wrong number of blocks");
    for (const auto& [name, kind] : form.attributes) {
      const bool is_variable = node.graph().size_tape && node.has_attribute(name) &&
                               node.attribute_kind(name) == AttributeKind::IValue;  // See `JitNode::size_`.
      if (!is_variable && (!node.has_attribute(name) || node.attribute_kind(name) != kind)) {
        is_whole = require(false, fmt::format("the attribute '{}' is missing or of the wrong kind", name.name()));
      }
    }
    // A container of values that are never computed has no type.
    const bool is_untyped =
        node.is_unresolved() && (node.is_a(prim::list_construct) || node.is_a(prim::dict_construct));
    if (is_whole && !is_untyped) verify_types(node);
  }

  void verify_call(const JitNode& node, const FunctionSchema& schema) {
    const size_t count = schema.arguments.size();
    require(node.outputs().size() == schema.results.size(), "its outputs do not match its schema");
    if (!require(schema.has_varargs ? node.inputs().size() >= count : node.inputs().size() == count,
                 "its inputs do not match its schema")) {
      return;
    }
    for (size_t i = 0; i < count; ++i) {
      if (!may_pass(*node.input(i)->type(), *schema.arguments[i].type)) {
        require(false, fmt::format("'{}' cannot be {}", schema.arguments[i].name, *node.input(i)->type()));
      }
    }
  }

  /// Requires that `from`, less its first `skipped` values, can be assigned to `to`, less its first `to_skipped`.
  void require_flow(const Values& from, size_t skipped, const Values& to, size_t to_skipped) {
    if (!require(from.size() >= skipped && from.size() + to_skipped == to.size() + skipped,
                 "its blocks do not match its inputs and outputs")) {
      return;
    }
    for (size_t i = 0; skipped + i < from.size(); ++i) {
      require(is_subtype(*from[skipped + i]->type(), *to[to_skipped + i]->type()),
              "a block passes on a value of the wrong type");
    }
  }

  void require_kind(const Values& values, size_t index, TypeKind kind, std::string_view otherwise) {
    const auto fits = [&](const Type& type) { return type.is(kind) || type.is(TypeKind::Never); };
    require(index < values.size() && fits(*values[index]->type()), otherwise);
  }

  void verify_types(const JitNode& node) {
    if (node.is_a(prim::if_)) {
      require_kind(node.inputs(), 0, TypeKind::Bool, "the condition must be a bool");
      for (const Block* branch : node.blocks()) require_flow(branch->outputs(), 0, node.outputs(), 0);
    } else if (node.is_a(prim::loop)) {
      const Block& body = *node.block();
      require_kind(node.inputs(), 0, TypeKind::Int, "the trip count must be an int");
      require_kind(node.inputs(), 1, TypeKind::Bool, "the condition must be a bool");
      require_kind(body.outputs(), 0, TypeKind::Bool, "the condition must be a bool");
      require_flow(node.inputs(), 2, body.inputs(), 1);
      require_flow(body.outputs(), 1, body.inputs(), 1);
      require_flow(body.outputs(), 1, node.outputs(), 0);
    } else if (node.is_a(prim::constant)) {
      const bool is_ivalue =
          !node.has_attribute(attr::value) || node.attribute_kind(attr::value) == AttributeKind::IValue;
      const IValue* value = require(is_ivalue, "its value is of the wrong kind") ? constant_of(node.output()) : nullptr;
      require(!value || has_type(*value, *node.output()->type()), "its value is not of its type");
    } else if (node.is_a(prim::list_construct)) {
      require_kind(node.outputs(), 0, TypeKind::List, "the result must be a list");
    } else if (node.is_a(prim::dict_construct)) {
      require_kind(node.outputs(), 0, TypeKind::Dict, "the result must be a dict");
      require(node.inputs().size() % 2 == 0, "a key has no value");
    } else if (node.is_a(prim::create_object)) {
      require_kind(node.outputs(), 0, TypeKind::Class, "the result must be of a class");
    } else if (node.is_a(prim::call_function)) {
      require_kind(node.inputs(), 0, TypeKind::Function, "the first input must be a function");
    } else if (node.is_a(prim::call_method)) {
      require(!node.inputs().empty(), "it needs an object");
    } else if (node.is_a(prim::view) || node.is_a(prim::overwrite) || node.is_a(prim::empty) ||
               node.is_a(prim::kernel)) {
      const auto is_shaped = [](const Value* value) { return value->type()->is_shaped(); };
      require(is_shaped(node.output()) && std::ranges::all_of(node.inputs(), is_shaped), "its tensors need sizes");
    }
  }

  std::vector<const Value*> values_;
  std::vector<bool> is_visible_;
  std::vector<size_t> use_counts_;
  const JitNode* node_ = nullptr;
};

}  // namespace

std::optional<Violation> find_violation(const Graph& graph) {
  Verifier verifier(graph);
  verifier.verify_block(graph.block());
  verifier.verify_use_lists();
  return verifier.violation;
}

void verify(const Graph& graph) {
  if (const std::optional<Violation> violation = find_violation(graph))
    internal_error("invalid IR: {}", violation->message);
}

bool is_structural(Symbol kind) { return forms().contains(kind); }

}  // namespace relight
