#include "ir/values/tensor.h"

#include <gtest/gtest.h>

namespace relight::testing {
namespace {

TEST(WeakTensor, GivesTheSameTensorWhileAHandleLives) {
  const Tensor tensor = Tensor::empty(DType::Float, Dims{3});
  const WeakTensor weak(tensor);
  EXPECT_FALSE(weak.expired());
  EXPECT_EQ(weak.lock().identity(), tensor.identity());
}

TEST(WeakTensor, ExpiresThoughAViewKeepsTheStorage) {
  Tensor tensor = Tensor::empty(DType::Float, Dims{3});
  const Tensor view = tensor.view(tensor.geometry());
  const WeakTensor weak(tensor);
  tensor = Tensor();
  EXPECT_TRUE(weak.expired());
  EXPECT_FALSE(weak.lock().defined());
  EXPECT_EQ(view.storage().use_count(), 1);
}

}  // namespace
}  // namespace relight::testing
