#include "api/libtorch/gradients/recorded_call.h"

#include <algorithm>

#include "api/libtorch/gradients/history.h"
#include "api/libtorch/gradients/parts.h"
#include "runtime/ops/functional.h"

namespace relight::libtorch {
namespace {

Tensor marked(const Tensor& tensor) {
  Tensor leaf = detach(tensor);
  leaf.set_requires_grad(true);
  return leaf;
}

/// A call of a method, whose operands are the parts of its inputs.
class RecordedCall : public SavedCall {
 public:
  /// It is made before the call, under a `Recording`.
  RecordedCall(const Session& session, std::shared_ptr<CompiledReplays> replays, MemberPath method,
               const Inputs& inputs)
      : SavedCall{&operator_},
        model_(session.model()),
        replays_(std::move(replays)),
        method_(std::move(method)),
        inputs_(map_parts(inputs, clone)) {
    if (model_->has_state()) state_.emplace(session);
    for_each_part(inputs_, [&](const Tensor& part) { arguments.emplace_back(part); });  // So their history stays.
  }

  /// The inputs as they were. They have the history of the program's.
  const Inputs& inputs() const { return inputs_; }

 private:
  Tensor differentiate(const Backward& request) const {
    const bool creates_graph = Modes::current().is_grad_enabled;
    Question question{.method = method_, .part = static_cast<int64_t>(request.result), .seed = request.gradient};
    question.inputs = map_parts(inputs_, [&](const Tensor& part) {
      return creates_graph || !is_followed(part) ? clone(part) : marked(clone(part));
    });
    question.input = parts_in(question.inputs)[request.operand];
    if (state_) return answer_on_tape(*state_, question);
    return creates_graph ? answer_on_tape(Session(model_), question) : replays_->answer(model_, std::move(question));
  }

  Operator operator_{.schema = {.name = Symbol("relight::call_method")},
                     .kind = OperatorKind::Opaque,
                     .derivative = [this](const Backward& request) { return differentiate(request); }};
  std::shared_ptr<const Model> model_;
  std::optional<Session> state_;  ///< It is absent if the model has none.
  std::shared_ptr<CompiledReplays> replays_;
  MemberPath method_;
  Inputs inputs_;
};

/// The tape has not seen the call, so a write by it would leave the history of an input wrong.
void require_unwritten(std::span<const Tensor> given, std::span<const Tensor> saved) {
  for (size_t i = 0; i < given.size(); ++i) {
    if (!is_followed(given[i])) continue;
    const bool is_same =
        given[i].sizes() == saved[i].sizes() && call<"aten::allclose", bool>(given[i], saved[i], 0.0, 0.0, true);
    if (!is_same) fail(ErrorKind::Unsupported, "the model has written to an argument that gradients flow through");
  }
}

}  // namespace

bool needs_recording(const Inputs& inputs) {
  const HostModes& modes = HostModes::current();
  if (!modes.is_grad_enabled || modes.is_in_kernel) return false;
  bool is_concerned = false;
  for_each_part(inputs, [&](const Tensor& part) { is_concerned = is_concerned || is_followed(part); });
  return is_concerned;
}

IValue call_recorded(const std::shared_ptr<Session>& session, const std::shared_ptr<CompiledReplays>& replays,
                     const MemberPath& method, const Inputs& inputs) {
  const std::vector<Tensor> given = parts_in(inputs);
  std::shared_ptr<RecordedCall> call;
  std::vector<Version::Edge> edges;
  {
    const Recording recording;
    call = std::make_shared<RecordedCall>(*session, replays, method, inputs);
    edges = recording.edges_to(given);
  }

  // A model that differentiates knows only the marks on its arguments, and not the program's history.
  const auto as_leaf = [](const Tensor& part) { return has_history(part) ? marked(part) : part; };
  const Inputs passed = std::ranges::any_of(given, has_history) ? map_parts(inputs, as_leaf) : inputs;
  const std::vector<Tensor> passed_parts = parts_in(passed);
  const IValue result = session->call(method, passed);
  require_unwritten(given, parts_in(call->inputs()));

  const Recording recording;
  std::vector<IValue> results;
  IValue recorded = map_parts(result, [&](const Tensor& part) {
    const auto argument = std::ranges::find(passed_parts, part.identity(), &Tensor::identity);
    Tensor own = part;
    if (argument != passed_parts.end()) {
      own = given[argument - passed_parts.begin()];
    } else if (!is_integral(part.dtype())) {
      own = recording.add_result(part, results.size(), call, edges);
    }
    results.emplace_back(own);
    return own;
  });
  recording.hand_over(std::vector<IValue>(given.begin(), given.end()), results);
  return recorded;
}

}  // namespace relight::libtorch
