#include "backends/cuda/threads/space.h"

#include "backends/cuda/kernels/direct_call.h"
#include "backends/cuda/kernels/kernel.h"
#include "runtime/devices.h"
#include "runtime/ops/functional.h"
#include "tests/support/gpu.h"

namespace relight::testing {
namespace {

/// Gives the row and the column of each number. So it can try a few points of a space that is too large to run through.
class UnravelKernel final : public cuda::Kernel {
 public:
  UnravelKernel(const Dims& sizes, const cuda::Operand& numbers, const cuda::Operand& places)
      : Kernel("unravel"), space_(sizes, *this), numbers_(add_strided(numbers)), places_(add_strided(places)) {
    set_tasks(numbers.geometry.numel(), 1);
  }

 private:
  void emit_task(emit::Val task, emit::Val /*member*/) const override {
    const std::vector<emit::Val> place = space_.unravel(numbers_.read({task}));
    for (const int dim : {0, 1}) places_.write({task, dim}, place[dim]);
  }

  cuda::Space space_;
  Strided numbers_, places_;
};

Tensor unravel_on_gpu(const Dims& sizes, const std::vector<int64_t>& numbers) {
  const Tensor given = placed_on(index_tensor(numbers), first_gpu);
  const Tensor places = placed_on(full(Dims{std::ssize(numbers), 2}, -1, DType::Long), first_gpu);
  cuda::DirectCall call(cuda::Gpu::get(first_gpu));
  cuda::Launches launches;
  launches.all.push_back(std::make_unique<UnravelKernel>(sizes, call.input(given), call.output(places)));
  call.run(launches);
  return places;
}

TEST(GpuSpace, DividesExactlyUpToAndBeyondTwoToThe31) {
  if (const std::string problem = gpu_problem(); !problem.empty()) GTEST_SKIP() << "this needs a GPU: " << problem;
  for (const int64_t points : {int64_t{1} << 31, (int64_t{1} << 32) - 1, int64_t{1} << 40}) {
    for (const int64_t columns : {1, 2, 3, 7, 641, 65535, 65536, 65537, (1 << 30) + 1, INT32_MAX}) {
      const int64_t rows = points / columns;
      // An error in the reciprocal would show first at the ends of the last rows.
      const std::vector<int64_t> numbers{0, columns - 1, (rows - 1) * columns, (rows * columns) - 1};
      const std::vector<int64_t> expected{0, 0, 0, columns - 1, rows - 1, 0, rows - 1, columns - 1};
      const Tensor places = placed_on(unravel_on_gpu({rows, columns}, numbers), {});
      EXPECT_TRUE(std::ranges::equal(std::span(places.data<int64_t>(), expected.size()), expected))
          << rows << " rows of " << columns;
    }
  }
}

}  // namespace
}  // namespace relight::testing
