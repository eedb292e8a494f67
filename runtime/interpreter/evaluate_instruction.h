#pragma once

#include "runtime/interpreter/code.h"

namespace relight {

/// The result of an instruction that has no blocks and calls no function: None, one value or a sequence of them.
IValue evaluate_instruction(const Instruction& instruction, Args inputs);

/// The results of a node without blocks or calls to functions, for these inputs.
std::vector<IValue> evaluate_node(const JitNode& node, Args inputs);

}  // namespace relight
