#include "runtime/keys/autograd/tape.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "runtime/keys/autograd/gradient_sum.h"
#include "runtime/keys/capture.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Guard = SavedCall::Guard;
using Kind = Version::Kind;

IValue run_unrecorded(const Operator& op, DispatchKeySet keys, Args args) {
  const ExcludeKeys unrecorded({DispatchKey::AutogradFunctionality});
  return op.redispatch(keys.below(DispatchKey::AutogradFunctionality), args);
}

bool shares_storage(const Tensor& tensor, Args others) {
  bool shares = false;
  for_each_tensor(others, [&](const Tensor& other) { shares = shares || other.storage() == tensor.storage(); });
  return shares;
}

template <class Visit>
void for_each_written(const Operator& op, Args args, Visit visit) {
  if (op.kind == OperatorKind::View || !op.writes(args)) return;
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.may_write(i)) for_each_tensor(as_args(args[i]), visit);
  }
}

Geometry layout_of_storage(const Tensor& tensor) {
  const Size count = tensor.storage()->bytes() / size_of(tensor.dtype());
  return count == tensor.numel() ? layout_of(tensor) : Geometry::contiguous({count});
}

}  // namespace

Geometry layout_of(const Tensor& tensor) {
  const Geometry& geometry = tensor.geometry();
  return geometry.is_dense() ? geometry : Geometry{{geometry.span()}, {1}, geometry.offset};
}

Tape::Tape(const Graph* method, bool takes_segments) : method_(method), takes_segments_(takes_segments) {}

Tape::~Tape() {
  newest_.clear();
  while (!versions_.empty()) versions_.pop_back();  // In this order, no version frees a long chain of others.
}

Tape* Tape::current() { return ThreadState::current().tape; }

uint64_t Tape::root_of(uint64_t lineage) const {
  const auto view = views_.find(lineage);
  return view == views_.end() ? lineage : view->second.memory.second;
}

Memory Tape::memory_of(const Tensor& tensor) const { return {tensor.storage().get(), root_of(tensor.lineage())}; }

const std::shared_ptr<Version>* Tape::find(const Tensor& tensor) const {
  const auto found = newest_.find(memory_of(tensor));
  return found == newest_.end() ? nullptr : &found->second;
}

Origin Tape::origin_of(const Tensor& tensor) const {
  if (tensor.requires_grad()) return Origin::Marked;
  const std::shared_ptr<Version>* version = find(tensor);
  if (!version) return Origin::None;
  return (*version)->kind == Kind::Leaf ? Origin::ViewOfLeaf : Origin::Computed;
}

void Tape::ask() {
  if (is_partial_) throw NeedsData("the gradient passes through earlier regions, each of which has a plan for it");
  was_asked_ = true;
}

void Tape::adopt(const Tensor& tensor, Origin origin) {
  if (origin == Origin::Marked) return add_leaf(tensor);
  const Kind kind = origin == Origin::Computed ? Kind::Result : Kind::Leaf;
  add_version(tensor, {.kind = kind, .layout = layout_of(tensor), .dtype = tensor.dtype()});
}

std::optional<uint64_t> Tape::viewed_by(uint64_t lineage) const {
  const auto view = views_.find(lineage);
  return view == views_.end() ? std::nullopt : std::optional(view->second.parent);
}

bool Tape::is_within(uint64_t lineage, const Tensor& view) const {
  if (!views_.contains(view.lineage())) return true;
  while (lineage != view.lineage() && views_.contains(lineage)) lineage = views_.at(lineage).parent;
  return lineage == view.lineage();
}

void Tape::add_version(const Tensor& tensor, Version version) {
  const Memory memory = memory_of(tensor);
  is_blank_ = is_blank_ && version.kind == Kind::Leaf;
  version.memory = memory;
  version.storage = tensor.storage();
  newest_[memory] = versions_.emplace_back(std::make_shared<Version>(std::move(version)));
}

void Tape::add_leaf(const Tensor& tensor) {
  if (!is_marked(tensor) || find(tensor)) return;
  if (may_repeat(tensor.geometry())) {  // Each element has a gradient of its own, and so needs a place of its own.
    const ExcludeKeys unrecorded(autograd_keys);
    rebind(tensor, clone(tensor));
  }
  add_version(tensor,
              {.kind = Kind::Leaf, .layout = layout_of(tensor), .dtype = tensor.dtype(), .keeps_gradient = true});
}

Version::Read Tape::read(const Tensor& tensor) {
  add_leaf(tensor);
  const std::shared_ptr<Version>* version = find(tensor);
  if (version) (*version)->is_read = true;
  return {version ? *version : nullptr, tensor.geometry(), tensor.dtype(), tensor.lineage()};
}

Version::Read Tape::read_whole(const Memory& memory) const {
  const std::shared_ptr<Version>& version = newest_.at(memory);
  return {version, version->layout, version->dtype, memory.second};
}

void Tape::set_gradient(Version& version, Tensor gradient) {
  version.gradient = std::move(gradient);
  holds_gradients_ = true;
  is_blank_ = false;
}

IValue Tape::record(const Operator& op, DispatchKeySet keys, Args args) {
  Tape* const tape = current();
  bool is_followed = false;
  if (tape) {
    for_each_tensor(args, [&](const Tensor& tensor) {
      tape->add_leaf(tensor);
      is_followed = is_followed || tape->find(tensor);
    });
  }
  if (!is_followed) return run_unrecorded(op, keys, args);

  const bool is_enabled = Modes::current().is_grad_enabled;
  if (is_enabled && op.is(Primitive::Write)) return tape->run_write(op, keys, args);
  IValue results;
  if (!is_enabled || op.kind == OperatorKind::View) {
    results = run_unrecorded(op, keys, args);
  } else if (op.body && !op.derivative) {
    if (op.traits.ends_region && keys.has(DispatchKey::Functionalize)) throw NeedsData(only_interpreted);
    const Inner inner(*tape, op.writes(args) ? Args() : args);
    results = op.body(args);
  } else {
    results = tape->run_primitive(op, keys, args);
  }
  if (op.may_alias()) tape->add_views(args, results, is_enabled);
  return results;
}

/// A view gets a lineage of its own, so that a gradient can be asked of just what was read through it.
void Tape::add_views(Args args, const IValue& results, bool keep_history) {
  for_each_tensor(as_args(results), [&](const Tensor& result) {
    const Tensor* parent = nullptr;
    bool is_argument = false;
    for_each_tensor(args, [&](const Tensor& tensor) {
      is_argument = is_argument || tensor.identity() == result.identity();
      const bool is_alike = tensor.lineage() == result.lineage() || tensor.dtype() != result.dtype();
      if (tensor.storage() == result.storage() && is_alike && find(tensor)) parent = &tensor;
    });
    if (is_argument || !parent) return;
    result.start_lineage();
    if (keep_history) add_view(result, parent->lineage());
  });
}

void Tape::add_view(const Tensor& view, uint64_t parent) {
  // A model may differentiate in a long loop. Before the table grows, it loses the views of memory that was swept away.
  if (views_.size() >= views_.bucket_count()) {
    std::set<Memory> remembered;
    for (const std::shared_ptr<Version>& version : versions_) remembered.insert(version->memory);
    std::erase_if(views_, [&](const auto& known) { return !remembered.contains(known.second.memory); });
    views_.reserve(2 * views_.size() + versions_.size());
  }
  views_.emplace(view.lineage(), View{parent, {view.storage().get(), root_of(parent)}});
  is_blank_ = false;
}

/// Guards what PyTorch surely keeps for the gradient: the operands of the model's own formulas and products.
std::shared_ptr<SavedCall> Tape::save(const Operator& op, Args args) {
  auto call = std::make_shared<SavedCall>(SavedCall{&op});
  for (const IValue& argument : args) {
    const bool is_guarded = depth_ == 0 ? !op.traits.is_derived_from_result
                                        : op.kind == OperatorKind::Contraction && argument.is_tensor() &&
                                              shares_storage(argument.to_tensor(), model_arguments_);
    call->guards.push_back(is_guarded ? Guard::Intact : Guard::None);
    call->arguments.push_back(map_tensors(argument, [&](const Tensor& tensor) {
      add_reader(*tensor.storage(), call);
      return tensor.view(tensor.geometry());  // A handle that nothing rebinds or marks.
    }));
  }
  return call;
}

IValue Tape::run_primitive(const Operator& op, DispatchKeySet keys, Args args) {
  std::vector<Version::Edge> edges;
  for (size_t operand = 0; operand < args.size(); ++operand) {
    size_t item = 0;
    for_each_tensor(as_args(args[operand]), [&](const Tensor& tensor) {
      if (Version::Read source = read(tensor); source.version) edges.push_back({std::move(source), operand, item});
      ++item;
    });
  }
  IValue results = run_unrecorded(op, keys, args);

  std::shared_ptr<SavedCall> call;
  const auto add = [&](const Tensor& tensor, size_t result, Geometry layout) {
    if (is_integral(tensor.dtype())) return;
    if (!call) call = save(op, args);
    add_version(tensor, {.kind = Kind::Result,
                         .layout = std::move(layout),
                         .dtype = tensor.dtype(),
                         .edges = edges,
                         .call = call,
                         .result = result});
  };
  size_t count = 0;
  for_each_tensor(as_args(results), [&](const Tensor& result) {
    if (!shares_storage(result, args)) add(result, count, layout_of(result));
    ++count;
  });
  for_each_written(op, args, [&](const Tensor& written) { add(written, count++, layout_of_storage(written)); });
  if (call && depth_ == 0 && op.traits.is_derived_from_result) {
    call->result_guard = Guard::Intact;
    call->result_storage = results.to_tensor().storage();
    add_reader(*results.to_tensor().storage(), call);
  }
  return results;
}

IValue Tape::run_write(const Operator& op, DispatchKeySet keys, Args args) {
  const Tensor& target = args[0].to_tensor();
  const std::shared_ptr<Version>* found = find(target);
  const std::shared_ptr<Version> old = found ? *found : nullptr;
  check(!old || old->kind != Kind::Leaf, "{}a tensor that is marked as requiring a gradient cannot be written in place",
        is_marked(target) ? "" : "a view of ");
  Version::Read source = read(args[1].to_tensor());
  run_unrecorded(op, keys, args);
  if (!is_integral(target.dtype()) && target.numel() > 0) add_write(target, std::move(source), old);
  return {};
}

void Tape::add_write(const Tensor& target, Version::Read source, const std::shared_ptr<Version>& old) {
  Version::Edge edge{.source = std::move(source), .target = target.geometry()};
  if (old && old->dtype != target.dtype())
    fail(ErrorKind::Unsupported, "gradients do not flow through a write to a view of another element type");

  Version version{.kind = Kind::Writes,
                  .layout = old ? old->layout : layout_of_storage(target),
                  .dtype = target.dtype(),
                  .previous = old};
  // The parts of a concatenation make one version, or the gradient would be copied once for each.
  const auto is_apart = [&](const Version::Edge& other) { return are_disjoint(other.target, edge.target); };
  if (old && old->kind == Kind::Writes && !old->is_read && std::ranges::all_of(old->edges, is_apart)) {
    version.edges = std::exchange(old->edges, {});
    version.previous = std::exchange(old->previous, nullptr);
  }
  version.edges.push_back(std::move(edge));
  add_version(target, std::move(version));
}

IValue Tape::protect_saved(const Operator& op, DispatchKeySet keys, Args args) {
  if (current()) for_each_written(op, args, [](const Tensor& tensor) { current()->copy_saved(*tensor.storage()); });
  return op.redispatch(keys.below(DispatchKey::ADInplaceOrView), args);
}

void Tape::copy_saved(const Storage& storage) {
  const auto [begin, end] = readers_.equal_range(&storage);
  if (begin == end) return;
  std::vector<std::shared_ptr<SavedCall>> calls;
  for (auto reader = begin; reader != end; ++reader) {
    if (std::shared_ptr<SavedCall> call = reader->second.lock()) calls.push_back(std::move(call));
  }
  readers_.erase(begin, end);

  // The copies keep their history, for second derivatives. Their own gradients need no elements.
  const LocalKeys recorded(LocalKeys::included(), LocalKeys::excluded() - autograd_keys);
  const GradientMode enabled(true);
  const Inner inner(*this);
  for (const std::shared_ptr<SavedCall>& call : calls) {
    if (call->result_storage.lock().get() == &storage) call->result_guard = Guard::Broken;
    for (size_t i = 0; i < call->arguments.size(); ++i) {
      call->arguments[i] = map_tensors(call->arguments[i], [&](const Tensor& tensor) {
        if (tensor.storage().get() != &storage) return tensor;
        if (call->guards[i] == Guard::Intact) call->guards[i] = Guard::Broken;
        return clone(tensor);
      });
    }
  }
  readers_.erase(&storage);
}

void Tape::sweep() {
  // Backward, since freeing a version frees the tensors that it saved, whose versions come before it.
  for (std::shared_ptr<Version>& held : std::views::reverse(versions_)) {
    if (held->storage.expired()) newest_.erase(held->memory);
    if (held.use_count() == 1) held = nullptr;
  }
  std::erase(versions_, nullptr);
  std::erase_if(readers_, [](const auto& reader) { return reader.second.expired(); });
}

void Tape::keep_only(std::span<const Memory> held) {
  std::set<Memory> memories;
  std::unordered_set<uint64_t> views;
  std::unordered_set<const Version*> reached;
  std::vector<const Version*> pending;
  const auto keep_view = [&](uint64_t lineage) {
    while (views_.contains(lineage) && views.insert(lineage).second) lineage = views_.at(lineage).parent;
  };
  const auto keep_version = [&](const std::shared_ptr<Version>& version) {
    if (version && reached.insert(version.get()).second) pending.push_back(version.get());
  };
  const auto keep = [&](const Storage* storage, uint64_t lineage) {
    keep_view(lineage);
    const Memory& memory = *memories.emplace(storage, root_of(lineage)).first;
    if (const auto newest = newest_.find(memory); newest != newest_.end()) keep_version(newest->second);
  };
  const auto keep_tensor = [&](const Tensor& tensor) { keep(tensor.storage().get(), tensor.lineage()); };

  for (const auto& [storage, lineage] : held) keep(storage, lineage);
  while (!pending.empty()) {
    const Version& version = *pending.back();
    pending.pop_back();
    for (const Version::Edge& edge : version.edges) {
      keep_view(edge.source.lineage);
      keep_version(edge.source.version);
    }
    keep_version(version.previous);
    // Higher derivatives go through these.
    if (version.call) for_each_tensor(version.call->arguments, keep_tensor);
    if (version.gradient.defined()) keep_tensor(version.gradient);
  }
  std::erase_if(newest_, [&](const auto& entry) { return !memories.contains(entry.first); });
  std::erase_if(views_, [&](const auto& entry) { return !views.contains(entry.first); });
  sweep();
}

}  // namespace relight
