#include "ir/values/ivalue.h"

#include <gtest/gtest.h>

#include "ir/graph/module.h"

namespace relight::testing {
namespace {

std::shared_ptr<Object> empty_object() {
  return std::make_shared<Object>(std::make_shared<ClassType>(TypeKind::Class, QualifiedName("Empty"), false));
}

std::vector<IValue> samples() {
  return {{},
          true,
          -3,
          2.5,
          Complex(1, -2),
          "text",
          Device::parse("cuda:1"),
          Tensor::scalar(1, DType::Float),
          Dims{1, 2},
          IValue::tuple({1, "two"}),
          std::make_shared<Dict>(Type::of(TypeKind::Int), Type::of(TypeKind::Int)),
          empty_object()};
}

TEST(IValues, OfEachKindReplaceThoseOfEveryOther) {
  for (const IValue& before : samples()) {
    for (const IValue& after : samples()) {
      IValue copied = before;
      copied = after;
      IValue moved = before;
      moved = std::move(copied);
      EXPECT_TRUE(identical(moved, after)) << to_string(after) << " over " << to_string(before);
    }
  }
}

TEST(IValues, SurviveAssignmentToThemselves) {
  for (const IValue& sample : samples()) {
    IValue value = sample;
    IValue& same = value;
    value = same;
    value = std::move(same);
    EXPECT_TRUE(identical(value, sample)) << to_string(sample);
  }
}

TEST(IValues, TakeOverTheirOwnItems) {
  IValue value = IValue::list(Type::of(TypeKind::Any), {IValue::tuple({"inner"})});
  value = std::move(value.to_list().items[0]);
  value = value.items()[0];
  EXPECT_EQ(value.to_str(), "inner");
}

TEST(IValues, FreeWhatTheyHoldWithTheLastHandle) {
  IValue first = empty_object();
  const std::weak_ptr<Object> object = first.to_object();
  IValue nest = first;
  for (int depth = 0; depth < 100'000; ++depth) nest = IValue::tuple({nest});
  first = 1;
  EXPECT_FALSE(object.expired());
  nest = {};
  EXPECT_TRUE(object.expired());
}

TEST(IValues, AreNoneForAnUndefinedTensor) { EXPECT_TRUE(IValue(Tensor()).is_none()); }

}  // namespace
}  // namespace relight::testing
