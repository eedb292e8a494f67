// The interpreter refuses what a GPU would get wrong, and counts what a kernel asks of memory.

#include <gmock/gmock.h>

#include "tests/backends/cuda/simulator/tests/run_ptx.h"

namespace simulator {
namespace {

Traffic run_threads(const std::string& body, size_t threads = warp_size) {
  std::vector<ThreadWords> words(threads);
  return run_ptx(body, words);
}

void expect_failure(const std::string& body, const std::string& reason, size_t threads = warp_size) {
  EXPECT_THAT([&] { run_threads(body, threads); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr(reason)))
      << body;
}

/// `%mine` is a thread's word of shared memory, and `%theirs` that of the thread whose number differs by these bits.
std::string shared_words(int difference) {
  return fmt::format(
      "mad.lo.s64 %mine, %thread, 4, tile; xor.b64 %other, %thread, {}; mad.lo.s64 %theirs, %other, 4, tile;\n",
      difference);
}

TEST(Ptx, ARaceInSharedMemoryFails) {
  const std::string write = "st.shared.b32 [%mine], 1;";
  for (const int difference : {1, 32}) {  // Within a warp, and between two.
    for (const std::string access : {"ld.shared.b32 %r, [%theirs];", "st.shared.b32 [%theirs], 2;"}) {
      const auto in_order = [&](const auto&... steps) {
        std::string body = shared_words(difference);
        (body.append(steps), ...);
        return body;
      };
      expect_failure(in_order(write, access), "a barrier is missing", 64);
      expect_failure(in_order(access, write), "a barrier is missing", 64);
      EXPECT_NO_THROW(run_threads(in_order(write, "bar.sync 0;", access, "bar.sync 0;", write), 64));
    }
  }
  EXPECT_NO_THROW(run_threads(shared_words(0) + write + "ld.shared.b32 %r, [%mine];"));
}

TEST(Ptx, ThreadsThatBranchApartMeetAgain) {
  const std::string odd_ones_skip = "and.b64 %odd, %thread, 1; setp.eq.b64 %p, %odd, 1; @%p bra after;\n";
  const std::string shuffle = "shfl.sync.idx.b32 %r, %tid.x, 0, 31, -1;\n";
  EXPECT_EQ(run_threads(odd_ones_skip + "mov.b32 %r, 1;\nafter:\nld.global.b32 %r, [%own];" + shuffle).requests, 1);
  expect_failure(odd_ones_skip + shuffle + "after:", "only a part of a warp");
  expect_failure("setp.lt.s64 %p, %thread, 32; @%p bar.sync 0;", "only a part of a block", 64);
}

TEST(Ptx, ACopyArrivesWhenItIsWaitedFor) {
  std::vector<ThreadWords> words(warp_size, {1, 2, 3, 4});
  const std::string start = "mad.lo.s64 %to, %thread, 16, tile; cp.async.cg.shared.global [%to], [%own], 16, 8;\n";
  run_ptx(start + R"(ld.shared.b32 %early, [%to]; cp.async.wait_all;
                     ld.shared.v4.b32 {%a, %b, %c, %d}, [%to]; st.global.v4.b32 [%own], {%early, %b, %c, %d};)",
          words);
  EXPECT_THAT(words, ::testing::Each(ThreadWords{0xFFFFFFFF, 2, 0, 0}));
  expect_failure(start, "ends before its asynchronous copies");
}

TEST(Ptx, RequestsAreCountedBySectors) {
  const auto traffic_with_stride = [](int bytes) {
    const Traffic traffic =
        run_threads(fmt::format("mad.lo.s64 %at, %thread, {}, %base; ld.global.b32 %r, [%at];", bytes));
    return std::array{traffic.bytes_read, traffic.sectors, traffic.uncoalesced};
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(traffic_with_stride(0), ElementsAre(128, 1, 0));
  EXPECT_THAT(traffic_with_stride(4), ElementsAre(128, 4, 0));
  EXPECT_THAT(traffic_with_stride(64), ElementsAre(128, 32, 1));
  EXPECT_EQ(run_threads("st.global.v2.b32 [%own], {1, 2};").bytes_written, 256);
}

TEST(Ptx, BankConflictsAreCounted) {
  for (const auto& [stride, conflicts] : {std::pair(0, 0), {4, 0}, {8, 1}, {12, 0}, {32, 7}}) {
    const std::string read = fmt::format("mad.lo.s64 %at, %thread, {}, tile; ld.shared.b32 %r, [%at];", stride);
    EXPECT_EQ(run_threads(read).bank_conflicts, conflicts) << read;
  }
}

TEST(Ptx, TensorCoresTruncateToTf32UnlessItIsRounded) {
  constexpr float step = 0x1p-10F;
  std::vector<ThreadWords> words(warp_size, {std::bit_cast<uint32_t>(1 + (step / 2))});
  run_ptx(R"(ld.global.b32 %x, [%own]; cvt.rna.tf32.f32 %y, %x;
             mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%a, %b, %c, %d}, {%x, %y, %x, %y}, {0f3F800000, 0f3F800000}, {0, 0, 0, 0};
             st.global.v2.b32 [%own], {%a, %c};)",
          words);
  EXPECT_EQ(std::bit_cast<float>(words[0][0]), 8);
  EXPECT_EQ(std::bit_cast<float>(words[0][1]), 8 * (1 + step));  // A tie goes away from zero.
}

}  // namespace
}  // namespace simulator
