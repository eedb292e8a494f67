// The kernel of rounded products against their definition.

#include <cmath>

#include "backends/cpu/weight_rounding.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

TEST(RoundedProducts, KernelsFollowTheDefinition) {
  const Tensor weight = random_tensor({99, 70}, 1);
  const Tensor rows = random_tensor({11, 99}, 2);
  fill_(select(select(rows, 0, 1), 0, 40), HUGE_VAL);
  fill_(select(select(rows, 0, 2), 0, 98), NAN);
  fill_(select(rows, 0, 3), 1e-38);
  fill_(select(weight, 1, 0), 1);  // With the next, it gives the largest sums that steps can have.
  fill_(select(rows, 0, 4), -1);
  for (const char* instruction_set :
       {"host", "avx2", "avx512", "avx512-on-avx2", "aarch64", "aarch64-dot", "aarch64-i8mm"}) {
    const Machine machine = Machine::named(instruction_set);
    if (!machine.runs_here) continue;
    for (const auto& [precision, type] : {std::pair{"int8-weights", WeightType::Int8}, {"int4", WeightType::Int4}}) {
      SCOPED_TRACE(fmt::format("{} on {}", precision, instruction_set));
      Workspace workspace(1);
      const Tensor expected = rounded_matmul(cpu::with_rounded_weights(rows, weight, type, {machine, workspace}));
      Options options{.instruction_set = instruction_set};
      options.precision = precision;
      Session session = make_session("def forward(self, x: Tensor) -> Tensor:\n  return torch.matmul(x, self.w)",
                                     {{"w", weight}}, options);
      EXPECT_TRUE(is_close(session.forward({{rows}}).to_tensor(), expected, 1e-5));
      EXPECT_FALSE(is_close(narrow(expected, 0, 4, 7), matmul(narrow(rows, 0, 4, 7), weight), 1e-5));
    }
  }
}

}  // namespace
}  // namespace relight::testing
