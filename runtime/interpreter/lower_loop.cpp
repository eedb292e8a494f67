#include "runtime/interpreter/lower_loop.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/support/limits.h"
#include "runtime/dispatch/number_formula.h"
#include "runtime/interpreter/number_host.h"

namespace relight {
namespace {

using Opcode = Instruction::Opcode;
using Service = NumberHost::Service;
using Statements = NumberCode::Block;
using Variable = NumberCode::Variable;
using RegisterSpan = std::span<const Register>;

/// The budget is looked at after this many instructions, which take some microseconds.
constexpr int64_t steps_per_checkpoint = 8192;

class Lowering {
 public:
  Lowering(const Code& source, LoweredLoop& result) : source_(source), result_(result), code_(result.code) {
    code_.services = NumberHost::services();
  }

  void resume(const Instruction& loop) {
    const Registers& state = loop.blocks[0].inputs;
    for (const Registers* entering : {&loop.reads, &state}) {
      for (const Register id : *entering) {
        if (number_type(id)) ask(Service::Enter, {place(id, id)}, variable_of(id));
      }
    }
    add_trips(loop, hold(read(state[0], DType::Long)), hold(code_.exprs.constant(true, DType::Bool)));
    std::ranges::for_each(loop.outputs, [&](Register id) { store(id); });
    ask(Service::Spend, {get(steps_)});
  }

 private:
  /// Returns nothing if the value stays in the frame.
  std::optional<DType> number_type(Register id) const {
    if (id < 0 && !source_.constants[~id].is_number()) return std::nullopt;
    switch ((id < 0 ? source_.constants[~id].type() : source_.values[id]->type())->kind()) {
      case TypeKind::Bool: return DType::Bool;
      case TypeKind::Int: return DType::Long;
      case TypeKind::Float: return DType::Double;
      default: return std::nullopt;
    }
  }

  Variable add_variable(DType dtype) {
    code_.variables.push_back(dtype);
    return static_cast<Variable>(code_.variables.size() - 1);
  }
  Variable variable_of(Register id) {
    const auto [known, is_new] = variables_.try_emplace(id);
    if (is_new) known->second = add_variable(number_type(id).value());
    return known->second;
  }
  Expr get(Variable variable) { return code_.exprs.input(variable, code_.variables[variable]); }
  void set(Variable variable, Expr value) {
    open_->emplace_back(NumberCode::Assign{variable, cast(value, code_.variables[variable]).id()});
  }
  /// A new variable with the present `value`.
  Variable hold(Expr value) {
    const Variable variable = add_variable(value.dtype());
    set(variable, value);
    return variable;
  }
  Expr integer(int64_t value) { return code_.exprs.constant(value, DType::Long); }
  /// Names the register `id` to the host, together with the type of the number in the register `number`.
  Expr place(Register id, Register number) { return integer(NumberHost::place(id, number_type(number).value())); }

  /// The statements that `add` adds.
  Statements nested(const std::function<void()>& add) {
    check_stack();
    Statements statements;
    Statements* const outer = std::exchange(open_, &statements);
    add();
    open_ = outer;
    return statements;
  }
  void branch(Expr condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
    NumberCode::If choice{condition.id(), nested(then), nested(otherwise)};
    open_->emplace_back(std::move(choice));
  }

  /// If the service cannot serve, `fallback` is interpreted. Without one, the program leaves.
  void ask(Service service, std::initializer_list<Expr> arguments, std::optional<Variable> answer = std::nullopt,
           const Instruction* fallback = nullptr) {
    NumberCode::Ask question{.service = static_cast<size_t>(service), .answer = answer};
    question.arguments.fill(integer(0).id());
    std::ranges::transform(arguments, question.arguments.begin(), &Expr::id);
    question.otherwise = fallback ? nested([&] { interpret(*fallback); }) : Statements{NumberCode::Leave()};
    open_->emplace_back(std::move(question));
  }

  Expr read(Register id, DType dtype) {
    if (number_type(id))
      return id < 0 ? code_.exprs.constant(source_.constants[~id].to_scalar(), dtype)
                    : cast(get(variable_of(id)), dtype);
    const Variable unboxed = add_variable(dtype);
    ask(Service::Read, {integer(NumberHost::place(id, dtype))}, unboxed);
    return get(unboxed);
  }
  Expr read(Register id) { return read(id, number_type(id).value()); }

  void write(Register id, Expr value) {
    if (number_type(id)) {
      set(variable_of(id), value);
    } else {
      ask(Service::Write, {integer(NumberHost::place(id, value.dtype())), value});
    }
  }

  /// Makes the frame hold what the register does.
  void store(Register id) {
    if (id >= 0 && number_type(id)) ask(Service::Write, {place(id, id), read(id)});
  }

  /// Reads all of `from` before it writes any of `to`.
  void copy(RegisterSpan from, RegisterSpan to) {
    std::vector<std::pair<Register, Variable>> numbers;
    Registers others;
    for (size_t i = 0; i < to.size(); ++i) {
      if (from[i] == to[i]) continue;
      if (const std::optional<DType> dtype = number_type(number_type(to[i]) ? to[i] : from[i])) {
        numbers.emplace_back(to[i], hold(read(from[i], *dtype)));
      } else {
        ask(Service::Push, {integer(from[i])});
        others.push_back(to[i]);
      }
    }
    for (const Register id : std::views::reverse(others)) ask(Service::Pop, {integer(id)});
    for (const auto& [id, variable] : numbers) write(id, get(variable));
  }

  void interpret(const Instruction& instruction) {
    std::ranges::for_each(instruction.reads, [&](Register id) { store(id); });
    ask(Service::Execute, {integer(std::ssize(result_.instructions))});
    result_.instructions.push_back(&instruction);
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      const Register id = instruction.outputs[i];
      if (is_used(instruction, i) && number_type(id)) ask(Service::Read, {place(id, id)}, variable_of(id));
    }
  }

  static bool is_used(const Instruction& instruction, size_t output) {
    return instruction.node->output(output)->has_uses();
  }

  void add(const Sequence& sequence) {
    for (const Instruction& instruction : sequence.instructions) {
      if (!add_compiled(instruction)) interpret(instruction);
    }
  }

  // These return false, having added nothing, if the instruction must be interpreted.
  bool add_compiled(const Instruction& instruction) {
    switch (instruction.opcode) {
      case Opcode::If: add_branches(instruction); return true;
      case Opcode::Loop: add_loop(instruction); return true;
      case Opcode::Copy: copy(instruction.inputs, instruction.outputs); return true;
      case Opcode::Uninitialized: return number_type(instruction.outputs[0]).has_value();
      case Opcode::Call: return add_formula(instruction) || add_list_access(instruction);
      default: return false;
    }
  }

  bool add_formula(const Instruction& call) {
    const NumberFormula* const formula = call.op->number_formula.get();
    const auto is_number = [&](Register id) { return number_type(id).has_value(); };
    if (!formula || !std::ranges::all_of(call.inputs, is_number) || !is_number(call.outputs[0])) return false;
    DType widest = DType::Bool;
    for (const Register id : call.inputs) widest = promote_types(widest, *number_type(id));
    std::vector<Expr> operands;
    for (const Register id : call.inputs) operands.push_back(read(id, widest));
    const auto compute = [&] { write(call.outputs[0], formula->value(operands)); };
    formula->domain ? branch((*formula->domain)(operands), compute, [&] { interpret(call); }) : compute();
    return true;
  }

  bool add_list_access(const Instruction& call) {
    const Registers& inputs = call.inputs;
    const Primitive primitive = call.op->traits.primitive;
    if (primitive == Primitive::ListLength && number_type(call.outputs[0])) {
      ask(Service::Length, {integer(inputs[0])}, variable_of(call.outputs[0]), &call);
    } else if (primitive == Primitive::ListItem) {
      const Register item = call.outputs[0];
      const Expr index = read(inputs[1], DType::Long);
      number_type(item) ? ask(Service::Number, {place(inputs[0], item), index}, variable_of(item), &call)
                        : ask(Service::Item, {integer(inputs[0]), index, integer(item)}, std::nullopt, &call);
    } else if (primitive == Primitive::SetListItem && number_type(inputs[2]) && !is_used(call, 0)) {
      ask(Service::SetNumber, {place(inputs[0], inputs[2]), read(inputs[1], DType::Long), read(inputs[2])}, {}, &call);
    } else if (primitive == Primitive::AppendToList && number_type(inputs[1]) && !is_used(call, 0)) {
      ask(Service::Append, {place(inputs[0], inputs[1]), read(inputs[1])}, std::nullopt, &call);
    } else {
      return false;
    }
    return true;
  }

  void add_branches(const Instruction& choice) {
    const auto take = [&](const Sequence& sequence) {
      add(sequence);
      copy(sequence.outputs, choice.outputs);
    };
    branch(read(choice.inputs[0], DType::Bool), [&] { take(choice.blocks[0]); }, [&] { take(choice.blocks[1]); });
  }

  void add_loop(const Instruction& loop) {
    copy(RegisterSpan(loop.inputs).subspan(2), RegisterSpan(loop.blocks[0].inputs).subspan(1));
    add_trips(loop, hold(integer(0)), hold(read(loop.inputs[1], DType::Bool)));
  }

  /// The inputs of the body hold what is carried.
  void add_trips(const Instruction& loop, Variable trip, Variable goes_on) {
    const Sequence& body = loop.blocks[0];
    const RegisterSpan carried = RegisterSpan(body.inputs).subspan(1);
    const Variable count = hold(read(loop.inputs[0], DType::Long));
    const auto add_trip = [&] {
      spend(1 + std::ssize(body.instructions));
      write(body.inputs[0], get(trip));
      add(body);
      set(goes_on, read(body.outputs[0], DType::Bool));
      copy(RegisterSpan(body.outputs).subspan(1), carried);
      set(trip, get(trip) + 1);
    };
    NumberCode::While trips{((get(trip) < get(count)) & get(goes_on)).id(), nested(add_trip)};
    open_->emplace_back(std::move(trips));
    copy(carried, loop.outputs);
  }

  void spend(int64_t steps) {
    set(steps_, get(steps_) + steps);
    const auto report = [&] {
      ask(Service::Spend, {get(steps_)});
      set(steps_, integer(0));
    };
    branch(get(steps_) >= steps_per_checkpoint, report, [] {});
  }

  const Code& source_;
  LoweredLoop& result_;
  NumberCode& code_;
  Statements* open_ = &code_.body;
  std::unordered_map<Register, Variable> variables_;
  Variable steps_ = add_variable(DType::Long);  ///< It counts the instructions that the budget has not been told of.
};

}  // namespace

LoweredLoop lower_loop(const Instruction& loop, const Code& code) {
  LoweredLoop result;
  Lowering(code, result).resume(loop);
  return result;
}

}  // namespace relight
