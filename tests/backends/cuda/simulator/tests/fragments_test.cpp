// The simulator and the attention kernel could share one misreading of where a matrix's elements lie in a warp. So each
// is compared with the layouts of CuTe, from NVIDIA's CUTLASS, whose headers tools/test installs.

#include "backends/cuda/kernels/attention/fragments.h"

#include <gtest/gtest.h>

#include "tests/backends/cuda/simulator/tests/run_ptx.h"

#if __has_include(<cute/tensor.hpp>)
#include <cute/tensor.hpp>
// These need the above.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

namespace simulator {
namespace {

using namespace relight::cuda;

/// One form of `mma.sync`. CuTe's layouts map a thread and one of its elements to a position that counts rows first.
template <class Instruction>
class Fragments : public ::testing::Test {
 protected:
  using Traits = cute::MMA_Traits<Instruction>;
  using Element = Traits::ValTypeA;

  static constexpr int depth = cute::get<2>(typename Traits::Shape_MNK());
  static constexpr int per_word = sizeof(uint32_t) / sizeof(Element);
  static constexpr int left_elements = 16 * depth / warp_size;
  static constexpr int right_elements = 8 * depth / warp_size;

  static Place<int> left(int lane, int index) { return split(typename Traits::ALayout()(lane, index), 16); }
  static Place<int> sum(int lane, int index) { return split(typename Traits::CLayout()(lane, index), 16); }
  static Place<int> right(int lane, int index) {  // CuTe describes its transpose.
    const auto [column, row] = split(typename Traits::BLayout()(lane, index), 8);
    return {row, column};
  }

  /// It takes the words of A, B and C from positions 0, 4 and 8, and leaves D at 12.
  static std::string product() {
    const char* type = per_word == 1 ? "tf32" : (std::same_as<Element, cute::half_t> ? "f16" : "bf16");
    const char* factors = right_elements == per_word ? "{%a0, %a1}, {%b0}" : "{%a0, %a1, %a2, %a3}, {%b0, %b1}";
    return fmt::format(R"(ld.global.v4.b32 {{%a0, %a1, %a2, %a3}}, [%own];
        ld.global.v2.b32 {{%b0, %b1}}, [%own+16];
        ld.global.v4.b32 {2}, [%own+32];
        mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 {2}, {3}, {2};
        st.global.v4.b32 [%own+48], {2};)",
                       depth, type, "{%c0, %c1, %c2, %c3}", factors);
  }

  static void put(uint32_t* words, int index, float value) {
    words[index / per_word] |= uint32_t{Element(value).raw()} << (16 * (index % per_word));
  }

 private:
  static Place<int> split(int position, int rows) { return {position % rows, position / rows}; }
};

using Instructions = ::testing::Types<cute::SM75_16x8x8_F32F16F16F32_TN, cute::SM80_16x8x16_F32F16F16F32_TN,
                                      cute::SM80_16x8x16_F32BF16BF16F32_TN, cute::SM80_16x8x8_F32TF32TF32F32_TN>;
TYPED_TEST_SUITE(Fragments, Instructions);

void expect_same(Place<int> ours, Place<int> theirs) {
  EXPECT_EQ(std::pair(ours.row, ours.column), std::pair(theirs.row, theirs.column));
}

/// Whole numbers without a pattern, which every type holds exactly.
float entry(int matrix, Place<int> place) {
  const int position = (((matrix * 16) + place.row) * 16) + place.column;
  return static_cast<float>((position * position % 251) - 125);
}

TYPED_TEST(Fragments, TheSimulatorMultipliesWhatCuteLaysOut) {
  std::vector<ThreadWords> words(warp_size);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < this->left_elements; ++i) this->put(words[lane].data(), i, entry(0, this->left(lane, i)));
    for (int i = 0; i < this->right_elements; ++i) this->put(&words[lane][4], i, entry(1, this->right(lane, i)));
    for (int i = 0; i < fragment_sums; ++i) words[lane][8 + i] = std::bit_cast<uint32_t>(entry(2, this->sum(lane, i)));
  }
  run_ptx(this->product(), words);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < fragment_sums; ++i) {
      const Place<int> place = this->sum(lane, i);
      float expected = entry(2, place);
      for (int k = 0; k < this->depth; ++k) expected += entry(0, {place.row, k}) * entry(1, {k, place.column});
      EXPECT_EQ(std::bit_cast<float>(words[lane][12 + i]), expected);
    }
  }
}

TYPED_TEST(Fragments, TheKernelHoldsWhatCuteLaysOut) {
  const int per_word = this->per_word;
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < this->left_elements; ++i) {
      const Place<int> word = left_place(lane, i / per_word);
      expect_same({word.row, (word.column * per_word) + (i % per_word)}, this->left(lane, i));
    }
    for (int i = 0; i < this->right_elements; ++i) {
      const Place<int> word = right_place(lane, i / per_word);
      expect_same({(word.row * per_word) + (i % per_word), word.column}, this->right(lane, i));
    }
    for (int i = 0; i < fragment_sums; ++i) expect_same(sum_place(lane, i), this->sum(lane, i));
  }
}

/// The elements that each thread gives to `ldmatrix.x4`, and that it gets.
constexpr int row_elements = 8;

/// Which element a thread gets as its number `index`, if those that thread `t` points to are numbered from `8 * t`.
template <class Instruction>
int received(int lane, int index) {
  constexpr int bits = 16;
  using Traits = cute::Copy_Traits<Instruction>;
  const int source =
      cute::right_inverse(typename Traits::SrcLayout())(typename Traits::DstLayout()(lane, index * bits));
  return (source % warp_size * row_elements) + (source / warp_size / bits);
}

template <class Instruction>
void expect_simulated(const std::string& instruction) {
  std::vector<ThreadWords> words(warp_size);
  for (int i = 0; i < warp_size * row_elements; ++i)
    words[i / row_elements][i % row_elements / 2] |= i << (16 * (i % 2));
  run_ptx(fmt::format(R"(mad.lo.s64 %row, %thread, 16, tile;
      ld.global.v4.b32 {1}, [%own]; st.shared.v4.b32 [%row], {1}; bar.sync 0;
      {0} {1}, [%row]; st.global.v4.b32 [%own], {1};)",
                      instruction, "{%a, %b, %c, %d}"),
          words);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < row_elements; ++i)
      EXPECT_EQ(static_cast<uint16_t>(words[lane][i / 2] >> (16 * (i % 2))), received<Instruction>(lane, i));
  }
}

TEST(MatrixLoads, TheSimulatorGivesWhatCuteSays) {
  expect_simulated<cute::SM75_U32x4_LDSM_N>("ldmatrix.sync.aligned.m8n8.x4.shared.b16");
  expect_simulated<cute::SM75_U16x8_LDSM_T>("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16");
}

TEST(MatrixLoads, TheKernelGetsTwoRightMatrices) {
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < row_elements; ++i) {
      const int element = received<cute::SM75_U16x8_LDSM_T>(lane, i);
      const Place<int> start = transposed_source(element / row_elements);
      const Place<int> word = right_place(lane, i / 2 % 2);
      expect_same({(2 * word.row) + (i % 2), word.column + (i / 4 * fragment_columns)},
                  {start.row, start.column + (element % row_elements)});
    }
  }
}

}  // namespace
}  // namespace simulator
#else
TEST(Fragments, AgreeWithCute) { GTEST_SKIP() << "this needs CUTLASS's headers"; }
#endif
