// The generated product of a sparse matrix against the dispatcher's, for each instruction set and for a GPU.

#include "runtime/ops/sparse/layouts.h"
#include "tests/backends/kernels.h"

namespace relight::testing {
namespace {

/// About a third of its elements are stored, and none of its second row.
Tensor random_matrix(const Dims& sizes, DType dtype, Parts::Kind kind, DType index_type = DType::Long) {
  const Tensor dense = random_tensor(sizes, 7, dtype);
  const Tensor is_stored = (dense > 0.3) & unsqueeze(iota(sizes[0]) != 1, 1);
  return stored(Entries::nonzero_in(where(is_stored, dense, 0), 2), {kind, {}, index_type});
}

TEST_P(Kernels, FrozenSparseMatricesWithAnEpilogue) {
  for (const auto& [kind, dtype] : {std::pair{Parts::Kind::Coo, DType::Float}, {Parts::Kind::Csc, DType::Double}}) {
    std::vector<Tensors> calls;
    for (const int columns : {1, 5, 16, 33, 150})
      calls.push_back({random_tensor({23, columns}, 1, dtype), random_tensor({columns}, 2, dtype)});
    calls.push_back({transpose(random_tensor({20, 23}, 1, dtype), 0, 1), random_tensor({37, 20}, 2, dtype)});
    expect_compiled("torch.relu(torch.addmm(x[1], self.a, x[0]))", {{"a", random_matrix({37, 23}, dtype, kind)}},
                    calls);
  }
}

TEST_P(Kernels, CompressedArgumentsTimesWeightsOfEachWidth) {
  if (GetParam() == "cuda") GTEST_SKIP() << "a GPU leaves the offsets of an argument to the host";
  for (const int columns : {1, 7, 48, 64, 130, 256}) {
    expect_compiled("torch.tanh(torch.mm(x[0], self.w))", {{"w", random_tensor({12, columns})}},
                    {{random_matrix({50, 12}, DType::Float, Parts::Kind::Csr)},
                     {random_matrix({3, 12}, DType::Float, Parts::Kind::Csr, DType::Int)}});
  }
}

}  // namespace
}  // namespace relight::testing
