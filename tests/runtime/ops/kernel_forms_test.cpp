// Operators that `make_fx`, `torch.export` and other libraries leave in a model. tests/oracle compares them with
// PyTorch.

#include "runtime/dispatch/boxing.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;

/// `arguments` is a tuple of the first ones.
IValue run(const char* name, const char* arguments) {
  return call_with_defaults(find_operator(name), literal(arguments).items());
}

TEST(KernelForms, GiveTheValuesOfSmallCases) {
  for (const auto& [name, arguments, expected] : std::initializer_list<std::array<const char*, 3>>{
           {"aten::select_backward", "(Float(2){1, 2}, [2, 2], 1, -1)", "Float(2, 2){0, 1, 0, 2}"},
           {"aten::unfold_backward", "(Float(2, 2){1, 2, 4, 8}, [3], 0, 2, 1)", "Float(3){1, 6, 8}"},
           {"aten::tanh_backward", "(Float(1){2}, Float(1){0.5})", "Float(1){1.5}"},
           {"aten::reflection_pad1d_backward", "(Float(1, 3){1, 2, 4}, Float(1, 2){0, 0}, [1, 0])",
            "Float(1, 2){2, 5}"},
           {"aten::upsample_nearest1d_backward", "(Float(1, 1, 4){1, 2, 4, 8}, [4], [1, 1, 2])",
            "Float(1, 1, 2){3, 12}"},
           {"aten::_grouped_mm", "(Float(3, 1){1, 2, 3}, Float(2, 1, 1){10, 100}, Int(2){1, 2})",
            "Float(3, 1){10, 200, 0}"},
           {"aten::_int_mm", "(Char(1, 2){-128, 127}, Char(2, 1){-128, -128})", "Int(1, 1){128}"},
           {"aten::segment_reduce", "(Float(3){1, 5, 2}, 'sum', Long(3){2, 0, 1})", "Float(3){6, 0, 2}"},
           {"aten::vander", "(Int(2){2, 3}, 3)", "Long(2, 3){4, 2, 1, 9, 3, 1}"},
           {"aten::_conj_copy", "(Float(1){2},)", "Float(1){2}"},
           {"torchaudio::_lfilter_core_loop",
            "(Float(1, 1, 3){1, 0, 0}, Float(1, 2){-0.5, 1}, Float(1, 1, 4){2, 0, 0, 0})",
            "Float(1, 1, 4){2, 2, 1, 0.5}"},
       }) {
    EXPECT_TRUE(is_close(run(name, arguments).to_tensor(), expected)) << name;
  }
}

TEST(KernelForms, BadlyScaledMatricesKeepTheirEigenvalues) {
  const IValue values = run("aten::linalg_eigvals", "(Double(3, 3){2, 1e-12, 0, 1e12, 2, 1e-12, 0, 1e12, 2},)");
  const Tensor sorted = call<"aten::msort">(call<"aten::real">(values));
  EXPECT_TRUE(is_close(sorted, "Double(3){0.585786437626905, 2, 3.414213562373095}", 1e-12));
}

TEST(KernelForms, AssertionsPassWhatHolds) {
  EXPECT_TRUE(run("aten::_assert_tensor_metadata", "(Float(2){1, 2}, [2], [1], 6)").is_none());
  EXPECT_TRUE(run("aten::sym_constrain_range", "(3, 3, 3)").is_none());
  EXPECT_TRUE(run("aten::_linalg_check_errors", "(Int(2){0, 0}, 'linalg.inv', False)").is_none());
}

TEST(KernelForms, RefuseWhatDoesNotFit) {
  for (const auto& [name, arguments, message] : std::initializer_list<std::array<const char*, 3>>{
           {"aten::_assert_tensor_metadata", "(Float(2){1, 2}, [3])", "should have the sizes [3]"},
           {"aten::_assert_tensor_metadata", "(Float(2){1, 2}, None, None, 7)", "should be Double"},
           {"aten::sym_constrain_range", "(4, None, 3)", "at most 3"},
           {"aten::sym_constrain_range_for_size", "(-1,)", "at least 0"},
           {"aten::_linalg_check_errors", "(Int(2){0, 2}, 'linalg.inv', False)", "linalg.inv failed at step 2"},
           {"aten::_grouped_mm", "(Float(1, 1){1}, Float(1, 1, 1){1}, Int(1){-1})", "offsets must rise"},
           {"aten::_grouped_mm", "(Float(1, 1){1}, Float(1, 1, 1){1}, Int(2){0, 1})", "for each of 2 groups"},
           {"aten::segment_reduce", "(Float(1){1}, 'sum', Long(2){2, -1})", "negative length"},
           {"aten::view_copy.dtype", "(Byte(3){1, 2, 3}, 6)", "whole number of Float"},
           {"aten::empty_permuted", "([2, 2], [0, 5])", "each of 2 dimensions once"},
           {"quantized::embedding_bag_byte_unpack", "(Byte(1, 2){1, 2},)", "no packed table"},
           {"torchaudio::_lfilter_core_loop", "(Float(1, 2){1, 0}, Float(2){1, 1}, Float(1, 2){0, 0})", "do not fit"},
       }) {
    EXPECT_THAT(error_of([&] { run(name, arguments); }), HasSubstr(message)) << name << arguments;
  }
}

}  // namespace
}  // namespace relight::testing
