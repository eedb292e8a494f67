#include "ir/dispatch_key.h"

#include <gmock/gmock.h>

namespace relight::testing {
namespace {

using enum DispatchKey;
using ::testing::ElementsAre;

TEST(DispatchKeys, PrintAndParseBack) {
  for (int index = 0; index <= static_cast<int>(EndOfAliasKeys); ++index) {
    const auto key = static_cast<DispatchKey>(index);
    EXPECT_EQ(parse_dispatch_key(to_string(key)), key);
  }
  EXPECT_EQ(to_string(BackendComponent::CUDA), "CUDA");
  EXPECT_EQ(to_string(QuantizedPrivateUse2), "QuantizedPrivateUse2");
  EXPECT_EQ(to_string(AutogradMeta), "AutogradMeta");
  EXPECT_EQ(to_string(CompositeExplicitAutograd), "CompositeExplicitAutograd");
  EXPECT_THROW(parse_dispatch_key("cpu"), Error);
}

TEST(DispatchKeys, HaveOldNamesAndMarkers) {
  EXPECT_EQ(parse_dispatch_key("CatchAll"), Undefined);
  EXPECT_EQ(parse_dispatch_key("DefaultBackend"), CompositeExplicitAutograd);
  EXPECT_EQ(parse_dispatch_key("CUDATensorId"), CUDA);
  EXPECT_EQ(parse_dispatch_key("Autocast"), AutocastCUDA);
  EXPECT_EQ(parse_dispatch_key("PrivateUse3_PreAutograd"), AutogradPrivateUse3);
  EXPECT_EQ(parse_dispatch_key("EndOfSparseBackends"), SparseMeta);
  EXPECT_EQ(static_cast<int>(StartOfNestedTensorBackends) + 1, static_cast<int>(NestedTensorCPU));
}

TEST(DispatchKeys, SplitIntoAFunctionalityAndABackend) {
  EXPECT_EQ(functionality_of(SparseXLA), Sparse);
  EXPECT_EQ(backend_of(SparseXLA), BackendComponent::XLA);
  EXPECT_EQ(backend_of(SparseCsrCUDA), BackendComponent::Invalid);
  for (const DispatchKey key : DispatchKeySet::all().keys()) {
    EXPECT_EQ(key_for(functionality_of(key), backend_of(key)), key);
    EXPECT_EQ(DispatchKeySet{key}.highest(), key);
  }
  EXPECT_EQ(DispatchKeySet::all().keys().size(), 42 + (5 * 15));
}

TEST(DispatchKeySets, HoldEveryCombinationOfTheirParts) {
  static_assert(sizeof(DispatchKeySet) == sizeof(uint64_t));
  constexpr DispatchKeySet keys{CPU, AutogradCUDA, Python};
  EXPECT_THAT(keys.keys(), ElementsAre(CPU, CUDA, Python, AutogradCPU, AutogradCUDA));
  EXPECT_EQ(keys.highest(), AutogradCUDA);
  EXPECT_EQ(keys.below(AutogradCUDA).highest(), Python);
  EXPECT_EQ(to_string(keys - DispatchKeySet{AutogradCUDA}), "DispatchKeySet(CPU, CUDA, Python)");
  EXPECT_TRUE(keys.below(CPU).empty());
  EXPECT_FALSE(keys.has(Undefined));
  EXPECT_FALSE(keys.has(Autograd));
}

TEST(DispatchKeySets, RankCaptureBelowFunctionalizeAndAutograd) {
  EXPECT_THAT((DispatchKeySet{Tracer, AutogradCPU, Functionalize, Capture, BackendSelect}.keys()),
              ElementsAre(BackendSelect, Capture, Functionalize, AutogradCPU, Tracer));
}

}  // namespace
}  // namespace relight::testing
