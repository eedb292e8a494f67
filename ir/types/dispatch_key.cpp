#include "ir/dispatch_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace relight {
namespace {

using enum DispatchKey;

struct OtherName {
  std::string_view name;
  DispatchKey key;
};

// clang-format off
#define NAME(name) #name,
#define PREFIXED_NAME(prefix, name) #prefix #name,
#define NAME_PER_BACKEND(name, prefix) "StartOf" #name "Backends", RELIGHT_BACKENDS(PREFIXED_NAME, prefix)
#define OTHER_NAME(name, key) {#name, key},
#define END_MARKER(name, prefix) OTHER_NAME(EndOf##name##Backends, prefix##Meta)

constexpr auto backend_names = std::to_array<std::string_view>({"Invalid", RELIGHT_BACKENDS(PREFIXED_NAME, )});

constexpr auto key_names = std::to_array<std::string_view>({
    "Undefined",
    RELIGHT_FUNCTIONALITIES(NAME)
    "EndOfFunctionalityKeys",
    RELIGHT_PER_BACKEND_FUNCTIONALITIES(NAME_PER_BACKEND)
    RELIGHT_ALIAS_KEYS(NAME)
});
static_assert(key_names.size() == static_cast<size_t>(EndOfAliasKeys) + 1);

constexpr auto other_names = std::to_array<OtherName>({
    RELIGHT_OLD_KEY_NAMES(OTHER_NAME)
    RELIGHT_PER_BACKEND_FUNCTIONALITIES(END_MARKER)
});
// clang-format on

constexpr DispatchKeySet every_backend = DispatchKeySet::all().below(Undefined);
/// The kinds of tensor that have no Autograd key of their own.
constexpr DispatchKeySet under_autograd_other =
    every_backend |
    DispatchKeySet{FPGA, ORT, Vulkan, Metal, Quantized, CustomRNGKeyId, MkldnnCPU, Sparse, SparseCsrCPU, SparseCsrCUDA};
constexpr DispatchKeySet computing = under_autograd_other | DispatchKeySet{Dense};
constexpr DispatchKeySet differentiating =
    every_backend | DispatchKeySet{AutogradOther, AutogradFunctionality, AutogradNestedTensor};

}  // namespace

std::vector<DispatchKey> DispatchKeySet::keys() const {
  std::vector<DispatchKey> members;
  for (auto index = static_cast<int>(Dense); index < static_cast<int>(EndOfFunctionalityKeys); ++index) {
    for (unsigned backend = 1; backend <= backend_count; ++backend) {
      const DispatchKey key = key_for(static_cast<DispatchKey>(index), static_cast<BackendComponent>(backend));
      if (has(key) && (members.empty() || members.back() != key)) members.push_back(key);
    }
  }
  return members;
}

DispatchKeySet runtime_keys(DispatchKey key) {
  switch (key) {
    case Autograd: return differentiating;
    case CompositeImplicitAutograd: return computing | differentiating | DispatchKeySet{NestedTensor};
    case CompositeImplicitAutogradNestedTensor:
      return every_backend | DispatchKeySet{NestedTensor, AutogradNestedTensor};
    case CompositeExplicitAutograd: return computing;
    case CompositeExplicitAutogradNonFunctional:  // Not for tensors that cannot be written in place or viewed.
      return (computing - DispatchKeySet{Sparse}).without(BackendComponent::XLA).without(BackendComponent::Lazy);
    case FuncTorchBatchedDecomposition: return {FuncTorchBatched};
    default: return {key};
  }
}

DispatchKeySet keys_under_autograd(DispatchKey key) {
  if (key == AutogradOther) return under_autograd_other;
  if (key == AutogradNestedTensor) return every_backend | DispatchKeySet{NestedTensor};
  // c10 pairs these three with no backend, so a composite kernel serves them even beside the backend's own.
  if (key == AutogradHIP || key == AutogradVE || key == AutogradMTIA) return {};
  if (functionality_of(key) == AutogradFunctionality) return {key_for(Dense, backend_of(key))};
  return {};
}

std::string_view to_string(BackendComponent backend) { return backend_names.at(static_cast<size_t>(backend)); }

std::string_view to_string(DispatchKey key) { return key_names.at(static_cast<size_t>(key)); }

std::string to_string(DispatchKeySet keys) { return fmt::format("DispatchKeySet({})", fmt::join(keys.keys(), ", ")); }

DispatchKey parse_dispatch_key(std::string_view name) {
  if (const auto* const found = std::ranges::find(key_names, name); found != key_names.end()) {
    return static_cast<DispatchKey>(found - key_names.begin());
  }
  const auto* const other = std::ranges::find(other_names, name, &OtherName::name);
  if (other == other_names.end()) fail(ErrorKind::Usage, "'{}' is not a dispatch key", name);
  return other->key;
}

}  // namespace relight
