#include "api/libtorch/instance.h"

#include <algorithm>

#include "api/libtorch/gradients/recorded_call.h"
#include "api/libtorch/include/core/settings.h"
#include "api/libtorch/native.h"
#include "runtime/ops/functional.h"

namespace relight::libtorch {
namespace {

IValue& slot_at(const std::shared_ptr<Object>& self, std::span<const std::string> path) {
  IValue& value = self->attribute(path.front());
  return path.size() == 1 ? value : slot_at(value.to_object(), path.subspan(1));
}

bool have_same_bytes(const Storage& a, const Storage& b) {
  return std::ranges::equal(std::span(a.data(), a.bytes()), std::span(b.data(), b.bytes()));
}

}  // namespace

/// The deleter of a lent storage, by which that is known and leads back to its loan.
struct Instance::Lender {
  void operator()(const Storage* storage) const { delete storage; }

  std::weak_ptr<Instance> instance;
  MemberPath path;
};

Instance::Instance(std::shared_ptr<Session> session)
    : session_(std::move(session)),
      threads_(session_->model()->options().threads),
      replays_(std::make_shared<CompiledReplays>()) {}

Options Instance::options() { return {.threads = at::get_num_threads()}; }

std::shared_ptr<Session> Instance::session() {
  const std::scoped_lock lock(mutex_);
  if (has_written_loans_ || threads_ != at::get_num_threads()) catch_up();
  return session_;
}

std::shared_ptr<const Session> Instance::structure() const {
  const std::scoped_lock lock(mutex_);
  return session_;
}

IValue Instance::call(const MemberPath& method, const Inputs& inputs) {
  return needs_recording(inputs) ? call_recorded(session(), replays_, method, inputs) : session()->call(method, inputs);
}

const torch::jit::Function& Instance::function(const MemberPath& method) {
  const std::scoped_lock lock(mutex_);
  return functions_.try_emplace(method, wrap(session_->method(method).schema())).first->second;
}

std::shared_ptr<torch::jit::Graph> Instance::graph(const MemberPath& method) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<torch::jit::Graph>& graph = graphs_[method];
  if (graph) return graph;
  const auto code = std::make_shared<const decltype(Module::units)>(session_->model()->module().units);
  return graph = std::make_shared<torch::jit::Graph>(session_->method(method).graph(), code);
}

IValue Instance::attribute(const MemberPath& path) {
  const std::scoped_lock lock(mutex_);
  IValue value = session_->attribute_view(path);
  if (!value.is_tensor() || !value.to_tensor().is_plain() || !value.to_tensor().storage()->is_frozen) return value;
  const bool is_constant = !session_->type_of({path.begin(), path.end() - 1})->find_slot(path.back());
  return is_constant ? value : lend(path, value.to_tensor());
}

Tensor Instance::lend(const MemberPath& path, const Tensor& copy) {
  Loan& loan = loans_[path];
  std::shared_ptr<Storage> storage = loan.storage.lock();
  if (!storage) {
    const std::shared_ptr<Storage>& memory = copy.storage();
    storage.reset(new Storage(memory->data(), memory->bytes(), memory), Lender{weak_from_this(), path});
    loan = {storage, copy.dtype(), copy.geometry()};
  }
  return {storage, loan.dtype, loan.geometry};
}

void Instance::set_attribute(const MemberPath& path, const IValue& value) {
  const std::scoped_lock lock(mutex_);
  session_->set_attribute(path, value);
  loans_.erase(path);
}

void Instance::add_attribute(const ClassType::Attribute& attribute, const IValue& value) {
  const std::scoped_lock lock(mutex_);
  catch_up();
  Module module = session_->snapshot({});
  const std::shared_ptr<ClassType> type = module.type().clone();
  type->add_attribute(attribute);
  module.self->type = type;
  module.self->slots.push_back(value);
  rebuild(std::move(module));
}

void Instance::convert(const MemberPath& path, DType dtype) {
  const std::scoped_lock lock(mutex_);
  catch_up();
  Module module = session_->snapshot({});
  bool has_changed = false;
  const std::shared_ptr<Object> part = path.empty() ? module.self : slot_at(module.self, path).to_object();
  for_each_attribute(part, [&](const std::string& /*path*/, const Object& owner, size_t slot) {
    const IValue& value = owner.slots[slot];
    if (owner.type->attributes()[slot].role == ClassType::Role::Plain || !value.is_tensor()) return;
    if (value.to_tensor().dtype() == dtype) return;
    value.to_tensor().rebind(cast(value.to_tensor(), dtype));  // That keeps tied weights tied.
    has_changed = true;
  });
  if (!has_changed) return;
  rebuild(std::move(module));
  loans_.clear();
}

void Instance::catch_up() {
  std::map<MemberPath, Tensor> changes;
  for (auto& [path, loan] : loans_) {
    const std::shared_ptr<Storage> written = std::exchange(loan.written, nullptr);
    if (written && !have_same_bytes(*written, *session_->attribute(path).to_tensor().storage()))
      changes.emplace(path, clone(Tensor(written, loan.dtype, loan.geometry)));
  }
  has_written_loans_ = false;
  if (changes.empty() && threads_ == at::get_num_threads()) return;
  Module module = session_->snapshot({});
  for (const auto& [path, weight] : changes) slot_at(module.self, path).to_tensor().rebind(weight);
  rebuild(std::move(module));
}

void Instance::rebuild(Module module) {
  const Options present = options();
  const auto metadata = std::make_shared<const Metadata>(session_->model()->metadata());
  session_ = std::make_shared<Session>(std::make_shared<const Model>(std::move(module), metadata, present));
  threads_ = present.threads;
}

void Instance::announce_write(const Tensor& tensor) {
  if (tensor.storage()->is_frozen)
    fail(ErrorKind::Unsupported, "the tensor is a copy of a model's constant; change the attribute with setattr");
  announce_address(tensor);
}

void Instance::announce_address(const Tensor& tensor) {
  const Lender* lender = std::get_deleter<Lender>(tensor.storage());
  const std::shared_ptr<Instance> instance = lender ? lender->instance.lock() : nullptr;
  if (!instance) return;
  const std::scoped_lock lock(instance->mutex_);
  const auto loan = instance->loans_.find(lender->path);
  if (loan == instance->loans_.end() || loan->second.storage.lock() != tensor.storage()) return;
  loan->second.written = tensor.storage();
  instance->has_written_loans_ = true;
}

bool Instance::is_lent(const Tensor& tensor) { return std::get_deleter<Lender>(tensor.storage()) != nullptr; }

}  // namespace relight::libtorch
