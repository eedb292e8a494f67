#include <algorithm>
#include <mutex>

#include "api/c/exported.h"
#include "api/c/loan.h"
#include "api/c/models.h"
#include "api/c/tensors.h"
#include "api/c/values.h"

using namespace relight;
using namespace relight::c;

namespace {

Inputs inputs_of(const relight_argument* arguments, size_t count) {
  Inputs inputs;
  for (const auto& [name, value] : array_of(arguments, count, "arguments")) {
    const size_t index = inputs.positional.size() + inputs.keywords.size();
    if (!value) fail(ErrorKind::Usage, "the value of arguments[{}] is NULL", index);
    if (!name) {
      if (!inputs.keywords.empty())
        fail(ErrorKind::Usage, "arguments[{}] has no name, but follows one that has", index);
      inputs.positional.push_back(unwrap(value));
      continue;
    }
    if (std::ranges::count(inputs.keywords, name, &std::pair<std::string, IValue>::first) > 0)
      fail(ErrorKind::Usage, "the argument '{}' is given twice", name);
    inputs.keywords.emplace_back(name, unwrap(value));
  }
  return inputs;
}

/// `given` is an index or a key, or a sequence of those.
std::vector<IValue> path_or(const relight_value* given, std::vector<IValue> otherwise) {
  if (!given) return otherwise;
  const IValue& path = unwrap(given);
  return path.is(IValue::Kind::List) || path.is(IValue::Kind::Tuple) ? path.items() : std::vector{path};
}

/// Runs `action` on the path of `method`: beside other calls if it cannot change the state, and else alone.
template <class Action>
auto in_turn(relight_model* model, const char* method, const Action& action) {
  std::shared_lock shared(required(model, "model")->mutex);
  const MemberPath path = method_path(model->session, method);
  // A submodule's method may write what the model's own methods leave alone.
  if (path.size() == 1 && !model->session.model()->has_state()) return action(path);
  shared.unlock();
  const std::scoped_lock alone(model->mutex);
  return action(path);
}

IValue call(Session& session, const MemberPath& method, Inputs arguments) {
  return exported(with_loan(std::move(arguments), [&](const Inputs& lent) { return session.call(method, lent); }));
}

/// Produces what `action` gives for the path of `method` and the arguments.
template <class Action>
relight_error* produce_result(relight_model* model, const char* method, const relight_argument* arguments, size_t count,
                              relight_value** result, const char* name, const Action& action) {
  return produce_value(result, name, [&] {
    return in_turn(model, method, [&](const MemberPath& path) {
      return exported(
          with_loan(inputs_of(arguments, count), [&](const Inputs& lent) -> IValue { return action(path, lent); }));
    });
  });
}

}  // namespace

relight_error* relight_model_call(relight_model* model, const char* method, const relight_argument* arguments,
                                  size_t count, relight_value** result) {
  return produce_value(result, "result", [&] {
    return in_turn(model, method,
                   [&](const MemberPath& path) { return call(model->session, path, inputs_of(arguments, count)); });
  });
}

relight_error* relight_model_run(relight_model* model, const char* method, const relight_tensor* inputs,
                                 size_t input_count, const relight_tensor* outputs, size_t output_count) {
  return guarded([&] {
    const std::vector<Tensor> sources = borrow_all(inputs, input_count, "inputs");
    const std::vector<Tensor> destinations = borrow_all(outputs, output_count, "outputs");
    in_turn(model, method, [&](const MemberPath& path) {
      copy_tensors(call(model->session, path, {.positional = {sources.begin(), sources.end()}}), destinations);
    });
  });
}

relight_error* relight_model_prepare(relight_model* model, const char* method, const relight_argument* arguments,
                                     size_t count) {
  return guarded([&] {
    in_turn(model, method, [&](const MemberPath& path) {
      with_loan(inputs_of(arguments, count), [&](const Inputs& lent) {
        model->session.prepare(path, lent);
        return IValue();
      });
    });
  });
}

relight_error* relight_model_value_and_grad(relight_model* model, const char* method, const relight_argument* arguments,
                                            size_t count, const relight_value* wrt, relight_value** pair) {
  return produce_result(model, method, arguments, count, pair, "pair", [&](const auto& path, const Inputs& inputs) {
    const auto [value, gradient] = model->session.value_and_grad(path, inputs, path_or(wrt, {0}));
    return IValue::tuple({value, gradient});
  });
}

relight_error* relight_model_jacobian(relight_model* model, const char* method, const relight_argument* arguments,
                                      size_t count, const relight_value* wrt, const relight_value* of,
                                      relight_value** result) {
  return produce_result(model, method, arguments, count, result, "result", [&](const auto& path, const Inputs& inputs) {
    return model->session.jacobian(path, inputs, path_or(wrt, {0}), path_or(of, {}));
  });
}

relight_error* relight_model_hessian(relight_model* model, const char* method, const relight_argument* arguments,
                                     size_t count, const relight_value* wrt, const relight_value* of,
                                     relight_value** result) {
  return produce_result(model, method, arguments, count, result, "result", [&](const auto& path, const Inputs& inputs) {
    return model->session.hessian(path, inputs, path_or(wrt, {0}), path_or(of, {}));
  });
}

relight_error* relight_model_vmap(relight_model* model, const char* method, const relight_argument* arguments,
                                  size_t count, const relight_value* in_dims, relight_value** result) {
  return produce_result(model, method, arguments, count, result, "result", [&](const auto& path, const Inputs& inputs) {
    return model->session.vmap(path, inputs, {.in = in_dims ? unwrap(in_dims) : 0});
  });
}
