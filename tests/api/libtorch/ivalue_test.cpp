#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using c10::IValue;
using testing::ElementsAre;
using torch::Tensor;

TEST(LibtorchIValue, KnowsItsKind) {
  EXPECT_TRUE(IValue().isNone() && IValue(true).isBool() && IValue(1).isInt() && IValue(1.0F).isDouble());
  EXPECT_TRUE(IValue("a").isString() && IValue(torch::ones({1})).isTensor());
  EXPECT_TRUE(IValue(std::vector<int64_t>{1}).isIntList() && IValue(std::vector<Tensor>()).isTensorList());
  EXPECT_EQ(IValue(std::optional<int64_t>(3)).toOptional<int64_t>(), 3);
  EXPECT_EQ(IValue(std::vector<std::string>{"a"}).type()->annotation_str(), "List[str]");
  EXPECT_EQ(IValue(Numbers()).tagKind(), "GenericList");
  EXPECT_THAT([] { IValue(1).toTensor(); }, fails_with("Expected Tensor but got Int"));
  EXPECT_THAT([] { IValue(Numbers{1}).toIntVector(); }, fails_with(""));
}

TEST(LibtorchIValue, ItemsOfATupleOutliveTheExpression) {
  const auto items = IValue(std::make_tuple(torch::ones({1}), "text", 2.5)).toTuple()->elements();
  EXPECT_EQ(items[1].toStringRef(), "text");
  const IValue tuple = c10::ivalue::Tuple::create({1, 2.5});
  auto& held = tuple.toTupleRef().elements();
  EXPECT_EQ(held.at(1).toDouble(), 2.5);
  EXPECT_EQ((tuple.to<std::tuple<int64_t, double>>()), std::make_tuple(1, 2.5));
}

TEST(LibtorchIValue, CopiesOfAListAreOneList) {
  c10::List<int64_t> list{1, 2};
  const IValue value = list;
  const c10::List<int64_t> apart = list.copy();
  list.push_back(3);
  list[0] = 7;
  list.erase(list.begin() + 1);
  EXPECT_THAT(value.toIntVector(), ElementsAre(7, 3));
  EXPECT_THAT(std::vector<int64_t>(apart.begin(), apart.end()), ElementsAre(1, 2));
  int64_t sum = 0;
  // NOLINTNEXTLINE(performance-implicit-conversion-in-loop): programs write it so.
  for (const IValue& item : value.toList()) sum += item.toInt();
  EXPECT_EQ(sum, 10);
  EXPECT_THROW(list.get(2), std::out_of_range);
}

TEST(LibtorchIValue, DictsKeepTheOrderOfInsertion) {
  c10::Dict<std::string, int64_t> dict;
  dict.insert("b", 1);
  dict.insert("a", 2);
  EXPECT_FALSE(dict.insert("b", 3).second);
  dict.insert_or_assign("a", 4);
  std::string text;
  for (auto& entry : IValue(dict).toGenericDict()) text += c10::str(entry.key(), entry.value());
  EXPECT_EQ(text, "b1a4");
  EXPECT_EQ(dict.find("a")->value(), 4);
  EXPECT_EQ(&dict.begin()->key(), &dict.find("b")->key());
  EXPECT_EQ(dict.erase("b"), 1);
  EXPECT_FALSE(dict.contains("b"));
  EXPECT_THROW(dict.at("b"), std::out_of_range);
}

TEST(LibtorchIValue, Prints) {
  c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
  dict.insert("a", std::make_tuple(true, IValue(), Numbers{2, 0.5}, std::make_tuple("x")));
  EXPECT_EQ(c10::str(IValue(dict)), "{a: (True, None, [2., 0.5], (x,))}");
}

TEST(LibtorchIValue, SurvivesPickling) {
  c10::Dict<std::string, Tensor> dict;
  dict.insert("x", torch::arange(4).view({2, 2}).t());
  const IValue back = torch::pickle_load(torch::pickle_save(std::make_tuple(dict, std::vector<int64_t>{1, 2}, "s")));
  const auto& items = back.toTupleRef().elements();
  EXPECT_THAT(items[0].toGenericDict().at("x").toTensor(), holds({2, 2}, {0, 2, 1, 3}));
  EXPECT_THAT(items[1].toIntVector(), ElementsAre(1, 2));
  EXPECT_THAT(([] { torch::pickle_load({'n', 'o'}); }), fails_with(""));
}

TEST(LibtorchIValue, TensorsSurviveSaving) {
  std::stringstream file;
  torch::save(std::vector<Tensor>{torch::ones({1}), torch::arange(2)}, file);
  std::vector<Tensor> back;
  torch::load(back, file);
  EXPECT_THAT(back, ElementsAre(holds({1}, {1}), holds({2}, {0, 1})));
}

}  // namespace
}  // namespace libtorch_test
