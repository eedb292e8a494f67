#pragma once

#include <deque>

#include "schema.h"

namespace relight {
class Block;
class Graph;
class JitNode;
class Value;
}  // namespace relight

namespace c10 {
inline namespace on_relight {

/// A name with its namespace, such as `aten::add`.
class Symbol {
 public:
  /// `qualified` must last as long as the process.
  explicit constexpr Symbol(std::string_view qualified) : text_(qualified) {}
  static Symbol fromQualString(const std::string& qualified);
  static Symbol aten(const std::string& name) { return fromQualString("aten::" + name); }
  static Symbol attr(const std::string& name) { return fromQualString("attr::" + name); }
  static Symbol prim(const std::string& name) { return fromQualString("prim::" + name); }

  const char* toQualString() const { return text_.data(); }  // NOLINT(bugprone-suspicious-stringview-data-usage)
  const char* toDisplayString() const { return toQualString(); }
  const char* toUnqualString() const { return toQualString() + text_.find("::") + 2; }
  bool is_aten() const { return text_.rfind("aten::", 0) == 0; }
  bool is_prim() const { return text_.rfind("prim::", 0) == 0; }
  constexpr bool operator==(Symbol other) const { return text_ == other.text_; }
  constexpr bool operator!=(Symbol other) const { return text_ != other.text_; }

 private:
  std::string_view text_;
};

namespace prim {
inline constexpr Symbol CallFunction("prim::CallFunction");
inline constexpr Symbol CallMethod("prim::CallMethod");
inline constexpr Symbol Constant("prim::Constant");
inline constexpr Symbol GetAttr("prim::GetAttr");
inline constexpr Symbol If("prim::If");
inline constexpr Symbol ListConstruct("prim::ListConstruct");
inline constexpr Symbol Loop("prim::Loop");
inline constexpr Symbol SetAttr("prim::SetAttr");
inline constexpr Symbol TupleConstruct("prim::TupleConstruct");
}  // namespace prim

namespace attr {
inline constexpr Symbol name("attr::name");
inline constexpr Symbol value("attr::value");
}  // namespace attr

}  // namespace on_relight
}  // namespace c10

/// The code of a method as it was loaded, for a program to print or to look through. It is a copy, so the few methods
/// that would edit it throw, rather than leave the model as it is.
namespace torch {
inline namespace on_relight {
namespace jit {

namespace attr = c10::attr;
namespace prim = c10::prim;
using c10::Symbol;

class Block;
class Graph;
class Node;

[[noreturn]] inline void refuse_edit() {
  throw NotImplementedError("a model's graph can be read here, but not edited");
}

class Value {
 public:
  Value(const relight::Value& value, Node* node);

  const c10::TypePtr& type() const { return type_; }
  const std::string& debugName() const { return name_; }
  Node* node() const { return node_; }

 private:
  c10::TypePtr type_;
  std::string name_;
  Node* node_;
};

enum class AttributeKind : uint8_t { f, i, s, t, ival };

class Node {
 public:
  Node(const relight::JitNode& node, Graph* graph);

  Symbol kind() const;
  Graph* owningGraph() const { return graph_; }
  ArrayRef<Value*> inputs() const { return inputs_; }
  ArrayRef<Value*> outputs() const { return outputs_; }
  Value* input(size_t index = 0) const { return inputs().at(index); }
  Value* output(size_t index = 0) const { return outputs().at(index); }
  ArrayRef<Block*> blocks() const { return blocks_; }
  /// It is null unless the node calls an operator that Relight has.
  const FunctionSchema* maybeSchema() const { return schema_ ? &*schema_ : nullptr; }

  bool hasAttribute(Symbol name) const;
  // These throw if there is no such attribute, or if it is of another kind.
  IValue ival(Symbol name) const;
  AttributeKind kindOf(Symbol name) const;
  double f(Symbol name) const { return ival(name).toDouble(); }
  int64_t i(Symbol name) const { return ival(name).to<Scalar>().toLong(); }
  std::string s(Symbol name) const;
  Tensor t(Symbol name) const { return ival(name).toTensor(); }

  Node* s_(Symbol /*name*/, const std::string& /*text*/) { refuse_edit(); }
  Value* replaceInput(size_t /*index*/, Value* /*value*/) { refuse_edit(); }

 private:
  friend class Graph;

  const relight::JitNode* node_;
  Graph* graph_;
  std::optional<FunctionSchema> schema_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::vector<Block*> blocks_;
};

class Block {
 public:
  ArrayRef<Value*> inputs() const { return parameters_->outputs(); }
  ArrayRef<Value*> outputs() const { return return_->inputs(); }
  ArrayRef<Node*> nodes() const { return nodes_; }

 private:
  friend class Graph;

  Node* parameters_ = nullptr;
  Node* return_ = nullptr;
  std::vector<Node*> nodes_;
};

/// Its first input is `self`.
class Graph {
 public:
  /// `owner` keeps alive the functions that `graph` calls.
  Graph(const relight::Graph& graph, std::shared_ptr<const void> owner);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Block* block() const { return top_; }
  ArrayRef<Value*> inputs() const { return top_->inputs(); }
  ArrayRef<Value*> outputs() const { return top_->outputs(); }
  ArrayRef<Node*> nodes() const { return top_->nodes(); }
  std::shared_ptr<Graph> copy() const { return std::make_shared<Graph>(*graph_, owner_); }

  /// The text is Relight's IR.
  std::string toString(bool /*with_sources*/ = true) const;
  void dump() const;
  friend std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << graph.toString(); }

  Value* insertConstant(const IValue& /*value*/) { refuse_edit(); }

 private:
  friend void Inline(Graph& graph);

  /// Makes the parts anew from `graph_`.
  void mirror();
  Block* mirror(const relight::Block& block);
  Node* mirror(const relight::JitNode& node);

  std::shared_ptr<const void> owner_;
  std::shared_ptr<relight::Graph> graph_;
  std::deque<std::optional<Value>> values_;  ///< They lie at the numbers that they have in `graph_`.
  std::deque<Node> nodes_;
  std::deque<Block> blocks_;
  Block* top_ = nullptr;
};

struct WithInsertPoint {
  explicit WithInsertPoint(Node* /*node*/) { refuse_edit(); }
};

/// Returns nothing unless `value` is a constant.
std::optional<IValue> toIValue(const Value* value);

/// Replaces calls of methods and functions by their bodies. Pointers to the graph's parts become invalid.
void Inline(Graph& graph);

/// Each model is optimized when it is loaded, so this has nothing to do.
inline void OptimizeFrozenGraph(std::shared_ptr<Graph>& /*graph*/, bool /*optimizes_numerics*/ = true) {}

}  // namespace jit
}  // namespace on_relight
}  // namespace torch
