#pragma once

#include "ir/graph/graph.h"
#include "runtime/dispatch/boxing.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {

/// Reads the arguments of a call in the order of its schema, so that the view of a primitive can give them names.
///
/// A view is a template over its `Operand`s. With `Tensor` it describes a call that is being made, and with `Value*` a
/// node of a captured graph:
///
///     if (const auto product = MatmulCall::of({op, args})) return product->right.has_data();
///     if (const auto product = MatmulNode::of(node)) return constant_of(product->right) != nullptr;
template <class Operand>
class CallReader;

template <>
class CallReader<Tensor> {
 public:
  CallReader(const Operator& op, Args args) : op_(op), args_(args) {}

  const Operator* op() const { return &op_; }
  Primitive primitive() const { return op_.traits.primitive; }
  /// The next argument, which is undefined if it is None.
  Tensor operand() { return unbox<Tensor>(constant()); }
  std::vector<Tensor> operands() { return unbox<std::vector<Tensor>>(constant()); }
  const IValue& constant() { return args_[next_++]; }

 private:
  const Operator& op_;
  Args args_;
  size_t next_ = 0;
};

template <>
class CallReader<Value*> {
 public:
  /// If `node` lies in the body of `kernel`, giving that makes the operands values of the graph around the kernel.
  CallReader(const JitNode& node, const JitNode* kernel = nullptr) : node_(node), kernel_(kernel) {}

  const Operator* op() const { return operator_of(node_); }
  Primitive primitive() const { return primitive_of(node_); }
  /// The next argument, which is null if it is None.
  Value* operand() {
    Value* const input = node_.input(next_++);
    if (!input->type()->is_shaped()) return nullptr;
    return kernel_ ? kernel_->input(input->index()) : input;
  }
  Values operands() { return node_.input(next_++)->node()->inputs(); }
  const IValue& constant() { return *constant_of(node_.input(next_++)); }

 private:
  const JitNode& node_;
  const JitNode* kernel_;
  size_t next_ = 0;
};

}  // namespace relight
