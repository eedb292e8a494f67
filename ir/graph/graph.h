#pragma once

#include <boost/container/small_vector.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/support/source.h"
#include "ir/types/symbol.h"
#include "ir/types/type.h"
#include "ir/values/ivalue.h"

namespace relight {

class Block;
class Graph;
class JitNode;
class Value;
struct FunctionSchema;

using Values = boost::container::small_vector<Value*, 4>;

/// Input number `index` of `user`.
struct Use {
  JitNode* user;
  size_t index;
};

/// The result of a node or the input of a block. It is assigned once.
class Value {
 public:
  Value(JitNode* node, size_t index, size_t id, TypePtr type)
      : node_(node), index_(index), id_(id), type_(std::move(type)) {}

  JitNode* node() const { return node_; }
  /// Its place among its node's outputs.
  size_t index() const { return index_; }
  /// Unique in its graph, and below `Graph::value_count`.
  size_t id() const { return id_; }

  const TypePtr& type() const { return type_; }
  void set_type(TypePtr type) { type_ = std::move(type); }
  /// A hint for the printer. It may be empty, and need not be unique.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  /// They come in no particular order.
  std::span<const Use> uses() const { return {uses_.data(), uses_.size()}; }
  bool has_uses() const { return !uses_.empty(); }
  void replace_all_uses_with(Value* other);

 private:
  friend class JitNode;

  JitNode* node_;
  size_t index_;
  size_t id_;
  TypePtr type_;
  std::string name_;
  boost::container::small_vector<Use, 2> uses_;
};

enum class AttributeKind : uint8_t { Int, Ints, Float, Floats, String, Strings, Tensor, Tensors, Graph, Type, IValue };

/// The alternatives are in the order of `AttributeKind`.
using Attribute =
    std::variant<int64_t, std::vector<int64_t>, double, std::vector<double>, std::string, std::vector<std::string>,
                 Tensor, std::vector<Tensor>, std::shared_ptr<Graph>, TypePtr, IValue>;

/// One operation: a call with a schema, one of the structural `prim::` forms, or a call that did not resolve.
class JitNode {
 public:
  JitNode(Graph* graph, Symbol kind, size_t id);
  JitNode(const JitNode&) = delete;
  JitNode& operator=(const JitNode&) = delete;
  ~JitNode();

  Symbol kind() const { return kind_; }
  bool is_a(Symbol kind) const { return kind_ == kind; }
  /// Unique in its graph, and below `Graph::node_count`.
  size_t id() const { return id_; }
  Graph& graph() const { return *graph_; }
  /// Returns null until the node is inserted, and after it is destroyed.
  Block* owner() const { return owner_; }
  /// Its neighbours in its block, which starts with the parameter node and ends with the return node. Null beyond
  /// those.
  JitNode* next() const;
  JitNode* previous() const;

  /// The overload that is called. The node has an input for each of its arguments.
  const FunctionSchema* schema() const { return schema_; }
  void set_schema(const FunctionSchema* schema);
  /// Whether this is a call that fits no known operator. It raises if it is reached.
  bool is_unresolved() const { return has_attribute(attr::reason); }

  const Values& inputs() const { return inputs_; }
  Value* input(size_t index = 0) const { return inputs_.at(index); }
  void add_input(Value* value);
  void replace_input(size_t index, Value* value);
  void remove_input(size_t index);

  const Values& outputs() const { return outputs_; }
  Value* output(size_t index = 0) const { return outputs_.at(index); }
  Value* add_output(TypePtr type);
  /// The output must be unused.
  void remove_output(size_t index);

  const std::vector<Block*>& blocks() const { return blocks_; }
  Block* block(size_t index = 0) const { return blocks_.at(index); }
  Block* add_block();

  /// It also moves a node that is already in a block.
  void insert_before(JitNode* other);
  /// Removes the node and its blocks from the graph. Its outputs must be unused.
  void destroy();

  std::span<const std::pair<Symbol, Attribute>> attributes() const { return attributes_; }
  bool has_attribute(Symbol name) const;
  AttributeKind attribute_kind(Symbol name) const { return static_cast<AttributeKind>(attribute(name).index()); }
  JitNode* set_attribute(Symbol name, Attribute value);
  void remove_attribute(Symbol name);

  // A getter throws `InternalError` if the attribute is absent or of another kind.
  int64_t i(Symbol name) const { return get<int64_t>(name); }
  const std::vector<int64_t>& is(Symbol name) const { return get<std::vector<int64_t>>(name); }
  double f(Symbol name) const { return get<double>(name); }
  const std::vector<double>& fs(Symbol name) const { return get<std::vector<double>>(name); }
  const std::string& s(Symbol name) const { return get<std::string>(name); }
  const std::vector<std::string>& ss(Symbol name) const { return get<std::vector<std::string>>(name); }
  const Tensor& t(Symbol name) const { return get<Tensor>(name); }
  const std::vector<Tensor>& ts(Symbol name) const { return get<std::vector<Tensor>>(name); }
  const std::shared_ptr<Graph>& g(Symbol name) const { return get<std::shared_ptr<Graph>>(name); }
  const TypePtr& ty(Symbol name) const { return get<TypePtr>(name); }
  const IValue& ival(Symbol name) const { return get<IValue>(name); }

  JitNode* i_(Symbol name, int64_t value) { return set<int64_t>(name, value); }
  JitNode* is_(Symbol name, std::vector<int64_t> value) { return set<std::vector<int64_t>>(name, std::move(value)); }
  JitNode* f_(Symbol name, double value) { return set<double>(name, value); }
  JitNode* fs_(Symbol name, std::vector<double> value) { return set<std::vector<double>>(name, std::move(value)); }
  JitNode* s_(Symbol name, std::string value) { return set<std::string>(name, std::move(value)); }
  JitNode* ss_(Symbol name, std::vector<std::string> value) {
    return set<std::vector<std::string>>(name, std::move(value));
  }
  JitNode* t_(Symbol name, Tensor value) { return set<Tensor>(name, std::move(value)); }
  JitNode* ts_(Symbol name, std::vector<Tensor> value) { return set<std::vector<Tensor>>(name, std::move(value)); }
  JitNode* g_(Symbol name, std::shared_ptr<Graph> value) { return set<std::shared_ptr<Graph>>(name, std::move(value)); }
  JitNode* ty_(Symbol name, TypePtr value) { return set<TypePtr>(name, std::move(value)); }
  JitNode* ival_(Symbol name, IValue value) { return set<IValue>(name, std::move(value)); }

  // A variable size, or a list that holds one, is kept as an `IValue`, and a plain one as `i_` or `is_` keeps it.
  Size size(Symbol name) const;
  Dims sizes(Symbol name) const;
  JitNode* size_(Symbol name, Size value);
  JitNode* sizes_(Symbol name, const Dims& values);

  Location location;

 private:
  friend class Block;
  friend class Value;

  const Attribute& attribute(Symbol name) const;
  template <class T>
  const T& get(Symbol name) const {
    const T* value = std::get_if<T>(&attribute(name));
    if (!value) internal_error("the attribute {} of {} is of another kind", name, kind_);
    return *value;
  }
  template <class T>
  JitNode* set(Symbol name, T value) {
    return set_attribute(name, Attribute(std::in_place_type<T>, std::move(value)));
  }
  void link_use(size_t index);
  void unlink_use(size_t index);
  void unlink();

  Graph* graph_;
  Symbol kind_;
  size_t id_;
  const FunctionSchema* schema_ = nullptr;
  Block* owner_ = nullptr;
  Values inputs_;
  boost::container::small_vector<uint32_t, 4> use_slots_;  ///< Where each input lists this node, for removal in O(1).
  Values outputs_;
  std::vector<Block*> blocks_;
  std::pmr::vector<std::pair<Symbol, Attribute>> attributes_;
};

/// A sequence of nodes with inputs and outputs: a graph's body, a branch, or a loop's body.
class Block {
 public:
  Block(Graph& graph, JitNode* owner);

  /// Returns null for a graph's top block.
  JitNode* owner() const { return owner_; }
  JitNode* param_node() const { return param_; }
  JitNode* return_node() const { return return_; }
  bool empty() const { return param_->next() == return_; }

  const Values& inputs() const { return param_->outputs(); }
  const Values& outputs() const { return return_->inputs(); }
  Value* add_input(TypePtr type) const { return param_->add_output(std::move(type)); }
  void add_output(Value* value) const { return_->add_input(value); }

  /// The nodes as they are now, so that a loop over them may insert and destroy nodes.
  std::vector<JitNode*> nodes() const;

 private:
  JitNode* owner_;
  JitNode* param_;
  JitNode* return_;
};

/// A function's body in SSA form. It owns its nodes, values and blocks, whose addresses stay valid while it lives.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Block& block() const { return *top_; }
  const Values& inputs() const { return top_->inputs(); }
  const Values& outputs() const { return top_->outputs(); }
  size_t value_count() const { return values_.size(); }
  size_t node_count() const { return nodes_.size(); }

  /// A node that is in no block yet.
  JitNode* create(Symbol kind);
  std::shared_ptr<Graph> clone() const;

  /// The tape of its variable sizes, if it is a captured region that has any.
  std::shared_ptr<SizeTape> size_tape;

 private:
  friend class Block;
  friend class JitNode;

  static constexpr size_t first_pool_bytes = 8 << 10;
  static constexpr uint32_t no_node = UINT32_MAX;

  /// A node, and the ids of its neighbours.
  struct Link {
    JitNode* node;
    uint32_t previous = no_node;
    uint32_t next = no_node;
  };

  JitNode* node_with(uint32_t id) const { return id == no_node ? nullptr : links_[id].node; }
  void link(size_t first, size_t second);

  /// Keeps the parts together in the order of their making, which is nearly the order in which passes walk them.
  std::pmr::monotonic_buffer_resource pool_{first_pool_bytes};
  std::pmr::deque<JitNode> nodes_{&pool_};
  std::pmr::deque<Value> values_{&pool_};
  std::pmr::deque<Block> blocks_{&pool_};
  /// The neighbours of each node. The order is kept apart from the nodes, since following it through them misses the
  /// cache at every step.
  std::vector<Link> links_;
  Block* top_;
};

/// Calls `visit` on each node, a node before those in its blocks. Nodes that `visit` destroys are skipped,
/// and those that it adds are not visited.
void for_each_node(const Block& block, const std::function<void(JitNode*)>& visit);

/// Whether `node` is the call that opens a `with` block, or the one that closes it. Both lie in one block of the graph.
/// If a node between them raises, `__exit__` must still be called.
bool opens_with(const JitNode& node);
bool closes_with(const JitNode& node);

/// Copies the nodes of `source` in front of `position`, reading `inputs` for its inputs. Returns its outputs' copies.
/// `adjust`, if given, sees each new node. `source` must use no values from outside itself.
Values splice_copy(const Block& source, const Values& inputs, JitNode* position,
                   const std::function<void(JitNode*)>& adjust = nullptr);

/// The value, if `value` is a constant that nothing writes; else null.
const IValue* constant_of(const Value* value);

}  // namespace relight
