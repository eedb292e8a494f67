#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <string_view>

#include "runtime/cpp_function.h"

/// Which kernel serves which key.
namespace relight {

inline constexpr size_t runtime_key_count = static_cast<size_t>(DispatchKey::EndOfRuntimeBackendKeys) + 1;

/// Where an operator's kernel for a key comes from.
struct Resolution {
  enum class Source : uint8_t {
    Missing,
    Kernel,    ///< One that the operator has for `registered`: the key itself, or an alias of it.
    Fallback,  ///< The key's.
    /// `AutogradOther` serves many kinds of tensor. Some have kernels, which the composite one would hide.
    Ambiguous,
  };

  Source source = Source::Missing;
  DispatchKey registered = DispatchKey::Undefined;
};

/// Applies c10's precedence, given the keys for which an operator has kernels:
///
/// 1. A kernel for `key` itself.
/// 2. `CompositeExplicitAutogradNonFunctional`, then `CompositeExplicitAutograd`.
/// 3. `CompositeImplicitAutogradNestedTensor`, then `CompositeImplicitAutograd`. The second does not serve an
///    Autograd key whose backend has another kernel, which would then never run.
/// 4. `Autograd`, or `FuncTorchBatchedDecomposition`.
/// 5. The key's fallback.
Resolution resolve_key(DispatchKey key, const std::function<bool(DispatchKey)>& has_kernel, bool has_fallback);

/// An operator's kernels by key, as far as calls have needed them. Any number of threads may read while one writes.
struct DispatchTable {
  /// Keys that are known to fall through for all backends, so that a call need not look at their entries.
  std::atomic<DispatchKeySet> fallthroughs;
  std::array<std::atomic<const CppFunction*>, runtime_key_count> entries{};

  /// Returns null if none has been entered.
  const CppFunction* find(DispatchKey key) const {
    return entries[static_cast<size_t>(key)].load(std::memory_order_acquire);
  }
  void enter(DispatchKey key, const CppFunction& kernel);
  void clear();
};

/// The kernel for the highest of `keys` that does not fall through. Takes those that do out of `keys`.
/// Throws an `ErrorKind::Unsupported` error, which lists the keys that have a kernel, if that key has none.
const CppFunction& select_kernel(const Operator& op, DispatchKeySet& keys);

}  // namespace relight
