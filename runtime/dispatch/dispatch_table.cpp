#include "runtime/dispatch_table.h"

#include <algorithm>

#include "runtime/dispatch/registry.h"

namespace relight {
namespace {

/// `select_kernel`, key by key. It is kept out of line so that the usual case saves no registers.
[[gnu::noinline]] const CppFunction& search(const Operator& op, DispatchKeySet& keys) {
  while (true) {
    const DispatchKey key = keys.highest();
    const DispatchTable* table = op.cache.table.load(std::memory_order_acquire);
    const CppFunction* kernel = table ? table->find(key) : nullptr;
    if (!kernel) kernel = &Registry::instance().resolve(op, key);
    if (!kernel->is_fallthrough()) return *kernel;
    keys = keys.below(key);
  }
}

}  // namespace

Resolution resolve_key(DispatchKey key, const std::function<bool(DispatchKey)>& has_kernel, bool has_fallback) {
  using enum DispatchKey;
  using Source = Resolution::Source;
  const auto serves = [&](DispatchKey alias) { return has_kernel(alias) && runtime_keys(alias).has(key); };
  // A call without any key has no backend to choose, and so takes any composite.
  const auto computes = [&](DispatchKey alias) { return serves(alias) || (key == Undefined && has_kernel(alias)); };

  if (has_kernel(key)) return {Source::Kernel, key};
  for (const DispatchKey alias : {CompositeExplicitAutogradNonFunctional, CompositeExplicitAutograd}) {
    if (computes(alias)) return {Source::Kernel, alias};
  }
  if (serves(CompositeImplicitAutogradNestedTensor)) return {Source::Kernel, CompositeImplicitAutogradNestedTensor};
  if (computes(CompositeImplicitAutograd)) {
    const bool would_hide = std::ranges::any_of(keys_under_autograd(key).keys(), has_kernel);
    if (would_hide && key == AutogradOther) return {Source::Ambiguous};
    if (!would_hide && !has_kernel(CompositeExplicitAutograd)) return {Source::Kernel, CompositeImplicitAutograd};
  }
  for (const DispatchKey alias : {Autograd, FuncTorchBatchedDecomposition}) {
    if (serves(alias)) return {Source::Kernel, alias};
  }
  return has_fallback ? Resolution{Source::Fallback, key} : Resolution{};
}

void DispatchTable::enter(DispatchKey key, const CppFunction& kernel) {
  entries[static_cast<size_t>(key)].store(&kernel, std::memory_order_release);
  if (kernel.is_fallthrough() && backend_of(key) == BackendComponent::Invalid) {
    fallthroughs.store(fallthroughs.load() | DispatchKeySet{key}, std::memory_order_release);
  }
}

void DispatchTable::clear() {
  fallthroughs.store({}, std::memory_order_release);
  for (auto& entry : entries) entry.store(nullptr, std::memory_order_release);
}

const CppFunction& select_kernel(const Operator& op, DispatchKeySet& keys) {
  const DispatchTable* table = op.cache.table.load(std::memory_order_acquire);
  if (!table) return search(op, keys);
  const DispatchKeySet served = keys - table->fallthroughs.load(std::memory_order_acquire);
  const DispatchKey key = served.highest();
  const CppFunction* kernel = table->find(key);
  if (!kernel || kernel->is_fallthrough()) return search(op, keys);
  // The lower keys all stay, since the kernel may pass them to another operator.
  keys = served | keys.below(key);
  return *kernel;
}

}  // namespace relight
