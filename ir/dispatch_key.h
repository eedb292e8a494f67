#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "ir/support/error.h"

// Each list applies `F` to its members, so that the enumerations and their names cannot drift apart.
// clang-format off

/// Lists the backends by rising priority. `F` also gets `prefix`.
#define RELIGHT_BACKENDS(F, prefix)                                                                           \
  F(prefix, CPU) F(prefix, CUDA) F(prefix, HIP) F(prefix, XLA) F(prefix, MPS) F(prefix, IPU) F(prefix, XPU)   \
  F(prefix, HPU) F(prefix, VE) F(prefix, Lazy) F(prefix, MTIA) F(prefix, PrivateUse1) F(prefix, PrivateUse2)  \
  F(prefix, PrivateUse3) F(prefix, Meta)

/// Lists the functionalities by rising priority.
#define RELIGHT_FUNCTIONALITIES(F)                                                                            \
  /* Kinds of tensor, whose kernels compute. */                                                               \
  F(Dense) F(FPGA) F(ORT) F(Vulkan) F(Metal) F(Quantized) F(CustomRNGKeyId) F(MkldnnCPU) F(Sparse)            \
  F(SparseCsrCPU) F(SparseCsrCUDA) F(NestedTensor)                                                            \
  /* Layers, whose kernels pass a call on. */                                                                 \
  F(BackendSelect) F(Python) F(Fake) F(FuncTorchDynamicLayerBackMode) F(Capture) F(Functionalize) F(Vmap)     \
  F(Named) F(Conjugate) F(Negative) F(ZeroTensor) F(ADInplaceOrView) F(AutogradOther) F(AutogradFunctionality)\
  F(AutogradNestedTensor) F(Tracer) F(AutocastCPU) F(AutocastXPU) F(AutocastIPU) F(AutocastHPU)               \
  F(AutocastXLA) F(AutocastCUDA) F(AutocastPrivateUse1) F(FuncTorchBatched) F(FuncTorchVmapMode) F(Batched)   \
  F(VmapMode) F(FuncTorchGradWrapper) F(DeferredInit) F(PythonTLSSnapshot) F(FuncTorchDynamicLayerFrontMode)  \
  F(TESTING_ONLY_GenericWrapper) F(TESTING_ONLY_GenericMode) F(PreDispatch) F(PythonDispatcher)

/// The functionalities that have a key for each backend, and the prefix of those keys.
#define RELIGHT_PER_BACKEND_FUNCTIONALITIES(F)                                                                \
  F(Dense, ) F(Quantized, Quantized) F(Sparse, Sparse) F(NestedTensor, NestedTensor)                          \
  F(AutogradFunctionality, Autograd)

/// Keys that stand for several others when a kernel is registered. No call has them.
#define RELIGHT_ALIAS_KEYS(F)                                                                                 \
  F(Autograd) F(CompositeImplicitAutograd) F(FuncTorchBatchedDecomposition)                                   \
  F(CompositeImplicitAutogradNestedTensor) F(CompositeExplicitAutograd) F(CompositeExplicitAutogradNonFunctional)

/// Names from earlier versions of PyTorch, and the keys that they mean.
#define RELIGHT_OLD_KEY_NAMES(F)                                                                              \
  F(CatchAll, Undefined) F(DefaultBackend, CompositeExplicitAutograd) F(CPUTensorId, CPU)                     \
  F(CUDATensorId, CUDA) F(Autocast, AutocastCUDA) F(PrivateUse1_PreAutograd, AutogradPrivateUse1)             \
  F(PrivateUse2_PreAutograd, AutogradPrivateUse2) F(PrivateUse3_PreAutograd, AutogradPrivateUse3)

namespace relight {

#define RELIGHT_KEY(name) name,
#define RELIGHT_PREFIXED_KEY(prefix, name) prefix##name,
#define RELIGHT_KEY_PER_BACKEND(name, prefix) \
  StartOf##name##Backends, RELIGHT_BACKENDS(RELIGHT_PREFIXED_KEY, prefix) EndOf##name##Backends = prefix##Meta,
#define RELIGHT_OLD_KEY(name, key) name = (key),

enum class BackendComponent : uint8_t { Invalid, RELIGHT_BACKENDS(RELIGHT_PREFIXED_KEY, ) };

/// What may handle an operator call, under c10's names. `Capture` and `Vmap` are Relight's own.
enum class DispatchKey : uint8_t {
  // NOLINTBEGIN(readability-identifier-naming)
  Undefined,
  RELIGHT_FUNCTIONALITIES(RELIGHT_KEY)
  EndOfFunctionalityKeys,
  RELIGHT_PER_BACKEND_FUNCTIONALITIES(RELIGHT_KEY_PER_BACKEND)
  EndOfRuntimeBackendKeys = EndOfAutogradFunctionalityBackends,
  RELIGHT_ALIAS_KEYS(RELIGHT_KEY)
  StartOfAliasKeys = Autograd,
  EndOfAliasKeys = CompositeExplicitAutogradNonFunctional,
  RELIGHT_OLD_KEY_NAMES(RELIGHT_OLD_KEY)
  // NOLINTEND(readability-identifier-naming)
};

#undef RELIGHT_KEY
#undef RELIGHT_PREFIXED_KEY
#undef RELIGHT_KEY_PER_BACKEND
#undef RELIGHT_OLD_KEY
// clang-format on

inline constexpr unsigned backend_count = static_cast<unsigned>(BackendComponent::Meta);

constexpr bool is_alias(DispatchKey key) { return key >= DispatchKey::StartOfAliasKeys; }

/// `SparseCUDA` for Sparse and CUDA. A functionality that all backends share is returned as it is.
constexpr DispatchKey key_for(DispatchKey functionality, BackendComponent backend) {
#define RELIGHT_CASE(name, prefix) \
  case DispatchKey::name:          \
    return static_cast<DispatchKey>(static_cast<int>(DispatchKey::StartOf##name##Backends) + static_cast<int>(backend));
  switch (functionality) {
    RELIGHT_PER_BACKEND_FUNCTIONALITIES(RELIGHT_CASE)
    default: return functionality;
  }
#undef RELIGHT_CASE
}

/// CUDA for `SparseCUDA`, and Invalid for a key that all backends share.
constexpr BackendComponent backend_of(DispatchKey key) {
  if (key < DispatchKey::StartOfDenseBackends || is_alias(key)) return BackendComponent::Invalid;
  const unsigned position = static_cast<unsigned>(key) - static_cast<unsigned>(DispatchKey::StartOfDenseBackends);
  return static_cast<BackendComponent>(position % (backend_count + 1));
}

/// Sparse for `SparseCUDA`, and Undefined for an alias.
constexpr DispatchKey functionality_of(DispatchKey key) {
  if (key < DispatchKey::EndOfFunctionalityKeys) return key;
#define RELIGHT_CASE(name, prefix) \
  if (key <= DispatchKey::EndOf##name##Backends) return DispatchKey::name;
  RELIGHT_PER_BACKEND_FUNCTIONALITIES(RELIGHT_CASE)
#undef RELIGHT_CASE
  return DispatchKey::Undefined;
}

/// A set of keys in one word: a bit for each backend, and above those a bit for each functionality. It holds every
/// combination of its backends and functionalities. A call goes to the kernel of the highest.
class DispatchKeySet {
 public:
  constexpr DispatchKeySet() = default;
  /// Aliases add nothing; see `runtime_keys`.
  constexpr DispatchKeySet(std::initializer_list<DispatchKey> keys) {
    for (const DispatchKey key : keys) bits_ |= bit(functionality_of(key)) | bit(backend_of(key));
  }
  explicit constexpr DispatchKeySet(BackendComponent backend) : bits_(bit(backend)) {}

  static constexpr DispatchKeySet all() { return from_bits(bit(DispatchKey::EndOfFunctionalityKeys) - 1); }

  constexpr uint64_t bits() const { return bits_; }
  /// Whether it has no key, which backends alone do not make.
  constexpr bool empty() const { return bits_ <= backend_bits; }
  constexpr bool has(DispatchKey key) const {
    const DispatchKeySet wanted{key};
    return !wanted.empty() && (*this & wanted) == wanted;
  }
  constexpr BackendComponent highest_backend() const {
    return static_cast<BackendComponent>(std::bit_width(bits_ & backend_bits));
  }
  constexpr DispatchKey highest() const {
    return key_for(static_cast<DispatchKey>(std::bit_width(bits_ >> backend_count)), highest_backend());
  }
  /// The keys whose functionalities rank below that of `key`: what its kernel passes to `redispatch`.
  constexpr DispatchKeySet below(DispatchKey key) const {
    const uint64_t limit = bit(functionality_of(key));
    return from_bits(bits_ & (limit == 0 ? backend_bits : limit - 1));
  }
  constexpr DispatchKeySet without(BackendComponent backend) const { return from_bits(bits_ & ~bit(backend)); }
  /// Lists its keys by rising priority.
  std::vector<DispatchKey> keys() const;

  constexpr DispatchKeySet operator|(DispatchKeySet other) const { return from_bits(bits_ | other.bits_); }
  constexpr DispatchKeySet operator&(DispatchKeySet other) const { return from_bits(bits_ & other.bits_); }
  /// Removes functionalities only, since the others may need the backends.
  constexpr DispatchKeySet operator-(DispatchKeySet other) const {
    return from_bits(bits_ & (~other.bits_ | backend_bits));
  }
  constexpr bool operator==(const DispatchKeySet&) const = default;

 private:
  static constexpr uint64_t backend_bits = (uint64_t{1} << backend_count) - 1;
  static_assert(backend_count + static_cast<unsigned>(DispatchKey::EndOfFunctionalityKeys) <= 64);

  static constexpr uint64_t bit(BackendComponent backend) {
    return (uint64_t{1} << static_cast<unsigned>(backend)) >> 1;
  }
  static constexpr uint64_t bit(DispatchKey functionality) {
    return (uint64_t{1} << static_cast<unsigned>(functionality)) >> 1 << backend_count;
  }
  static constexpr DispatchKeySet from_bits(uint64_t bits) {
    DispatchKeySet set;
    set.bits_ = bits;
    return set;
  }

  uint64_t bits_ = 0;
};

/// The keys that an alias stands for. Any other key stands for itself.
DispatchKeySet runtime_keys(DispatchKey key);
/// The keys that compute what an Autograd key differentiates: CPU for `AutogradCPU`. It is empty for any other key.
DispatchKeySet keys_under_autograd(DispatchKey key);

std::string_view to_string(BackendComponent backend);
std::string_view to_string(DispatchKey key);
/// `DispatchKeySet(CPU, AutogradCPU)`.
std::string to_string(DispatchKeySet keys);
/// Throws an `ErrorKind::Usage` error for a name that it does not know.
DispatchKey parse_dispatch_key(std::string_view name);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::BackendComponent);
RELIGHT_FORMATTABLE(relight::DispatchKey);
RELIGHT_FORMATTABLE(relight::DispatchKeySet);
