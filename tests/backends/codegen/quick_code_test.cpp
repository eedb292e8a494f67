// Which routines start as quick code, and that nothing changes when it is replaced.

#include "backends/codegen/quick_code.h"

#include <gtest/gtest.h>

#include <array>

#include "backends/codegen/jit/backlog.h"
#include "backends/codegen/jit/jit.h"

namespace relight {
namespace {

using emit::Val;

/// It replaces a float with `formula` of it.
class Formula final : public Routine {
 public:
  explicit Formula(std::function<Val(Val)> formula) : formula_(std::move(formula)) {}

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override {
    emit::Function function(module, key_, std::array{emit::Element::Pointer});
    emit::store(formula_(emit::load(emit::Element::F32, emit::argument(0))), emit::argument(0));
    function.finish();
  }

 private:
  std::string key_ = "formula";
  std::function<Val(Val)> formula_;
};

class QuickCode : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!allows_quick_code(machine)) GTEST_SKIP() << "there is no quick code here";
  }

  bool is_quick(const Routine& routine, std::optional<int64_t> cycles) const {
    return compile_routines(std::array{Workload{&routine, cycles}}, machine, CodeCache(""), 1)[0].deferred.has_value();
  }

  const Machine machine = Machine::named("host");
};

TEST_F(QuickCode, IsForLittleWork) {
  const Formula square([](Val x) { return x * x; });
  EXPECT_TRUE(is_quick(square, 100));
  EXPECT_FALSE(is_quick(square, 1'000'000'000));
  EXPECT_FALSE(is_quick(square, std::nullopt));
}

TEST_F(QuickCode, IsNotForFunctionsThatTheOptimizerMayRoundOtherwise) {
  EXPECT_TRUE(is_quick(Formula([](Val x) { return emit::intrinsic(emit::Intrinsic::Sqrt, x); }), 100));
  EXPECT_FALSE(is_quick(Formula([](Val x) { return emit::intrinsic(emit::Intrinsic::Pow, x, 2.0); }), 100));
}

TEST_F(QuickCode, RoundsAProductOfConstantsAsItsReplacementDoes) {
  // The square is 1 + 0x1p-12 + 0x1p-26, whose last part no float keeps.
  const Formula routine(
      [](Val x) { return emit::multiply_add(emit::constant(x.shape(), 1 + 0x1p-13), 1 + 0x1p-13, x); });
  Jit jit(machine, CodeCache(""), 1, false);
  const auto function = reinterpret_cast<int32_t (*)(float*)>(jit.addresses(std::array{Workload{&routine, 1}})[0]);
  for (int call = 0; call < 2; ++call) {
    float x = -1;
    function(&x);
    EXPECT_EQ(x, 0x1p-12F + 0x1p-26F);
    Backlog::finish_after([] {}, 1);
  }
}

}  // namespace
}  // namespace relight
