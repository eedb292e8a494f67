#include "runtime/interpreter/code.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/graph/attribute_path.h"
#include "ir/graph/module.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

using Opcode = Instruction::Opcode;

Opcode opcode_of(const JitNode& node) {
  static const std::unordered_map<Symbol, Opcode> opcodes{{prim::if_, Opcode::If},
                                                          {prim::loop, Opcode::Loop},
                                                          {prim::unchecked_cast, Opcode::Copy},
                                                          {prim::uninitialized, Opcode::Uninitialized},
                                                          {prim::list_construct, Opcode::MakeList},
                                                          {prim::tuple_construct, Opcode::MakeTuple},
                                                          {prim::dict_construct, Opcode::MakeDict},
                                                          {prim::create_object, Opcode::MakeObject},
                                                          {prim::list_unpack, Opcode::Unpack},
                                                          {prim::tuple_unpack, Opcode::Unpack},
                                                          {prim::tuple_index, Opcode::TupleIndex},
                                                          {prim::get_attr, Opcode::GetAttr},
                                                          {prim::set_attr, Opcode::SetAttr},
                                                          {prim::container_index, Opcode::ContainerIndex},
                                                          {prim::call_function, Opcode::CallFunction},
                                                          {prim::call_method, Opcode::CallMethod},
                                                          {prim::isinstance, Opcode::IsInstance},
                                                          {prim::constant, Opcode::WrittenConstant}};
  if (node.schema()) return Opcode::Call;
  const auto found = opcodes.find(node.kind());
  return found == opcodes.end() || node.is_unresolved() ? Opcode::Unsupported : found->second;
}

bool is_on_numbers(const Instruction& instruction) {
  if (instruction.op) return instruction.op->kind == OperatorKind::Builtin;
  return std::ranges::all_of(instruction.blocks, [](const Sequence& block) {
    return std::ranges::all_of(block.instructions, &Instruction::is_on_numbers);
  });
}

class Assembler {
 public:
  Assembler(const Graph& graph, Code& code) : code_(code), registers_(graph.value_count()) {}

  /// Adds to `outer_reads` the registers from before the block that it reads.
  Sequence assemble(const Block& block, Registers& outer_reads) {
    const auto first_own = static_cast<Register>(code_.values.size());
    Sequence sequence{.inputs = define(block.inputs())};
    for (const JitNode* node : block.nodes()) {
      if (node->is_a(prim::constant) && !node->has_attribute(attr::written)) {
        const IValue* value = constant_of(node->output());
        registers_[node->output()->id()] = ~static_cast<Register>(code_.constants.size());
        code_.constants.push_back(value ? *value : IValue());
      } else {
        sequence.instructions.push_back(assemble(*node));
      }
    }
    sequence.outputs = lookup(block.outputs());

    std::unordered_set<Register> live(sequence.outputs.begin(), sequence.outputs.end());
    for (Instruction& instruction : std::views::reverse(sequence.instructions)) {
      for (const Registers* touched : {&instruction.outputs, &instruction.reads}) {
        for (const Register id : *touched) {
          if (live.insert(id).second && id >= first_own) instruction.releases.push_back(id);
        }
      }
    }
    std::ranges::copy_if(live, std::back_inserter(outer_reads), [&](Register id) { return id < first_own; });
    return sequence;
  }

 private:
  Instruction assemble(const JitNode& node) {
    Instruction instruction = instruction_for(node);
    instruction.inputs = lookup(node.inputs());
    instruction.number = code_.instruction_count++;
    Registers& reads = instruction.reads = instruction.inputs;
    for (const Block* block : node.blocks()) instruction.blocks.push_back(assemble(*block, reads));
    instruction.inner_count = code_.instruction_count - instruction.number - 1;
    instruction.is_on_numbers = is_on_numbers(instruction);
    if (instruction.opcode == Opcode::Loop) instruction.slot = code_.loop_count++;
    std::erase_if(reads, [](Register id) { return id < 0; });
    std::ranges::sort(reads);
    reads.erase(std::ranges::unique(reads).begin(), reads.end());
    instruction.outputs = define(node.outputs());

    const bool touches_slot = instruction.opcode == Opcode::GetAttr || instruction.opcode == Opcode::SetAttr;
    if (const ClassType* type = touches_slot ? node.input()->type()->as_class() : nullptr) {
      instruction.slot = type->slot(node.s(attr::name));
      std::vector<size_t>& slots = code_.touched_slots[type->name()];
      if (std::ranges::count(slots, instruction.slot) == 0) slots.push_back(instruction.slot);
    }
    return instruction;
  }

  Registers define(const Values& values) {
    for (const Value* value : values) {
      registers_[value->id()] = static_cast<Register>(code_.values.size());
      code_.values.push_back(value);
    }
    return lookup(values);
  }

  Registers lookup(const Values& values) const {
    Registers result;
    for (const Value* value : values) result.push_back(registers_[value->id()]);
    return result;
  }

  Code& code_;
  Registers registers_;
};

}  // namespace

Instruction instruction_for(const JitNode& node) {
  return {.opcode = opcode_of(node), .node = &node, .op = operator_of(node)};
}

Code::Code(const Graph& graph) {
  Registers constants_read;
  body = Assembler(graph, *this).assemble(graph.block(), constants_read);
}

std::string CallSite::module() const {
  constexpr std::string_view self = "self";
  std::string caller = outer ? outer->module() : std::string(self);
  if (!node.is_a(prim::call_method)) return caller;
  const std::string callee = attribute_path(*node.input());
  return caller.empty() || callee.empty() ? "" : caller + callee.substr(self.size());
}

}  // namespace relight
