#include "runtime/interpreter/evaluate_instruction.h"

#include <algorithm>

#include "ir/budget.h"
#include "ir/values/class_type.h"

namespace relight {
namespace {

using Opcode = Instruction::Opcode;

int64_t wrap_index(int64_t index, size_t size) {
  const auto count = static_cast<int64_t>(size);
  check(index >= -count && index < count, "index {} is out of range for {} items", index, count);
  return index < 0 ? index + count : index;
}

IValue container_member(Object& container, const IValue& key) {
  if (key.is(IValue::Kind::String)) return container.attribute(key.to_str());
  size_t count = 0;
  while (container.type->find_slot(std::to_string(count))) ++count;
  return container.attribute(std::to_string(wrap_index(key.to_int(), count)));
}

/// Whether kernels can take `value` for a `type`. They check the kinds of values as they read them, but take None for
/// an undefined tensor, and walk lists to any depth.
bool is_safe_as(const IValue& value, const Type& type) {
  const bool is_sequence = value.is(IValue::Kind::List) || value.is(IValue::Kind::Tuple);
  if (!is_sequence && !value.is_none()) return true;
  if (type.is(TypeKind::Optional)) return value.is_none() || is_safe_as(value, *type.element());
  if (!type.is(TypeKind::List)) return type.kind() < TypeKind::Bool || type.kind() > TypeKind::Tensor;
  const Type& element = *type.element();
  return is_sequence && (element.is(TypeKind::Variable) || std::ranges::all_of(value.items(), [&](const IValue& item) {
                           return is_safe_as(item, element);
                         }));
}

/// Throws if the lists and tuples in `value` nest too deep for the dispatcher, which walks them, or hold themselves.
void check_nesting(const IValue& value) {
  if (!value.is(IValue::Kind::List) && !value.is(IValue::Kind::Tuple)) return;
  const Nested nested;
  for (const IValue& item : value.items()) check_nesting(item);
}

/// The compiler has checked the types, but `unchecked_cast` and `uninitialized` let code lie about them.
IValue call_checked(const Operator& op, Args inputs) {
  for (size_t i = 0; i < op.schema.arguments.size(); ++i) {
    const Argument& formal = op.schema.arguments[i];
    if (!is_safe_as(inputs[i], *formal.type))
      fail("'{}' must be {}, which its value is not", formal.name, annotation(*formal.type));
    if (op.kind != OperatorKind::Builtin && formal.type->is(TypeKind::Any)) check_nesting(inputs[i]);
  }
  if (op.kind != OperatorKind::Builtin) checkpoint();
  return op.call(inputs);
}

IValue& slot_of(const IValue& owner, size_t slot) {
  Object& object = *owner.to_object();
  check(slot < object.slots.size(), "an object of the class {} is used as one of another", object.type->name());
  return object.slots[slot];
}

}  // namespace

IValue evaluate_instruction(const Instruction& instruction, Args inputs) {
  const JitNode& node = *instruction.node;
  switch (instruction.opcode) {
    case Opcode::Call: return call_checked(*instruction.op, inputs);
    case Opcode::Copy: return inputs[0];
    case Opcode::Uninitialized: return {};
    case Opcode::WrittenConstant: return node.ival(attr::value);
    case Opcode::MakeList: return IValue::list(node.output()->type()->element(), {inputs.begin(), inputs.end()});
    case Opcode::MakeTuple: {
      const TypePtr& type = node.output()->type();
      return std::make_shared<const Tuple>(
          Tuple{{inputs.begin(), inputs.end()}, type->name().empty() ? nullptr : type});
    }
    case Opcode::MakeDict: {
      const auto dict = std::make_shared<Dict>(node.output()->type()->parts()[0], node.output()->type()->parts()[1]);
      for (size_t i = 0; i < inputs.size(); i += 2) dict->set(inputs[i], inputs[i + 1]);
      return dict;
    }
    case Opcode::MakeObject:
      return std::make_shared<Object>(std::static_pointer_cast<const ClassType>(node.output()->type()));
    case Opcode::Unpack: {
      const std::vector<IValue>& items = inputs[0].items();
      check(items.size() == node.outputs().size(), "{} names cannot unpack a list of {} items", node.outputs().size(),
            items.size());
      return items.size() == 1 ? items[0] : inputs[0];
    }
    case Opcode::TupleIndex: return inputs[0].items()[wrap_index(inputs[1].to_int(), inputs[0].items().size())];
    case Opcode::GetAttr: return slot_of(inputs[0], instruction.slot);
    case Opcode::SetAttr: return slot_of(inputs[0], instruction.slot) = inputs[1];
    case Opcode::ContainerIndex: return container_member(*inputs[0].to_object(), inputs[1]);
    case Opcode::IsInstance: return has_type(inputs[0], *node.ty(attr::type));
    default:
      fail(ErrorKind::Unsupported, "{}",
           node.is_unresolved() ? node.s(attr::reason) : node.kind().str() + " cannot be interpreted");
  }
}

std::vector<IValue> evaluate_node(const JitNode& node, Args inputs) {
  const IValue result = evaluate_instruction(instruction_for(node), inputs);
  if (node.outputs().size() == 1) return {result};
  return node.outputs().empty() ? std::vector<IValue>() : result.items();
}

}  // namespace relight
