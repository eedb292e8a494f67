#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "runtime/autograd/backward.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/thread_state.h"

namespace relight {

class Graph;
class Segment;

/// The keys that a thread includes while it has a tape.
inline constexpr DispatchKeySet autograd_keys{DispatchKey::AutogradCPU, DispatchKey::ADInplaceOrView};

/// A storage, as the tensors of one lineage and their views see it.
using Memory = std::pair<const Storage*, uint64_t>;

/// What a tape knows of a tensor.
enum class Origin : uint8_t { None, Marked, ViewOfLeaf, Computed };

/// The elements of `tensor` if it is dense, and else all that lie between them too.
Geometry layout_of(const Tensor& tensor);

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
  std::shared_ptr<Segment> segment;  ///< It stands for the call and the edges, if a plan has made the result.
  size_t result = 0;                 ///< Which result of the call it is, or which exit of the segment.
  Tensor gradient;                   ///< This is the tensor's `.grad`.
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
  /// Unless it `takes_segments`, a region whose history outlives it is interpreted.
  explicit Tape(const Graph* method = nullptr, bool takes_segments = false);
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
  /// Whether the model has asked for a gradient, or for one to be kept.
  bool was_asked() const { return was_asked_; }
  /// Whether some `.grad` has been set.
  bool holds_gradients() const { return holds_gradients_; }
  const Graph* method() const { return method_; }
  bool takes_segments() const { return takes_segments_; }
  Origin origin_of(const Tensor& tensor) const;

  /// Comes before each of the model's requests. Throws `NeedsData` if it is `partial`.
  void ask();
  /// Says that part of the history of its tensors lies on another tape.
  void make_partial() { is_partial_ = true; }
  /// Follows `tensor` as another tape does, without knowing how it was made.
  void adopt(const Tensor& tensor, Origin origin);

  Version::Read read(const Tensor& tensor);
  /// All of the newest version of `memory`, which must have one.
  Version::Read read_whole(const Memory& memory) const;
  /// The lineage that `lineage` is a view of, if any.
  std::optional<uint64_t> viewed_by(uint64_t lineage) const;
  /// Whether a tensor of `lineage` is `view`, or was taken from it.
  bool is_within(uint64_t lineage, const Tensor& view) const;
  /// Each follows those that it was made from.
  const std::vector<std::shared_ptr<Version>>& versions() const { return versions_; }
  void set_gradient(Version& version, Tensor gradient);
  void add_version(const Tensor& tensor, Version version);
  /// Notes that `source` was written to `target`, whose memory held `old` if it had a history.
  void add_write(const Tensor& target, Version::Read source, const std::shared_ptr<Version>& old);
  void add_view(const Tensor& view, uint64_t parent);
  /// Has `copy_saved` look after `call`, for as long as that lives.
  void add_reader(const Storage& storage, const std::shared_ptr<SavedCall>& call) { readers_.emplace(&storage, call); }
  /// Must come before each write to `storage`: gives the calls that have read it copies of what they read.
  void copy_saved(const Storage& storage);
  /// Frees what no tensor that is still alive was made from.
  void sweep();
  /// Also frees the history and the views that the tensors of `held` do not lead to, although their storage lives on.
  /// Those are all that will be used again, each by its storage and its own lineage. The tape must have no segments.
  void keep_only(std::span<const Memory> held);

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
    Memory memory;  ///< Its lineage is that of the first tensor in the chain of views.
  };

  static bool is_marked(const Tensor& tensor) { return tensor.requires_grad() && !tensor.storage()->is_frozen; }
  uint64_t root_of(uint64_t lineage) const;
  Memory memory_of(const Tensor& tensor) const;
  const std::shared_ptr<Version>* find(const Tensor& tensor) const;
  void add_leaf(const Tensor& tensor);
  void add_views(Args args, const IValue& results, bool keep_history);
  std::shared_ptr<SavedCall> save(const Operator& op, Args args);
  IValue run_primitive(const Operator& op, DispatchKeySet keys, Args args);
  IValue run_write(const Operator& op, DispatchKeySet keys, Args args);

  const Graph* method_;
  bool takes_segments_;
  std::vector<std::shared_ptr<Version>> versions_;
  std::map<Memory, std::shared_ptr<Version>> newest_;
  std::unordered_map<uint64_t, View> views_;  ///< The key is a view's lineage.
  std::unordered_multimap<const Storage*, std::weak_ptr<SavedCall>> readers_;
  Args model_arguments_;  ///< The arguments of the model's call that is running, unless that writes.
  int depth_ = 0;
  bool is_blank_ = true;
  bool is_partial_ = false;
  bool was_asked_ = false;
  bool holds_gradients_ = false;
  ScopedValue<Tape*> as_current_{ThreadState::current().tape, this};
  LocalKeys keys_{LocalKeys::included() | autograd_keys, LocalKeys::excluded() - autograd_keys};
};

}  // namespace relight
