#include <ATen/DLConvertor.h>

#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;

/// A `DLManagedTensor` as another library sees it.
struct Foreign {
  void* data;
  std::array<int32_t, 2> device;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* sizes;
  const int64_t* strides;
  uint64_t byte_offset;
  void* owner;
  void (*deleter)(Foreign*);
};

TEST(LibtorchDLPack, AnotherLibrarySeesTheTensorsMemory) {
  auto* seen = reinterpret_cast<Foreign*>(at::toDLPack(torch::arange(6, torch::kShort).view({2, 3}).t().slice(0, 1)));
  EXPECT_THAT(seen->device, testing::ElementsAre(1, 0));
  EXPECT_EQ(std::tuple(seen->code, seen->bits, seen->lanes), std::tuple(0, 16, 1));
  EXPECT_THAT(std::vector(seen->sizes, seen->sizes + seen->rank), testing::ElementsAre(2, 2));
  EXPECT_THAT(std::vector(seen->strides, seen->strides + seen->rank), testing::ElementsAre(1, 3));
  EXPECT_EQ(static_cast<int16_t*>(seen->data)[(seen->byte_offset / 2) + 3], 4);
  seen->deleter(seen);
}

TEST(LibtorchDLPack, EachTypeComesBackWithoutACopy) {
  for (const torch::Dtype type :
       {torch::kBool, torch::kByte, torch::kLong, torch::kBFloat16, torch::kHalf, torch::kComplexDouble}) {
    const Tensor x = torch::ones({2, 3}, type).t();
    const Tensor back = at::fromDLPackVersioned(at::toDLPackVersioned(x));
    EXPECT_TRUE(back.data_ptr() == x.data_ptr() && back.strides() == x.strides() && back.scalar_type() == type) << type;
  }
}

TEST(RelightDLPack, TheLenderGetsItsMemoryBackOnce) {
  std::array<double, 3> numbers{1, 2, 3};
  const std::array<int64_t, 1> sizes{2};
  int returns = 0;
  Foreign lent{numbers.data(), {1, 0}, 1, 2, 64, 1, sizes.data(), nullptr, sizeof(double), &returns, [](Foreign* self) {
                 ++*static_cast<int*>(self->owner);
               }};
  const auto borrow = [&] { return at::fromDLPack(reinterpret_cast<DLManagedTensor*>(&lent)); };
  Tensor view = borrow().view({2, 1});
  EXPECT_THAT(view, holds({2, 1}, {2, 3}));
  EXPECT_EQ(returns, 0);
  view.reset();
  EXPECT_EQ(returns, 1);

  lent.lanes = 4;
  EXPECT_THAT(borrow, fails_with("4 lanes of 64 bits"));
  lent.device = {2, 0};
  EXPECT_THAT(borrow, fails_with("not on the CPU"));
  EXPECT_EQ(returns, 1);
}

}  // namespace
}  // namespace libtorch_test
