#include "runtime/interpreter/interpreter.h"

#include <algorithm>
#include <ranges>

#include "ir/budget.h"
#include "ir/graph/module.h"
#include "runtime/capture/roll_loop.h"
#include "runtime/interpreter/evaluate_instruction.h"
#include "runtime/interpreter/hot_loops.h"
#include "runtime/interpreter/memory_census.h"
#include "runtime/keys/capture.h"
#include "runtime/plan/observer.h"
#include "runtime/regions.h"

namespace relight {

struct Interpreter::Program {
  Program(const Graph& graph, RegionCompiler* compiler)
      : graph(graph),
        code(graph),
        regions(compiler ? std::make_unique<Regions>(code, *compiler) : nullptr),
        hot_loops(compiler ? std::make_unique<HotLoops>(code, *compiler) : nullptr) {}

  const Graph& graph;
  Code code;
  std::unique_ptr<Regions> regions;
  std::unique_ptr<HotLoops> hot_loops;
};

namespace {

using Opcode = Instruction::Opcode;
using Arguments = boost::container::small_vector<IValue, 8>;

/// Capture computes a loop over numbers once for all calls, unless it takes more instructions than this.
constexpr int64_t most_folded_steps = 1 << 18;

Args span_of(const Arguments& arguments) { return {arguments.data(), arguments.size()}; }

/// Code that was not inlined serves many modules, so only the calls in progress can tell which one runs.
Location with_module(Location location, const Frame& frame) {
  if (frame.caller() && location.scope && !location.scope->caller)
    location.scope = std::make_shared<Scope>(Scope{location.scope->function, frame.caller()->module()});
  return location;
}

/// The location of the nodes that capturing `node` will record. They count as inlined from a function with its
/// operator's name.
Location within(const JitNode& node, const Frame& frame) {
  const Location outer = with_module(node.location, frame);
  const std::string module = outer.scope ? outer.scope->module : "";
  return {outer.range, std::make_shared<Scope>(Scope{node.kind().str(), module, outer.scope, outer.range})};
}

/// Adds the operator, the place and the tensor arguments to an error.
void explain(Error& error, const Instruction& instruction, Args inputs, const Frame& frame) {
  const JitNode& node = *instruction.node;
  const bool is_raised_by_model = instruction.op && instruction.op->traits.has_effects;
  if ((instruction.op && !is_raised_by_model) || node.is_unresolved()) error.add_subject(node.kind().str());
  with_module(node.location, frame).annotate(error);
  for (size_t i = 0; instruction.op && i < instruction.op->schema.arguments.size(); ++i) {
    if (!inputs[i].is_tensor()) continue;
    const std::string& label = inputs[i].to_tensor().storage()->label;
    error.add_note(fmt::format("{:7} {}{}", instruction.op->schema.arguments[i].name + ":", inputs[i],
                               label.empty() ? "" : ", from " + label));
  }
}

/// Returns null if capture may try the instruction.
const char* why_uncapturable(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::Call: return instruction.op->traits.ends_region ? only_interpreted : nullptr;
    case Opcode::ContainerIndex: return "it chooses a submodule while the model runs";
    case Opcode::CallFunction:
    case Opcode::CallMethod: return "the call was not inlined, so its callee is compiled on its own";
    case Opcode::WrittenConstant: return "it is a constant that the model writes to";
    default: return nullptr;
  }
}

/// One call of one graph.
class Execution {
 public:
  Execution(Frame& frame, Interpreter& interpreter, const Interpreter::Program& program,
            MemoryCensus::Schedule& schedule)
      : frame_(frame), interpreter_(&interpreter), regions_(program.regions.get()), observer_(Observer::current()) {
    if (!observer_) hot_loops_ = program.hot_loops.get();  // An observer sees each node.
    if (BudgetScope::caps_memory()) census_.emplace(schedule);
  }
  /// Runs without plans, and calls no functions.
  explicit Execution(Frame& frame) : frame_(frame) {}
  /// Runs under `capture`, where it calls no functions.
  Execution(Frame& frame, Capture& capture, CapturedLoops& loops, MemoryCensus::Schedule& schedule)
      : frame_(frame), capture_(&capture), loops_(&loops) {
    if (BudgetScope::caps_memory()) census_.emplace(schedule);
  }

  void run(const Sequence& sequence) {
    for (size_t next = 0; next < sequence.instructions.size();) {
      const auto [end, is_done, fallback] = regions_ ? regions_->run(sequence, next, frame_, observer_ != nullptr)
                                                     : Regions::Outcome{sequence.instructions.size(), false};
      const bool is_reported = observer_ && fallback.reason;
      if (is_reported) observer_->enter_fallback(fallback);
      for (; next < end && !is_done; ++next) execute(sequence.instructions[next]);
      if (is_reported) observer_->leave_fallback();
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
    if (census_) census_->take(frame_);
    frame_.release(instruction);
  }

  /// Calls `__exit__` for the `with` blocks that an error is leaving.
  void exit_open_blocks() {
    for (const auto& [entry, manager] : std::views::reverse(managers_)) {
      try {
        call(*entry, manager.to_object()->type->method("__exit__"), std::array<IValue, 4>{manager});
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
    Arguments state = read(instruction.inputs);
    const IValue count = state[0];
    state.erase(state.begin());  // The condition is left, and then what is carried.
    int64_t trip = 0;
    if (capture_ && count.is_variable()) {
      if (roll(instruction, count.to_size(), trip, state)) return;
      if (!loops_->may_unroll(instruction, count.to_size().hint()))
        throw Obstacle(*instruction.node, "the loop's count keeps changing, so its body is compiled on its own");
      capture_->set_location(within(*instruction.node, frame_));
    }
    const int64_t trips = count.to_int();
    const size_t most_captured = capture_ ? capture_->size() + Limits::current().unrolled_calls : 0;
    const int64_t most_folded = steps_ + most_folded_steps;
    int64_t counted = steps_;
    for (; trip < trips && state[0].to_bool(); ++trip) {
      if (capture_ && capture_->size() > most_captured)
        throw Obstacle(*instruction.node, "the loop is too long to unroll, so its body is compiled on its own");
      if (capture_ && loops_->may_refuse() && instruction.is_on_numbers && steps_ > most_folded)
        throw Obstacle(*instruction.node, "it is a long loop over numbers, which becomes machine code of its own");
      state[0] = trip;
      write(body.inputs, span_of(state));
      if (hot_loops_ && instruction.is_on_numbers &&
          hot_loops_->is_compiled_after(instruction, steps_ - std::exchange(counted, steps_))) {
        finish_compiled(instruction);
        return;
      }
      spend(1 + std::ssize(body.instructions));
      run(body);
      state = read(body.outputs);
    }
    if (hot_loops_ && instruction.is_on_numbers) hot_loops_->is_compiled_after(instruction, steps_ - counted);
    write(instruction.outputs, span_of(state).subspan(1));
  }

  /// Tries to capture the trips as one body, and else leaves those from `trip` on to be made. The first may be unrolled
  /// in any case, since it often starts from None, or from a tensor of another layout.
  bool roll(const Instruction& loop, Size count, int64_t& trip, Arguments& state) {
    const Sequence& body = loop.blocks[0];
    // The guard on the count may leave it a single value.
    while (loops_->may_roll(loop) && state[0].to_bool() && count > trip && count.is_variable()) {
      capture_->set_location(within(*loop.node, frame_));
      const auto [outcome, results] = roll_loop({loop, frame_, trip, count, span_of(state).subspan(1)}, *loops_);
      if (outcome == RolledLoop::Outcome::Rolled) write(loop.outputs, results);
      if (outcome != RolledLoop::Outcome::Unsettled || trip > 0) return outcome == RolledLoop::Outcome::Rolled;
      state[0] = trip++;
      write(body.inputs, span_of(state));
      run(body);
      state = read(body.outputs);
    }
    return false;
  }

  void spend(int64_t steps) {
    checkpoint(steps);
    steps_ += steps;
  }

  void finish_compiled(const Instruction& loop) {
    const auto execute_one = [this](const Instruction& instruction) {
      checkpoint(0);  // It may take long, as sorting a list does.
      execute(instruction);
    };
    const auto spend_steps = [this](int64_t steps) {
      spend(steps);
      if (census_) census_->take(frame_);
    };
    hot_loops_->finish(loop, frame_, {execute_one, spend_steps});
  }

  IValue apply(const Instruction& instruction) {
    const Arguments inputs = read(instruction.inputs);
    if (capture_) {
      if (const char* reason = why_uncapturable(instruction)) throw Obstacle(*instruction.node, reason);
      if (instruction.op) capture_->set_location(within(*instruction.node, frame_));
      if (std::optional<IValue> joined = loops_->intercept(instruction, span_of(inputs))) return std::move(*joined);
    }
    if (capture_ && instruction.op) return unless_length_changes(instruction, apply(instruction, inputs));
    if (!observer_) return apply(instruction, inputs);
    observer_->before_node(*instruction.node, span_of(inputs));
    IValue result = apply(instruction, inputs);
    observer_->after_node(*instruction.node, with_module(instruction.node->location, frame_), span_of(inputs), result);
    return result;
  }

  /// Splitting a tensor into its items unrolls it, as a loop over them would.
  IValue unless_length_changes(const Instruction& instruction, IValue result) const {
    const bool is_split = instruction.op->kind != OperatorKind::Builtin && result.is(IValue::Kind::List);
    if (is_split && !loops_->may_unroll(instruction, std::ssize(result.items())))
      throw Obstacle(*instruction.node, "the length of the list that it returns keeps changing");
    return result;
  }

  IValue apply(const Instruction& instruction, const Arguments& inputs) {
    try {
      if (instruction.opcode == Opcode::CallMethod) return call_method(*instruction.node, span_of(inputs));
      if (instruction.opcode != Opcode::CallFunction) return evaluate_instruction(instruction, span_of(inputs));
      const Type& callee = *instruction.node->input()->type();
      check(callee.callee() != nullptr, "the function {} is not defined", callee.name());
      return call(*instruction.node, *callee.callee(), span_of(inputs).subspan(1));
    } catch (Error& error) {
      explain(error, instruction, span_of(inputs), frame_);
      throw;
    } catch (const NeedsData& stop) {
      throw Obstacle(*instruction.node, stop.reason);
    }
  }

  IValue call(const JitNode& node, const Function& callee, Args inputs) const {
    const CallSite site{node, frame_.caller()};
    check_limit(&Limits::call_depth, site.depth + 1, "the depth of calls");
    check_stack();
    return interpreter_->run(interpreter_->prepare(callee.graph()), inputs, &site);
  }

  IValue call_method(const JitNode& node, Args inputs) {
    if (closes_with(node) && !managers_.empty()) managers_.pop_back();
    IValue result = call(node, inputs[0].to_object()->type->method(node.s(attr::name)), inputs);
    if (opens_with(node)) managers_.emplace_back(&node, inputs[0]);
    return result;
  }

  Frame& frame_;
  Capture* capture_ = nullptr;
  CapturedLoops* loops_ = nullptr;
  Interpreter* interpreter_ = nullptr;
  Regions* regions_ = nullptr;
  HotLoops* hot_loops_ = nullptr;
  int64_t steps_ = 0;  ///< It counts the instructions of all trips of all loops so far.
  Observer* observer_ = nullptr;
  /// The call of `__enter__` and its object for each open `with` block, from the outermost.
  std::vector<std::pair<const JitNode*, IValue>> managers_;
  std::optional<MemoryCensus> census_;
};

/// Tells the observer of the start and the end of a call.
class ObservedCall {
 public:
  explicit ObservedCall(const Graph& graph) {
    if (observer_) observer_->enter(graph);
  }
  ObservedCall(const ObservedCall&) = delete;
  ObservedCall& operator=(const ObservedCall&) = delete;
  ~ObservedCall() {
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

IValue Interpreter::run(Program& program, Args inputs, const CallSite* caller) {
  const Sequence& body = program.code.body;
  check(inputs.size() == body.inputs.size(), "expected {} inputs, but got {}", body.inputs.size(), inputs.size());
  checkpoint(static_cast<int64_t>(program.code.instruction_count));
  const ObservedCall observed(program.graph);
  Frame frame(program.code, caller);
  Execution execution(frame, *this, program, census_schedule_);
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

void interpret(std::span<const Instruction> instructions, Frame& frame) {
  Execution execution(frame);
  for (const Instruction& instruction : instructions) execution.execute(instruction);
}

void CapturedExecution::execute(const Instruction& instruction) {
  Execution(frame_, capture_, loops_, census_schedule_).execute(instruction);
}

}  // namespace relight
