#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/support/source.h"
#include "ir/values/class_type.h"

/// What `torch.export` records of a model, with the differences between PyTorch's releases evened out.
namespace relight::exported {

struct Body;

/// What a node takes or gives.
struct Operand {
  enum class Kind : uint8_t {
    Literal,   ///< Element types, layouts and memory formats have TorchScript's numbers.
    Variable,  ///< The value called `name`.
    List,
    Body,      ///< A subgraph.
    Operator,  ///< The target called `name`.
  };

  Kind kind = Kind::Literal;
  IValue literal;
  std::string name;
  TypeKind type = TypeKind::None;  ///< The type of a variable: a tensor, an int, a float or a bool.
  std::vector<Operand> items;
  std::shared_ptr<const Body> body;
};

struct NamedOperand {
  std::string name;  ///< It is empty for the positional operands of a target that has no schema.
  Operand operand;
};

struct Node {
  std::string target;  ///< A Python name, such as `torch.ops.aten.add.Tensor` or `_operator.mul`.
  std::vector<NamedOperand> inputs;
  std::vector<Operand> outputs;
  Location location;
};

/// A size or an integer, as tracing saw it.
struct TracedInt {
  int64_t example = 0;
  std::string expression;  ///< It is in SymPy's notation, and empty if the number is always `example`.
};

struct TracedTensor {
  DType dtype;
  std::vector<TracedInt> sizes;
};

/// A graph in SSA form, which uses no names from outside itself.
struct Body {
  /// These throw if the archive does not describe the variable.
  const TracedTensor& tensor(const std::string& name) const;
  const TracedInt& integer(const std::string& name) const;

  std::vector<Operand> inputs;
  std::vector<Node> nodes;
  std::vector<Operand> outputs;
  std::map<std::string, TracedTensor> tensors;
  std::map<std::string, TracedInt> integers;
};

/// The containers around the tensors and numbers of an argument or a result. A class whose members have keys is a dict,
/// and any other class is a tuple.
struct Tree {
  enum class Kind : uint8_t { Leaf, Tuple, List, Dict };

  Kind kind = Kind::Leaf;
  size_t leaf = 0;           ///< The index of a leaf among those of all arguments, or of the result.
  std::vector<IValue> keys;  ///< A dict's keys, or a named tuple's fields.
  std::vector<Tree> children;
};

struct Parameter {
  std::string name;
  Tree tree;
};

/// A tensor of the model, which the graph takes as an input.
struct Weight {
  std::string variable;
  std::string path;  ///< Its attribute, such as `head.bias`.
  ClassType::Role role;
};

/// A value to copy into a weight or an argument at the end of a call.
struct Write {
  std::string variable;
  Operand value;
};

struct Range {
  std::optional<int64_t> least;
  std::optional<int64_t> most;
};

struct Program {
  int version = 0;
  /// Whether no node writes in place, so that a copy serves as well as a view.
  bool is_functional = false;
  Body body;
  std::vector<Weight> weights;
  std::vector<std::string> tokens;  ///< The inputs that only keep effects in order.
  std::vector<Parameter> parameters;
  std::vector<Operand> arguments;  ///< The leaves of the parameters. A literal was fixed by the export.
  Tree result;
  std::vector<Operand> results;  ///< The leaves of the result.
  std::vector<Write> writes;
  std::map<std::string, Range> ranges;  ///< The bounds of size expressions.
  std::vector<std::string> guards;      ///< Conditions on the arguments that tracing assumed, in Python.
};

/// Where the elements of a weight lie.
struct Payload {
  std::string record;
  bool is_pickled = false;  ///< The record is a file of `torch.save`, and the rest is not known.
  DType dtype = DType::Float;
  Geometry geometry;
};

// These take the text of JSON records. They throw an `Error` of kind File or Unsupported.
Program read_program(std::string_view text);
/// The payloads are keyed by the paths of their weights.
std::map<std::string, Payload> read_payloads(std::string_view text);

}  // namespace relight::exported
