#include "runtime/interpreter/interpreter.h"

#include <algorithm>
#include <ranges>

#include "ir/budget.h"
#include "ir/graph/attribute_path.h"
#include "ir/graph/module.h"
#include "runtime/interpreter/memory_census.h"
#include "runtime/keys/capture.h"
#include "runtime/plan/observer.h"
#include "runtime/regions.h"

namespace relight {

struct Interpreter::Program {
  Program(const Graph& graph, RegionCompiler* compiler)
      : graph(graph), code(graph), regions(compiler ? std::make_unique<Regions>(code, *compiler) : nullptr) {}

  const Graph& graph;
  Code code;
  std::unique_ptr<Regions> regions;
};

namespace {

using Opcode = Instruction::Opcode;
using Arguments = boost::container::small_vector<IValue, 8>;

thread_local int call_depth = 0;

Args span_of(const Arguments& arguments) { return {arguments.data(), arguments.size()}; }

/// A call of a method that is in progress on this thread, and was not inlined.
class MethodCall {
 public:
  explicit MethodCall(const JitNode& node) : node_(node), outer_(std::exchange(innermost, this)) {}
  MethodCall(const MethodCall&) = delete;
  MethodCall& operator=(const MethodCall&) = delete;
  ~MethodCall() { innermost = outer_; }

  /// The path from the model to the module that was called, or empty if there is no simple one.
  std::string module() const {
    constexpr std::string_view self = "self";
    const std::string caller = outer_ ? outer_->module() : std::string(self);
    const std::string callee = attribute_path(*node_.input());
    return caller.empty() || callee.empty() ? "" : caller + callee.substr(self.size());
  }

  static inline thread_local const MethodCall* innermost = nullptr;

 private:
  const JitNode& node_;
  const MethodCall* outer_;
};

/// Code that was not inlined serves many modules, so only the calls in progress can tell which one runs.
Location with_module(Location location) {
  if (MethodCall::innermost && location.scope && !location.scope->caller)
    location.scope = std::make_shared<Scope>(Scope{location.scope->function, MethodCall::innermost->module()});
  return location;
}

/// For the nodes that capturing `node` will record, which count as inlined from a function with its operator's name.
Location within(const JitNode& node) {
  const Location outer = with_module(node.location);
  const std::string module = outer.scope ? outer.scope->module : "";
  return {outer.range, std::make_shared<Scope>(Scope{node.kind().str(), module, outer.scope, outer.range})};
}

/// Adds the operator, the place and the tensor arguments to an error.
void explain(Error& error, const Instruction& instruction, Args inputs) {
  const JitNode& node = *instruction.node;
  const bool is_raised_by_model = instruction.op && instruction.op->traits.has_effects;
  if ((instruction.op && !is_raised_by_model) || node.is_unresolved()) error.add_subject(node.kind().str());
  with_module(node.location).annotate(error);
  for (size_t i = 0; instruction.op && i < instruction.op->schema.arguments.size(); ++i) {
    if (!inputs[i].is_tensor()) continue;
    const std::string& label = inputs[i].to_tensor().storage()->label;
    error.add_note(fmt::format("{:7} {}{}", instruction.op->schema.arguments[i].name + ":", inputs[i],
                               label.empty() ? "" : ", from " + label));
  }
}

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

/// The result of an instruction that has no blocks and calls no function: None, one value or a sequence of them.
IValue evaluate(const Instruction& instruction, Args inputs) {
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

/// One call of one graph.
class Execution {
 public:
  /// Without an `interpreter`, it runs under capture.
  Execution(Frame& frame, Interpreter* interpreter, Regions* regions)
      : frame_(frame),
        interpreter_(interpreter),
        regions_(regions),
        observer_(interpreter ? Observer::current() : nullptr) {}

  void run(const Sequence& sequence) {
    for (size_t next = 0; next < sequence.instructions.size();) {
      const auto [end, is_done] =
          regions_ ? regions_->run(sequence, next, frame_) : Regions::Outcome{sequence.instructions.size(), false};
      for (; next < end && !is_done; ++next) execute(sequence.instructions[next]);
      next = end;
    }
  }

  void execute(const Instruction& instruction) {
    if (instruction.opcode == Opcode::If) {
      check_stack();
      const Sequence& branch = instruction.blocks[frame_.read(instruction.inputs[0]).to_bool() ? 0 : 1];
      run(branch);
      write(instruction.outputs, span_of(read(branch.outputs)));
    } else if (instruction.opcode == Opcode::Loop) {
      loop(instruction);
    } else if (IValue result = apply(instruction); instruction.outputs.size() == 1) {
      frame_.write(instruction.outputs[0], std::move(result));
    } else if (!instruction.outputs.empty()) {
      write(instruction.outputs, result.items());
    }
    if (caps_memory_) take_census(frame_);
    frame_.release(instruction);
  }

  /// Calls `__exit__` for the `with` blocks that an error is leaving.
  void exit_open_blocks() {
    for (const IValue& manager : std::views::reverse(managers_)) {
      try {
        interpreter_->run(manager.to_object()->type->method("__exit__").graph(), std::array<IValue, 4>{manager});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as in PyTorch, the first error is the one to report.
      }
    }
  }

  Arguments read(const Registers& registers) const {
    Arguments values;
    for (const Register id : registers) values.push_back(frame_.read(id));
    return values;
  }

  void write(const Registers& registers, Args values) {
    for (size_t i = 0; i < registers.size(); ++i) frame_.write(registers[i], values[i]);
  }

 private:
  void loop(const Instruction& instruction) {
    check_stack();
    const Sequence& body = instruction.blocks[0];
    Arguments state = read(instruction.inputs);  // The condition, then what is carried.
    const int64_t trips = state[0].to_int();
    state.erase(state.begin());
    const size_t most_captured = interpreter_ ? 0 : Capture::current().size() + Limits::current().unrolled_calls;
    for (int64_t trip = 0; trip < trips && state[0].to_bool(); ++trip) {
      if (!interpreter_ && Capture::current().size() > most_captured) throw Obstacle(*instruction.node);
      checkpoint(1 + std::ssize(body.instructions));
      state[0] = trip;
      write(body.inputs, span_of(state));
      run(body);
      state = read(body.outputs);
    }
    write(instruction.outputs, span_of(state).subspan(1));
  }

  IValue apply(const Instruction& instruction) {
    const Arguments inputs = read(instruction.inputs);
    if (!interpreter_) {
      if (ends_region(instruction)) throw Obstacle(*instruction.node);
      if (instruction.op) Capture::current().set_location(within(*instruction.node));
    }
    if (!observer_) return apply(instruction, inputs);
    observer_->before_node(*instruction.node, span_of(inputs));
    IValue result = apply(instruction, inputs);
    observer_->after_node(*instruction.node, with_module(instruction.node->location), span_of(inputs), result);
    return result;
  }

  IValue apply(const Instruction& instruction, const Arguments& inputs) {
    try {
      if (instruction.opcode == Opcode::CallMethod) return call_method(*instruction.node, span_of(inputs));
      if (instruction.opcode != Opcode::CallFunction) return evaluate(instruction, span_of(inputs));
      const Type& callee = *instruction.node->input()->type();
      check(callee.callee() != nullptr, "the function {} is not defined", callee.name());
      return interpreter_->run(callee.callee()->graph(), span_of(inputs).subspan(1));
    } catch (Error& error) {
      explain(error, instruction, span_of(inputs));
      throw;
    } catch (const NeedsData&) {
      throw Obstacle(*instruction.node);
    }
  }

  IValue call_method(const JitNode& node, Args inputs) {
    const MethodCall call(node);
    if (closes_with(node) && !managers_.empty()) managers_.pop_back();
    IValue result = interpreter_->run(inputs[0].to_object()->type->method(node.s(attr::name)).graph(), inputs);
    if (opens_with(node)) managers_.push_back(inputs[0]);
    return result;
  }

  static bool ends_region(const Instruction& instruction) {
    return instruction.op ? instruction.op->traits.ends_region : instruction.opcode >= Opcode::ContainerIndex;
  }

  Frame& frame_;
  Interpreter* interpreter_;
  Regions* regions_;
  Observer* observer_;
  std::vector<IValue> managers_;  ///< Those of the `with` blocks that are open, from the outermost.
  bool caps_memory_ = BudgetScope::caps_memory();
};

/// Bounds the depth of calls, and tells the observer of them.
class CallScope {
 public:
  CallScope(const Graph& graph, bool is_compiled) {
    if (call_depth > 0) {
      check_limit(&Limits::call_depth, call_depth + 1, "the depth of calls");
      check_stack();
    }
    if (observer_) observer_->enter(graph, is_compiled);
    ++call_depth;
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() {
    --call_depth;
    if (observer_) observer_->leave();
  }

 private:
  Observer* observer_ = Observer::current();
};

}  // namespace

Interpreter::Interpreter(RegionCompiler* compiler) : compiler_(compiler) {}

Interpreter::~Interpreter() = default;

Interpreter::Program& Interpreter::prepare(const Graph& graph) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Program>& program = programs_[&graph];
  if (!program) program = std::make_unique<Program>(graph, compiler_);
  return *program;
}

IValue Interpreter::run(Program& program, Args inputs) {
  const Sequence& body = program.code.body;
  check(inputs.size() == body.inputs.size(), "expected {} inputs, but got {}", body.inputs.size(), inputs.size());
  checkpoint(static_cast<int64_t>(program.code.instruction_count));
  const CallScope scope(program.graph, program.regions != nullptr);
  Frame frame(program.code);
  Execution execution(frame, this, program.regions.get());
  execution.write(body.inputs, inputs);
  try {
    execution.run(body);
  } catch (...) {
    execution.exit_open_blocks();
    throw;
  }
  const Arguments outputs = execution.read(body.outputs);
  return outputs.size() == 1 ? outputs[0] : IValue::tuple({outputs.begin(), outputs.end()});
}

void execute_captured(const Instruction& instruction, Frame& frame) {
  Execution(frame, nullptr, nullptr).execute(instruction);
}

std::vector<IValue> evaluate_node(const JitNode& node, Args inputs) {
  const IValue result = evaluate(instruction_for(node), inputs);
  if (node.outputs().size() == 1) return {result};
  return node.outputs().empty() ? std::vector<IValue>() : result.items();
}

}  // namespace relight
