#pragma once

#include <unordered_map>

#include "ir/graph/graph_builder.h"
#include "ir/values/snapshot.h"
#include "runtime/keys/postponed_tensors.h"

namespace relight {

/// Thrown by the Capture key for a composite that cannot be one node, so that the key above runs its body instead.
struct MustDecompose : std::exception {};

/// The reasons for which several places end a region.
inline constexpr const char* only_interpreted = "it runs only in the interpreter";
inline constexpr const char* viewed_as_another_type = "it views the memory of a tensor as another element type";

/// The Capture key: records pure operator calls as a graph whose tensors all have sizes and strides.
///
/// A tensor without data stands for a value of the graph, or for a view of one. A tensor with data is *known*: it
/// came from sizes, numbers and frozen weights alone. Small calls on known tensors are evaluated, not recorded.
/// Where they depend on a variable size, they are *postponed*: recorded after all, unless they work on single numbers.
class Capture {
 public:
  /// Appends to `block`. A `Functionalizer` turns the key on.
  explicit Capture(const Block& block) : Capture(GraphBuilder(block)) {}
  explicit Capture(GraphBuilder builder) : builder_(std::move(builder)) {}

  /// Serves a call that has reached the key.
  IValue record(const Operator& op, Args args);

  /// A tensor that stands for `value`, whose type has sizes.
  Tensor bind(Value* value);
  /// Emits a constant or a view if needed.
  Value* value_of(const Tensor& tensor);
  /// `tensor` itself, unless it views complex numbers as real ones or the reverse. Then it records the calls that
  /// compute the same elements, with any strides.
  Tensor as_value(const Tensor& tensor);
  /// A dense tensor over all of `storage`, with the type and sizes that it was made with where those are known.
  Tensor whole(const std::shared_ptr<Storage>& storage, DType dtype) const;
  /// A copy of the dense tensor `base`, with `part` in `window`.
  Tensor overwrite(const Tensor& base, const Tensor& part, const Geometry& window);

  /// Records a node that is no call. The caller adds its outputs, and binds them.
  JitNode& add_node(Symbol kind, const Values& inputs);

  /// Sets the location for the nodes that are recorded from now on.
  void set_location(const Location& location);
  /// `args` with known tensors, for a call that needs their elements, or nothing if those depend on data. It throws an
  /// `Error` if it cannot compute a postponed one, since the region is better captured with plain sizes than cut short.
  std::optional<std::vector<IValue>> as_known(Args args);
  /// The number of calls that were recorded.
  size_t size() const { return size_; }
  bool draws_random_numbers() const { return draws_random_numbers_; }

 private:
  struct Root {
    std::shared_ptr<Storage> storage;  ///< It is held so that its address stays unique.
    Value* value;
    Value* last_view = nullptr;  ///< A composite often reads one view several times in a row.
  };

  /// Throws if this thread's budgets cannot afford to plan one more call. The interpreter then runs the region.
  void count_call();
  IValue emit(const Operator& op, Args args, const IValue& shapes);
  Value* value_of(const IValue& argument);

  /// The value for all of the storage of a known tensor that is variable.
  Value* known_root(const Tensor& tensor);

  Value* constant(const IValue& value);
  /// What a call gives under the Meta key.
  IValue infer_shapes(const Operator& op, Args args);

  struct ConstantHash {
    size_t operator()(const IValue& value) const { return hash_of_identical(value); }
  };
  struct ConstantEqual {
    bool operator()(const IValue& a, const IValue& b) const;
  };

  GraphBuilder builder_;
  std::unordered_map<IValue, Value*, ConstantHash, ConstantEqual> constants_;
  std::pmr::monotonic_buffer_resource pool_;
  std::pmr::unordered_map<const Storage*, Root> roots_{&pool_};
  /// Networks repeat their layers, and inferring the shapes of a composite means running it.
  std::unordered_map<Snapshot::Key, IValue, Snapshot::KeyHash> fresh_shapes_;
  PostponedTensors postponed_;
  size_t size_ = 0;
  bool draws_random_numbers_ = false;
};

}  // namespace relight
