#pragma once

#include <map>
#include <unordered_map>

#include "runtime/autograd/backward.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/thread_state.h"

namespace relight {

class Graph;

/// The keys that a thread includes while it has a tape.
inline constexpr DispatchKeySet autograd_keys{DispatchKey::AutogradCPU, DispatchKey::ADInplaceOrView};

/// A storage, as the tensors of one lineage and their views see it.
using Memory = std::pair<const Storage*, uint64_t>;

/// What a memory holds between two writes, and how it came to.
struct Version {
  enum class Kind : uint8_t { Leaf, Result, Writes };

  /// The elements of an earlier version that a tensor stood for.
  struct Read {
    std::shared_ptr<Version> version;  ///< It is null if the tensor had no history.
    Geometry window;
    DType dtype;
    uint64_t lineage;
  };
  struct Edge {
    Read source;
    size_t operand = 0;  ///< The call's argument, as in `Backward`.
    size_t item = 0;
    Geometry target;  ///< The elements that a write goes to.
  };

  Kind kind;
  Geometry layout;  ///< It is dense, and covers all of the memory.
  DType dtype;
  std::vector<Edge> edges;            ///< The operands that have a history, or writes that do not overlap.
  std::shared_ptr<Version> previous;  ///< What the writes went into, if that had a history.
  std::shared_ptr<SavedCall> call;
  size_t result = 0;
  Tensor gradient;  ///< This is the tensor's `.grad`.
  bool keeps_gradient = false;
  bool is_read = false;
  Memory memory;
  std::weak_ptr<Storage> storage;  ///< It also keeps the address in `memory` from being used again.
};

/// The Autograd keys and `ADInplaceOrView`: writes down how tensors come from those that require a gradient.
///
/// History belongs to a `Memory`, and a tensor is a window into it. So views need no rule, and a write through one
/// reaches all the others. Only primitives are written down: a composite runs its body. All history ends with the tape.
class Tape {
 public:
  /// Turns the keys on for this thread, for as long as it lives. It is for one call of `method`, if that is given.
  explicit Tape(const Graph* method = nullptr);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// Returns null if this thread has none.
  static Tape* current();

  // The fallbacks of the keys.
  static IValue record(const Operator& op, DispatchKeySet keys, Args args);
  static IValue protect_saved(const Operator& op, DispatchKeySet keys, Args args);

  /// Whether gradients can flow to `tensor` or through it. Frozen weights have none.
  bool follows(const Tensor& tensor) const { return is_marked(tensor) || find(tensor); }
  /// Whether it was computed from a tensor that requires a gradient, or views one.
  bool has_history(const Tensor& tensor) const { return !is_marked(tensor) && find(tensor); }
  /// Whether it knows nothing that the marks on tensors do not tell.
  bool is_blank() const { return is_blank_; }
  /// Whether some `.grad` has been set.
  bool holds_gradients() const { return holds_gradients_; }
  const Graph* method() const { return method_; }

  Version::Read read(const Tensor& tensor);
  /// Whether a tensor of `lineage` is `view`, or was taken from it.
  bool is_within(uint64_t lineage, const Tensor& view) const;
  /// Each follows those that it was made from.
  const std::vector<std::shared_ptr<Version>>& versions() const { return versions_; }
  void set_gradient(Version& version, Tensor gradient);
  /// Must come before each write to `storage`: gives the calls that have read it copies of what they read.
  void copy_saved(const Storage& storage);
  /// Frees what no tensor that is still alive was made from.
  void sweep();

  /// While one lives, calls are not the model's own, and so no later write makes them an error.
  class Inner {
   public:
    /// `model_arguments` are those of the model's call, if one is being decomposed.
    explicit Inner(Tape& tape, Args model_arguments = {}) : tape_(tape) {
      if (tape_.depth_++ == 0) tape_.model_arguments_ = model_arguments;
    }
    Inner(const Inner&) = delete;
    Inner& operator=(const Inner&) = delete;
    ~Inner() { --tape_.depth_; }

   private:
    Tape& tape_;
  };

 private:
  struct View {
    uint64_t parent;
    uint64_t root;
  };

  static bool is_marked(const Tensor& tensor) { return tensor.requires_grad() && !tensor.storage()->is_frozen; }
  Memory memory_of(const Tensor& tensor) const;
  const std::shared_ptr<Version>* find(const Tensor& tensor) const;
  void add_version(const Tensor& tensor, Version version);
  void add_leaf(const Tensor& tensor);
  void add_views(Args args, const IValue& results, bool keep_history);
  std::shared_ptr<SavedCall> save(const Operator& op, Args args);
  IValue run_primitive(const Operator& op, DispatchKeySet keys, Args args);
  IValue run_write(const Operator& op, DispatchKeySet keys, Args args);

  const Graph* method_;
  std::vector<std::shared_ptr<Version>> versions_;
  std::map<Memory, std::shared_ptr<Version>> newest_;
  std::unordered_map<uint64_t, View> views_;  ///< The key is a view's lineage.
  std::unordered_multimap<const Storage*, std::weak_ptr<SavedCall>> readers_;
  Args model_arguments_;  ///< The arguments of the model's call that is running, unless that writes.
  int depth_ = 0;
  bool is_blank_ = true;
  bool holds_gradients_ = false;
  ScopedValue<Tape*> as_current_{ThreadState::current().tape, this};
  LocalKeys keys_{LocalKeys::included() | autograd_keys, LocalKeys::excluded() - autograd_keys};
};

}  // namespace relight
