// The orders in which PyTorch packs weights of 4 bits. tests/oracle compares that of the host with PyTorch itself.

#include "runtime/ops/functional.h"
#include "runtime/ops/quantized/narrow_products.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

TEST(PackedNibbles, FullBlocksPairTheirHalvesOrNeighbours) {
  const Tensor matrix = tensor("Int(6, 2){0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13}");
  const Tensor plain = tensor("Byte(1, 6){128, 145, 162, 179, 196, 213}");
  for (const auto& [height, bytes] :
       {std::pair{4, "Byte(6, 1){32, 49, 168, 185, 84, 220}"}, {-4, "Byte(6, 1){16, 50, 152, 186, 84, 220}"}}) {
    const Tensor packed = pack_int4_blocks(matrix, height);
    EXPECT_TRUE(is_close(packed, bytes, 0));
    EXPECT_TRUE(is_close(nibbles_from_blocks(transpose(packed, 0, 1), height), plain, 0));
  }
}

}  // namespace
}  // namespace relight::testing
