#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/thread_state.h"
#include "runtime/keys/capture.h"

namespace relight {

template <class Operand>
struct UpdateView;

/// The Functionalize key: lets code write to tensors while the Capture key below sees only pure calls.
///
/// Tensors keep the sizes, strides and aliasing that they have in PyTorch, but a write touches no storage. It makes
/// a new version of the storage, and later reads through any view are redirected to that version.
class Functionalizer {
 public:
  /// May replace a call by others. If it returns nothing, the call is passed on whole.
  using Lowering = std::function<std::optional<IValue>(const Operator&, Args)>;

  /// Turns both keys on for this thread, for as long as it lives.
  explicit Functionalizer(Capture& capture, Lowering lowering = nullptr);

  /// The functionalizer of this thread, which must have one.
  static Functionalizer& current();
  Capture& capture() const { return capture_; }
  /// Serves a call that has reached the key.
  IValue dispatch(const Operator& op, Args args);

  /// Declares a tensor whose handle others hold. Changing its sizes or strides ends the region. So does writing a
  /// small part of a large one, unless that can be an update: a plan would copy all of it. Any other large tensor may
  /// be read and partly written only a few times in turn, for the same reason.
  void pin(const Tensor& input);
  bool is_input(const Tensor& tensor) const { return input_storages_.contains(tensor.storage().get()); }
  /// Lets writes to parts of `input` become updates (runtime/ops/indexing/update.h), which need no copy and end no
  /// region. A plan does them in the input's own memory.
  void allow_updates(const Tensor& input) { updatable_.insert(input.storage().get()); }
  /// Says that no interpreter could take over from this capture, so that operators which can do without reading
  /// elements take that way, even if it is slower.
  void forbid_region_ends() { may_end_region_ = false; }
  bool may_end_region() const { return may_end_region_; }
  bool has_updates() const { return has_updates_; }
  /// Whether it is written, and not by updates alone.
  bool needs_write_back(const Tensor& input) const { return is_written(input) && !is_in_own_memory(input); }
  bool is_written(const Tensor& tensor) const { return versions_.contains(tensor.storage().get()); }
  /// The same view of its storage's newest version.
  Tensor newest(const Tensor& tensor) const;
  /// The value of the graph that holds the newest version of the whole storage of `tensor`.
  Value* contents_of(const Tensor& tensor) const;

 private:
  struct Version {
    std::shared_ptr<Storage> original;  ///< It is held so that its address stays unique.
    std::shared_ptr<Storage> newest;
    bool is_read = false;    ///< A write to part of it then copies the rest.
    int copies = 0;          ///< How often that has happened to the versions before it.
    bool is_update = false;  ///< Whether updates alone have led to it.
  };

  /// `newest`, for a call that reads it.
  Tensor read(const Tensor& tensor);
  /// Whether a plan will have the newest version of the storage of `tensor` in the storage itself.
  bool is_in_own_memory(const Tensor& tensor) const;
  bool may_update(const Tensor& target) const;
  void record_update(const Tensor& target, UpdateView<Tensor> call);
  void leave_if_small(const Tensor& target, Size elements) const;
  void write(const Tensor& target, const Tensor& source);

  Capture& capture_;
  Lowering lowering_;
  std::unordered_map<const Storage*, Version> versions_;
  std::unordered_set<const void*> pinned_;
  std::unordered_set<const Storage*> input_storages_;
  std::unordered_set<const Storage*> updatable_;
  bool has_updates_ = false;
  bool may_end_region_ = true;
  ScopedValue<Functionalizer*> as_current_{ThreadState::current().functionalizer, this};
  LocalKeys keys_{{DispatchKey::Functionalize, DispatchKey::Capture}};
};

}  // namespace relight
