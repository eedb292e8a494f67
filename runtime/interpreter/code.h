#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/values/snapshot.h"
#include "runtime/dispatch/operator.h"

namespace relight {

/// A register of the frame, or if negative the constant `~operand`.
using Register = int32_t;
using Registers = std::vector<Register>;

struct Sequence;

/// A node, prepared for the interpreter.
struct Instruction {
  enum class Opcode : uint8_t {
    Call,
    If,
    Loop,
    Copy,
    Uninitialized,
    MakeList,
    MakeTuple,
    MakeDict,
    MakeObject,
    Unpack,
    TupleIndex,
    GetAttr,
    SetAttr,
    IsInstance,
    Unsupported,
    ContainerIndex,
    CallFunction,
    CallMethod,
    WrittenConstant,
  };

  Opcode opcode;
  const JitNode* node;
  const Operator* op = nullptr;
  size_t slot = 0;  ///< The slot of GetAttr and SetAttr, or the number of a loop among the loops of its `Code`.
  Registers inputs;
  Registers outputs;
  std::vector<Sequence> blocks;
  Registers reads;         ///< The registers from before it that it or its blocks read.
  Registers releases;      ///< The registers of its sequence that nothing reads after it.
  size_t number = 0;       ///< Unique in its `Code`.
  size_t inner_count = 0;  ///< How many instructions its blocks hold, at any depth.
  /// Whether it and all that its blocks hold call only builtins, so that no plan could do any of their work.
  bool is_on_numbers = false;
};

/// An instruction without its registers and blocks.
Instruction instruction_for(const JitNode& node);

/// A block, prepared for the interpreter.
struct Sequence {
  Registers inputs;
  std::vector<Instruction> instructions;
  Registers outputs;
};

/// A graph as instructions over registers. It points into the graph, which must outlive it.
struct Code {
  explicit Code(const Graph& graph);

  Sequence body;
  std::vector<IValue> constants;
  std::vector<const Value*> values;  ///< The value that each register holds.
  size_t instruction_count = 0;
  size_t loop_count = 0;
  TouchedSlots touched_slots;
};

/// A call that is in progress, and was not inlined.
struct CallSite {
  /// The path from the model to the module whose method runs, or empty if there is no simple one.
  std::string module() const;

  const JitNode& node;
  const CallSite* outer;  ///< It is null for a call from the model's entry.
  int64_t depth = outer ? outer->depth + 1 : 1;
};

/// The registers of one call.
class Frame {
 public:
  /// `caller` is null for the model's entry.
  explicit Frame(const Code& code, const CallSite* caller = nullptr)
      : code_(code), caller_(caller), registers_(code.values.size()) {}

  const Code& code() const { return code_; }
  const CallSite* caller() const { return caller_; }
  const IValue& read(Register from) const { return from < 0 ? code_.constants[~from] : registers_[from]; }
  void write(Register to, IValue value) { registers_[to] = std::move(value); }
  void release(const Instruction& done) {
    for (const Register dead : done.releases) registers_[dead] = IValue();
  }

 private:
  const Code& code_;
  const CallSite* caller_;
  std::vector<IValue> registers_;
};

}  // namespace relight
