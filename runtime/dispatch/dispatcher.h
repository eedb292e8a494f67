#pragma once

#include <functional>
#include <vector>

#include "runtime/dispatch/operator.h"

namespace relight {

class JitNode;

/// The process's operators, as calls find them. `Library` changes them, and any thread may look meanwhile.
class Dispatcher final : public SchemaTable {
 public:
  static const Dispatcher& instance();

  std::span<const FunctionSchema* const> overloads(Symbol name) const override;
  std::shared_ptr<const ClassType> find_class(std::string_view name) const override;
  /// Those that are registered now, in no particular order.
  std::vector<std::reference_wrapper<const Operator>> operators() const;
  /// Finds an operator by full name, such as `aten::add.Tensor`. Throws an `ErrorKind::Unsupported` error if there is
  /// none.
  const Operator& find(std::string_view full_name) const;
  /// Returns null if there is none.
  const Operator* try_find(std::string_view full_name) const;
  /// `schema` must be an operator's own, not a copy.
  static const Operator& find(const FunctionSchema& schema);

  /// Grows whenever a registration may have changed what a call that was made before would do now.
  /// Plans from an earlier generation are stale.
  static int64_t generation();

 private:
  Dispatcher() = default;
};

/// The operator that `node` calls, or null if it is structural or unresolved.
const Operator* operator_of(const JitNode& node);
/// The primitive that `node` calls, or `Primitive::None`.
Primitive primitive_of(const JitNode& node);
/// The operator that is `primitive`. Of several overloads, it gives any.
const Operator& operator_for(Primitive primitive);

/// Sets, for as long as it lives, the keys that this thread adds to every call and those that it takes away.
/// A kernel passes a call on to lower keys by calling again with fewer, or through `Operator::redispatch`.
class LocalKeys {
 public:
  explicit LocalKeys(DispatchKeySet included, DispatchKeySet excluded = {});
  LocalKeys(const LocalKeys&) = delete;
  LocalKeys& operator=(const LocalKeys&) = delete;
  ~LocalKeys();

  static DispatchKeySet included();
  static DispatchKeySet excluded();
  /// Those that are included and not excluded.
  static DispatchKeySet current();
  /// The keys of a call whose arguments have these. CPU and BackendSelect are in every call, unless excluded.
  /// A call on a sparse, nested or Mkldnn tensor skips the layers that will see the calls on its parts, such as
  /// Autograd.
  static DispatchKeySet applied_to(DispatchKeySet of_arguments);

 private:
  DispatchKeySet outer_included_;
  DispatchKeySet outer_excluded_;
};

/// Adds to this thread's included keys, for as long as it lives.
struct IncludeKeys : LocalKeys {
  explicit IncludeKeys(DispatchKeySet keys) : LocalKeys(included() | keys, excluded()) {}
};

/// Adds to this thread's excluded keys, for as long as it lives. Exclusion wins, and holds for all backends.
struct ExcludeKeys : LocalKeys {
  explicit ExcludeKeys(DispatchKeySet keys) : LocalKeys(included(), excluded() | keys) {}
};

}  // namespace relight
