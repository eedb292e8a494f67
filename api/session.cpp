#include "api/session.h"

#include <algorithm>
#include <mutex>

#include "api/differentiated.h"
#include "api/example_notes.h"
#include "api/size_samples.h"
#include "backends/codegen/jit/backlog.h"
#include "ir/support/os.h"
#include "ir/values/conform.h"
#include "runtime/devices.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/quantized/quantization.h"

namespace relight {
namespace {

/// State can change shape over the first calls, and each shape needs a plan.
constexpr int most_preparing_calls = 8;

Object& owner_of(Object& root, std::span<const std::string> path) {
  Object* owner = &root;
  for (const std::string& name : path) {
    const std::optional<size_t> slot = owner->type->find_slot(name);
    if (!slot || !owner->slots[*slot].is(IValue::Kind::Object))
      fail(ErrorKind::Usage, "the model has no submodule '{}'", name);
    owner = owner->slots[*slot].to_object().get();
  }
  return *owner;
}

std::span<const std::string> parent(const MemberPath& path) {
  if (path.empty()) fail(ErrorKind::Usage, "a method or attribute needs a name");
  return std::span(path).first(path.size() - 1);
}

std::vector<const Function*> overloads_of(const ClassType& owner, const std::string& name) {
  std::vector<const Function*> overloads = owner.methods();
  std::erase_if(overloads, [&](const Function* method) { return without_overload_suffix(method->name()) != name; });
  return overloads;
}

const Function& find_method(Object& root, const MemberPath& path) {
  const ClassType& owner = *owner_of(root, parent(path)).type;
  if (const Function* method = owner.find_method(path.back())) return *method;
  if (const auto overloads = overloads_of(owner, path.back()); !overloads.empty()) return *overloads[0];
  std::string names;
  for (const Function* known : owner.methods()) names += "\n  " + signature(*known);
  fail(ErrorKind::Usage, "the model has no method '{}'; it has:{}", path.back(), names.empty() ? " none" : names);
}

std::vector<IValue> bind_arguments(const Function& method, const IValue& self, const Inputs& inputs) {
  const auto refuse = [&](const std::string& problem) {
    fail(ErrorKind::Usage, "{}\n  in {}", problem, signature(method));
  };
  const std::vector<Argument>& formals = method.schema().arguments;
  if (inputs.positional.size() >= formals.size()) {
    refuse(fmt::format("expected at most {} arguments, but got {}", formals.size() - 1, inputs.positional.size()));
  }
  for (const auto& [name, value] : inputs.keywords) {
    const std::optional<size_t> index = method.schema().find_argument(name);
    if (!index) refuse(fmt::format("there is no argument '{}'", name));
    if (index <= inputs.positional.size()) refuse(fmt::format("the argument '{}' is given twice", name));
  }

  std::vector<IValue> bound;
  bound.reserve(formals.size());
  bound.push_back(self);
  for (const Argument& formal : std::span(formals).subspan(1)) {
    const auto keyword = std::ranges::find(inputs.keywords, formal.name, &std::pair<std::string, IValue>::first);
    const IValue* given = keyword == inputs.keywords.end() ? nullptr : &keyword->second;
    if (bound.size() <= inputs.positional.size()) given = &inputs.positional[bound.size() - 1];
    std::optional<IValue> value = given ? conform(*given, formal.type) : formal.default_value;
    if (value) {
      bound.push_back(given ? std::move(*value) : deep_copy(*value, clone));
    } else if (given) {
      refuse(fmt::format("the argument '{}' must be {}, but is {}", formal.name, annotation(*formal.type),
                         annotation(*given->type())));
    } else {
      refuse(fmt::format("the argument '{}' is missing", formal.name));
    }
  }
  return bound;
}

Tensor new_handle(const Tensor& tensor) {
  return tensor.storage()->is_frozen ? tensor : with_storage(tensor, tensor.storage());
}

/// A copy that any caller can read.
Tensor copy_on_host(const Tensor& tensor) {
  return tensor.storage()->is_on_gpu() ? clone(placed_on(tensor, {})) : clone(tensor);
}

Tensor readable_copy(const Tensor& attribute) { return copy_on_host(dequantize(attribute.peeked())); }

Tensor frozen_copy(const Tensor& attribute) {
  Tensor copy = readable_copy(attribute);
  copy.storage()->is_frozen = true;
  return copy;
}

}  // namespace

std::string_view without_overload_suffix(std::string_view method) {
  const std::string_view stem = method.substr(0, method.find_last_not_of("0123456789") + 1);
  return stem.size() < method.size() && stem.ends_with("__") ? stem.substr(0, stem.size() - 2) : method;
}

std::string signature(const Function& method) {
  std::string text;
  for (const Argument& argument : std::span(method.schema().arguments).subspan(1)) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", argument.name, annotation(*argument.type));
    if (argument.default_value) text += " = " + to_string(*argument.default_value);
  }
  return fmt::format("{}({}) -> {}", method.name(), text, annotation(*method.schema().results[0].type));
}

Session::Fork Session::fork() const {
  {
    const std::shared_lock lock(mutex_);  // Calls may be running.
    if (!model_->has_state()) return {model_, SessionState(*model_, state_.shared())};
  }
  const std::scoped_lock lock(mutex_);
  return {model_, state_.fork(*model_)};
}

std::shared_ptr<const Model> Session::model() const {
  const std::shared_lock lock(mutex_);
  return model_;
}

void Session::derive(const std::function<bool(const std::shared_ptr<Object>&)>& edit, const MemberPath& method) {
  Model::Copies copies;
  const std::shared_ptr<Object> initial = model_->copy_state(state_.writable(*model_), {}, copies);
  if (edit && !edit(initial)) return;
  std::shared_ptr<const Model> model = model_->derive(initial, method);
  Model::Copies originals;
  for (const auto& [original, copy] : copies) {
    if (!original->is_frozen) originals.emplace(copy, original);
  }
  state_.replace(*model, initial, std::move(originals));
  model_ = std::move(model);
}

MemberPath Session::call_method(MemberPath path) const {
  const bool has_hooks = type_of(path)->find_method("__call__") != nullptr;
  path.emplace_back(has_hooks ? "__call__" : "forward");
  return path;
}

std::optional<MemberPath> Session::choose_overload(const MemberPath& method, const Inputs& inputs) const {
  const std::shared_lock lock(mutex_);
  const ClassType& owner = *owner_of(self(), parent(method)).type;
  if (owner.find_method(method.back())) return std::nullopt;
  std::string refusals;
  for (const Function* overload : overloads_of(owner, method.back())) {
    try {
      bind_arguments(*overload, state_.shared(), inputs);
      MemberPath chosen = method;
      chosen.back() = overload->name();
      return chosen;
    } catch (const Error& refusal) {
      refusals += "\n" + refusal.message();
    }
  }
  if (!refusals.empty()) fail(ErrorKind::Usage, "no overload of '{}' fits:{}", method.back(), refusals);
  return std::nullopt;
}

void Session::admit(const MemberPath& method) {
  if (model_->find_entry(method)) return;
  find_method(self(), method);
  derive(nullptr, method);
}

template <class Action>
IValue Session::with_entry(const MemberPath& method, const Inputs& inputs, const Action& action) {
  bool is_admitted = false;
  {
    const std::shared_lock lock(mutex_);
    const Function* entry = model_->find_entry(method);
    if (entry && !model_->has_state()) return action(*entry);
    is_admitted = entry != nullptr;
  }
  if (const std::optional<MemberPath> overload = is_admitted ? std::nullopt : choose_overload(method, inputs))
    return with_entry(*overload, inputs, action);
  const std::scoped_lock lock(mutex_);
  admit(method);
  return action(*model_->find_entry(method));
}

IValue Session::call(const MemberPath& method, const Inputs& inputs) {
  return with_entry(method, inputs, [&](const Function& entry) {
    const std::vector<IValue> arguments = bind_arguments(entry, state_.writable(*model_), inputs);
    try {
      return model_->call(entry, arguments);
    } catch (Error& error) {
      note_unlike_example(error, model_->metadata(), entry, arguments);
      throw;
    }
  });
}

IValue Session::vmap(const MemberPath& method, const Inputs& inputs, const BatchDims& dims) {
  return with_entry(method, inputs, [&](const Function& entry) {
    const std::shared_ptr<Object>& state = state_.writable(*model_);
    // In containers and handles of its own, a call that fails cannot leave batched tensors behind.
    const IValue trial = model_->has_state() ? deep_copy(state, new_handle) : IValue(state);
    IValue result = model_->call_on_batch(entry, bind_arguments(entry, trial, inputs), inputs.positional.size(), dims);
    if (model_->has_state()) state->slots = trial.to_object()->slots;
    return result;
  });
}

IValue Session::differentiate(std::string_view kind, const MemberPath& method, const Inputs& inputs,
                              const ArgumentPath& wrt, Args more) {
  const MemberPath chosen = choose_overload(method, inputs).value_or(method);
  MemberPath entry = chosen;
  entry.emplace_back(kind);
  const auto run = [&] {
    const Function& function = find_method(self(), chosen);
    std::vector<IValue> arguments = bind_arguments(function, state_.writable(*model_), inputs);
    arguments.emplace_back(mark_differentiated(function.schema(), arguments, wrt));
    arguments.insert(arguments.end(), more.begin(), more.end());
    return model_->call(*model_->find_entry(entry), arguments);
  };
  {
    const std::shared_lock lock(mutex_);
    if (model_->find_entry(entry) && !model_->has_state()) return run();
  }
  const std::scoped_lock lock(mutex_);
  find_method(self(), chosen);
  if (!model_->find_entry(entry)) derive(nullptr, entry);
  return run();
}

ValueAndGradient Session::value_and_grad(const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt) {
  const IValue both = differentiate(gradient_entry, method, inputs, wrt, {});
  return {both.items()[0], both.items()[1].to_tensor()};
}

IValue Session::jacobian(const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt,
                         const ResultPath& of) {
  return differentiate(jacobian_entry, method, inputs, wrt, as_args(IValue::tuple(of)));
}

Tensor Session::hessian(const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt, const ResultPath& of) {
  return differentiate(hessian_entry, method, inputs, wrt, as_args(IValue::tuple(of))).to_tensor();
}

void Session::prepare(const MemberPath& method, const Inputs& inputs) {
  const MemberPath chosen = choose_overload(method, inputs).value_or(method);
  {
    const std::scoped_lock lock(mutex_);
    admit(chosen);
  }
  const auto with_same_strides = [](const Tensor& tensor) {
    const Tensor span = tensor.view({{tensor.geometry().span()}, {1}, tensor.offset()});
    return clone(span).view({tensor.sizes(), tensor.strides()});
  };
  Session scratch(*this);
  const auto call_until_stable = [&] {
    for (int calls = 0; calls < most_preparing_calls; ++calls) {
      Inputs copies = inputs;
      for (IValue& value : copies.positional) value = deep_copy(value, with_same_strides);
      for (auto& [name, value] : copies.keywords) value = deep_copy(value, with_same_strides);
      const int64_t plans = scratch.model_->statistics().plans;
      scratch.call(chosen, copies);
      if (scratch.model_->statistics().plans == plans ? calls > 0 : !scratch.model_->has_state()) break;
    }
  };
  const int threads = scratch.model_->options().threads;
  Backlog::finish_after(call_until_stable, threads > 0 ? threads : os::available_processors());
}

void Session::prepare(const MemberPath& method, const Inputs& inputs, std::span<const SizeRange> ranges) {
  for_each_sample(inputs, ranges, [&](const Inputs& sample) {
    try {
      prepare(method, sample);
    } catch (const Error& error) {
      // The sample is made up, and may not suit the model. The given inputs must.
      if (error.kind() != ErrorKind::Model) throw;
    }
  });
  prepare(method, inputs);
}

std::vector<BoundCall> Session::bind(std::span<const Call> calls) {
  std::vector<MemberPath> chosen;
  for (const auto& [method, inputs] : calls) chosen.push_back(choose_overload(method, inputs).value_or(method));
  const std::scoped_lock lock(mutex_);
  for (const MemberPath& method : chosen) admit(method);
  const IValue self = model_->copy_state(state_.shared());
  std::vector<BoundCall> bound;
  for (size_t i = 0; i < calls.size(); ++i) {
    const Function* entry = model_->find_entry(chosen[i]);
    bound.push_back({model_, entry, bind_arguments(*entry, self, calls[i].inputs)});
  }
  return bound;
}

const Function& Session::method(const MemberPath& path) const {
  const std::shared_lock lock(mutex_);
  return find_method(self(), path);
}

std::shared_ptr<const ClassType> Session::type_of(const MemberPath& path) const {
  const std::shared_lock lock(mutex_);
  return owner_of(self(), path).type;
}

IValue Session::read_attribute(const MemberPath& path, const std::function<Tensor(const Tensor&)>& map) const {
  const Object& owner = owner_of(self(), parent(path));
  if (const std::optional<size_t> slot = owner.type->find_slot(path.back())) {
    const IValue& value = owner.slots[*slot];
    return value.is(IValue::Kind::Object) ? std::make_shared<Object>(value.to_object()->type) : deep_copy(value, map);
  }
  const std::optional<size_t> constant = owner.type->find_member(path.back());
  if (!constant) fail(ErrorKind::Usage, "the model has no attribute '{}'", path.back());
  return deep_copy(owner.type->members()[*constant].value, frozen_copy);
}

IValue Session::attribute(const MemberPath& path) const {
  const std::shared_lock lock(mutex_);
  return read_attribute(path, readable_copy);
}

IValue Session::attribute_view(const MemberPath& path) const {
  const auto view_or_copy = [](const Tensor& tensor) {
    return tensor.is_plain() && !tensor.storage()->is_frozen ? tensor.view(tensor.geometry()) : frozen_copy(tensor);
  };
  {
    const std::shared_lock lock(mutex_);
    if (!state_.has_loans()) return read_attribute(path, view_or_copy);
  }
  const std::scoped_lock lock(mutex_);
  state_.writable(*model_);
  return read_attribute(path, view_or_copy);
}

Module Session::snapshot(const MemberPath& path) const {
  const std::shared_lock lock(mutex_);
  const std::shared_ptr<Object> self = deep_copy(model_->copy_state(state_.shared()), &Tensor::peeked).to_object();
  return {{self, &owner_of(*self, path)}, model_->module().units};
}

void Session::set_attribute(const MemberPath& path, const IValue& value) {
  const std::scoped_lock lock(mutex_);
  derive([&](const std::shared_ptr<Object>& self) {
    Object& owner = owner_of(*self, parent(path));
    const std::optional<size_t> slot = owner.type->find_slot(path.back());
    if (!slot) fail(ErrorKind::Usage, "the model has no attribute '{}' that can be set", path.back());
    const TypePtr& type = owner.type->attributes()[*slot].type;
    std::optional<IValue> fitted = conform(deep_copy(value, copy_on_host), type);
    if (!fitted)
      fail(ErrorKind::Usage, "'{}' must be {}, not {}", path.back(), annotation(*type), annotation(*value.type()));
    owner.slots[*slot] = std::move(*fitted);
    return true;
  });
}

void Session::set_training(const MemberPath& path, bool training) {
  const std::scoped_lock lock(mutex_);
  derive([&](const std::shared_ptr<Object>& self) {
    bool has_changed = false;
    for_each_attribute({self, &owner_of(*self, path)}, [&](const std::string& /*path*/, Object& owner, size_t slot) {
      const bool is_flag = owner.type->is_module() && owner.type->attributes()[slot].name == "training";
      if (is_flag && !identical(std::exchange(owner.slots[slot], training), training)) has_changed = true;
    });
    return has_changed;
  });
}

}  // namespace relight
