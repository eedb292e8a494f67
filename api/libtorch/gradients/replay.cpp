#include "api/libtorch/gradients/replay.h"

#include "api/libtorch/gradients/parts.h"
#include "api/method_call.h"
#include "ir/graph/graph_builder.h"
#include "ir/graph/reach.h"
#include "ir/schema/bind_call.h"
#include "runtime/dispatch/registry.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/keys/autograd/reverse.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/random/random.h"

namespace relight::libtorch {
namespace {

const std::string replay_method = "<replay>";

Tensor gradient_of_part(const IValue& result, int64_t part, const Tensor& seed, const Tensor& input,
                        bool creates_graph) {
  Tape& tape = *Tape::current();
  tape.ask();
  const Seed start{tape.read(parts_in(result).at(part)), seed};
  const Tensor gradient = gradients_at(tape, {start}, {{tape.read(input), input}}, creates_graph)[0];
  return gradient.defined() ? gradient : full(layout_for(input), 0, input.dtype());
}

const FunctionSchema& gradient_operator() {
  static const FunctionSchema& schema = []() -> const FunctionSchema& {
    Library library;
    library
        .builtin(
            "relight::gradient_of_part(Any result, int part, Tensor seed, Tensor input, bool create_graph) -> Tensor",
            gradient_of_part)
        .reads_history();
    library.install().release();
    return Dispatcher::instance().find("relight::gradient_of_part").schema;
  }();
  return schema;
}

/// A method of `root` that takes the arguments of `method`, and then those of a `Question`, and returns the answer.
const Function& define_replay(const Object& root, const MemberPath& method, CompilationUnit& unit) {
  auto graph = std::make_shared<Graph>();
  FunctionSchema schema = build_method_call(*graph, root, method);
  const GraphBuilder builder(graph->block());
  const FunctionSchema& callee = gradient_operator();
  Values operands = graph->outputs();
  for (const Argument& argument : std::span(callee.arguments).subspan(1, 3)) {
    schema.arguments.push_back({.name = fmt::format("<{}>", argument.name), .type = argument.type});
    operands.push_back(graph->block().add_input(argument.type));
  }
  operands.push_back(builder.constant(false));
  schema.results = callee.results;
  Value* gradient = builder.value(callee.name, operands, callee.results[0].type);
  gradient->node()->set_schema(&callee);
  graph->block().return_node()->replace_input(0, gradient);
  return unit.emplace_back(QualifiedName(QualifiedName(root.type->name()), replay_method), std::move(schema),
                           std::move(graph));
}

std::shared_ptr<const Model> with_replay(const Model& model, const MemberPath& method) {
  const Module& original = model.module();
  const auto unit = std::make_shared<CompilationUnit>();
  const std::shared_ptr<ClassType> type = original.type().clone();
  type->set_method(define_replay(*original.self, method, *unit));
  Module module{std::make_shared<Object>(*original.self), original.units};
  module.self->type = type;
  module.units.push_back(unit);
  return std::make_shared<const Model>(std::move(module), std::make_shared<Metadata>(), model.options());
}

bool may_draw(const Module& module, const std::string& method) {
  bool draws = false;
  const Reach reach(module, {method});
  for (const Function* function : reach.functions()) {
    for_each_node(function->graph().block(), [&](const JitNode* node) {
      draws = draws || (node->schema() && operator_of(*node)->traits.is_random);
    });
  }
  return draws;
}

/// Runs `action` with a generator of its own, and throws if that was drawn from.
IValue without_draws(const std::function<IValue()>& action) {
  const IValue generator = relight::call<"aten::Generator", IValue>();
  const IValue before = IValue::tuple(generator.to_object()->slots);
  IValue result = with_generator([&](Args /*generator*/) { return action(); })(as_args(generator));
  if (!equal(before, IValue::tuple(generator.to_object()->slots)))
    fail(ErrorKind::Unsupported, "gradients do not flow through a call that draws random numbers; call eval() first");
  return result;
}

}  // namespace

Tensor answer_on_tape(const Session& session, const Question& question) {
  const bool creates_graph = Modes::current().is_grad_enabled;
  const Module owner = session.snapshot({question.method.begin(), question.method.end() - 1});
  const Function& method = owner.type().method(question.method.back());
  std::vector<IValue> positional{deep_copy(owner.self, detach)};  // Parameters lose their marks.
  std::ranges::copy(question.inputs.positional, std::back_inserter(positional));
  const std::vector<IValue> arguments = bind_call(method.schema(), positional, question.inputs.keywords);

  const IValue result = without_draws([&] {
    const ScopedModes modes({.is_grad_enabled = true});
    return Interpreter().run(method.graph(), arguments);
  });
  return gradient_of_part(result, question.part, question.seed, question.input, creates_graph);
}

struct CompiledReplays::Replay {
  Replay(const std::shared_ptr<const Model>& model, const MemberPath& method)
      : original(model),
        session(with_replay(*model, method)),
        may_draw(libtorch::may_draw(session.model()->optimized(), replay_method)) {}

  std::weak_ptr<const Model> original;
  Session session;
  bool may_draw;
};

std::shared_ptr<CompiledReplays::Replay> CompiledReplays::replay_for(const std::shared_ptr<const Model>& model,
                                                                     const MemberPath& method) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Replay>& replay = replays_[method];
  if (!replay || replay->original.lock() != model) replay = std::make_shared<Replay>(model, method);
  return replay;
}

Tensor CompiledReplays::answer(const std::shared_ptr<const Model>& model, Question question) {
  const ScopedValue<Tape*> no_tape(ThreadState::current().tape, nullptr);
  const LocalKeys no_keys({});
  const std::shared_ptr<Replay> replay = replay_for(model, question.method);
  Keywords& keywords = question.inputs.keywords;
  keywords.insert(keywords.end(), {{"<part>", question.part}, {"<seed>", question.seed}, {"<input>", question.input}});
  const auto run = [&] { return replay->session.call({replay_method}, question.inputs); };
  return (replay->may_draw ? without_draws(run) : run()).to_tensor();
}

}  // namespace relight::libtorch
