#include "runtime/ops/nested/ragged.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using nested::components_of;
using nested::Ragged;
using ::testing::HasSubstr;
using Form = Nesting::Form;

/// Any numbers that differ from each other.
Tensor varied(const Dims& sizes) { return view(call<"aten::sin">(iota(numel(sizes)) * 1.7), sizes); }

/// Components of 2, 0 and 3 rows with 4 features each.
Tensor example(Form form) {
  const Tensor batch = varied({3, 3, 4});
  Tensor padded = Ragged::padded(batch, tensor("Long(3){2, 0, 3}")).tensor();
  if (form == Form::Padded) return padded;
  return form == Form::Packed ? nested::join(components_of(padded), false)
                              : nested::over(batch, components_of(padded), false);
}

class NestedForms : public ::testing::TestWithParam<Form> {
 protected:
  using Map = std::function<Tensor(const Tensor&)>;

  /// `whole` on the nested tensor must do what `each` does on its components.
  static void expect_each(const Map& whole, const Map& each) {
    const Tensors actual = components_of(whole(example(GetParam())));
    const Tensors components = components_of(example(GetParam()));
    ASSERT_EQ(actual.size(), components.size());
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(is_close(actual[i], each(components[i])));
  }
};

INSTANTIATE_TEST_SUITE_P(, NestedForms, ::testing::Values(Form::Packed, Form::Padded, Form::Strided));

TEST_P(NestedForms, TheExampleHasThatForm) { EXPECT_EQ(example(GetParam()).parts()->nesting.form, GetParam()); }

TEST_P(NestedForms, FormulasAndLayersWorkOnEachComponent) {
  const Map layers = [](const Tensor& x) {
    const Tensor hidden = call<"aten::linear">(tanh(x) * x + varied({4}), varied({5, 4}), varied({5}));
    return call<"aten::softmax.int">(call<"aten::layer_norm">(hidden, Dims{5}), -1);
  };
  expect_each(layers, layers);
  expect_each([](const Tensor& x) { return call<"aten::softmax.int">(x, 1); },
              [](const Tensor& x) { return call<"aten::softmax.int">(x, 0); });
}

TEST_P(NestedForms, AttentionStaysWithinEachComponent) {
  const auto attend = [](const Tensor& x) {
    const Tensor heads = call<"aten::transpose.int">(call<"aten::unflatten.int">(x, -1, Dims{2, 2}), -2, -3);
    return call<"aten::scaled_dot_product_attention">(heads, heads * 2, heads + 1);
  };
  expect_each(attend, attend);
}

TEST_P(NestedForms, AWriteThroughAViewReachesTheTensor) {
  const auto clear_column = [](const Tensor& x) {
    call<"aten::zero_">(call<"aten::select.int">(call<"aten::transpose.int">(x, -1, -2), -2, 1));
    return x;
  };
  expect_each(clear_column, clear_column);
}

TEST_P(NestedForms, PaddingFillsWhatNoComponentCovers) {
  const Tensor sums = call<"aten::sum.dim_IntList">(call<"aten::ones_like">(example(GetParam())), Dims{2});
  EXPECT_TRUE(is_close(call<"aten::to_padded_tensor">(sums, 7.0), "Float(3, 3){4, 4, 7, 7, 7, 7, 4, 4, 4}"));
  EXPECT_EQ(to_string(call<"aten::to_padded_tensor">(sums, 7.0, Dims{4, 5})), "Float(4, 5)");
  EXPECT_THAT(error_of([&] { call<"aten::to_padded_tensor">(sums, 7.0, Dims{3, 2}); }), HasSubstr("cannot hold"));
}

TEST_P(NestedForms, OnlyRegularDimensionsHaveASize) {
  const Tensor x = example(GetParam());
  EXPECT_EQ((call<"aten::size.int", int64_t>(x, 0)), 3);
  EXPECT_EQ((call<"aten::size.int", int64_t>(x, -1)), 4);
  EXPECT_EQ((call<"aten::numel", int64_t>(x)), 20);
  EXPECT_THAT(error_of([&] { call<"aten::size.int", int64_t>(x, 1); }), HasSubstr("differ in dimension 1"));
}

TEST_P(NestedForms, WhatHasNoMeaningIsRefused) {
  const Tensor x = example(GetParam());
  const Tensor shorter = nested::join({varied({1, 4}), varied({0, 4}), varied({3, 4})}, false);
  EXPECT_THAT(error_of([&] { call<"aten::add.Tensor">(x, shorter); }), HasSubstr("differ in dimension 1"));
  EXPECT_THAT(error_of([&] { call<"aten::softmax.int">(x, 0); }), HasSubstr("across the components"));
  EXPECT_THAT(error_of([&] { call<"aten::flip">(x, Dims{1}); }), HasSubstr("no kernel for NestedTensorCPU"));
}

TEST(NestedTensors, FakeOnesHaveSizes) {
  const Tensor batch = Tensor::fake(DType::Float, Geometry::contiguous({2, 3, 4}), {});
  const Tensor tokens = call<"aten::_nested_tensor_from_mask">(batch, full(Dims{2, 3}, true, DType::Bool), false);
  const Tensor padded =
      call<"aten::to_padded_tensor">(call<"aten::linear">(tokens, varied({5, 4})), 0.0, Dims{2, 3, 5});
  EXPECT_TRUE(padded.is_fake());
  EXPECT_EQ(to_string(padded), "Float(2, 3, 5)");
}

TEST(NestedTensors, ComponentsMustLieWithinTheirBuffer) {
  const auto view_at = [](const std::string& offsets) {
    return call<"aten::_nested_view_from_buffer">(narrow(varied({9}), 0, 2, 4), tensor("Long(1, 1){3}"),
                                                  tensor("Long(1, 1){1}"), tensor(offsets));
  };
  EXPECT_TRUE(is_close(components_of(view_at("Long(1){1}"))[0], narrow(varied({9}), 0, 3, 3)));
  for (const char* outside : {"Long(1){2}", "Long(1){-1}"})
    EXPECT_THAT(error_of([&] { view_at(outside); }), HasSubstr("outside"));
}

}  // namespace
}  // namespace relight::testing
