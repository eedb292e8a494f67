#include <array>

#include "tests/api/c/support.h"

namespace c_api {
namespace {

using namespace std::string_literals;

Value dict(const std::vector<const relight_value*>& keys, const std::vector<const relight_value*>& items) {
  return make<relight_value>(relight_value_new_dict, keys.data(), items.data(), keys.size());
}

relight_error* try_tensor(const relight_tensor& tensor) {
  relight_value* value = nullptr;
  relight_error* error = relight_value_new_tensor(&tensor, &value);
  relight_value_free(value);
  return error;
}

TEST(CValues, HoldEachKindOfScalar) {
  EXPECT_EQ(show(make<relight_value>(relight_value_new_none)), "None");
  EXPECT_EQ(show(make<relight_value>(relight_value_new_bool, true)), "True");
  EXPECT_EQ(show(integer(INT64_MIN)), "-9223372036854775808");
  EXPECT_EQ(show(make<relight_value>(relight_value_new_float, 2.5)), "2.5");
  EXPECT_EQ(show(make<relight_value>(relight_value_new_complex, 1, -2)), "1-2j");
  EXPECT_EQ(show(text("a\0\xff"s)), "'a\0\xff'"s);
  EXPECT_EQ(show(make<relight_value>(relight_value_new_string, nullptr, 0)), "''");
}

TEST(CValues, NestAndOutliveTheirParts) {
  Floats elements{1, 2};
  const Value inner = list({integer(1).get(), view(elements).get()});
  const std::array<const relight_value*, 2> items{inner.get(), inner.get()};
  const Value pair = make<relight_value>(relight_value_new_tuple, items.data(), items.size());
  const Value outer = dict({text("z").get(), text("a").get()}, {pair.get(), list({}).get()});
  EXPECT_EQ(show(outer), "{'z': ([1, <1 2>], [1, <1 2>]), 'a': []}");
  EXPECT_EQ(show(get<const relight_value*>(relight_value_find, outer.get(), "a")), "[]");
}

TEST(CValues, RefuseToBeReadAsAnotherKind) {
  const Value one = integer(1);
  const Value ones = list({one.get()});
  double number = 7;
  relight_tensor tensor;
  const relight_value* item = nullptr;
  EXPECT_TRUE(is_misuse(relight_value_get_float(one.get(), &number), "the value is an int, not a float"));
  EXPECT_EQ(number, 7);
  EXPECT_TRUE(is_misuse(relight_value_get_tensor(ones.get(), &tensor), "is a list, not a tensor"));
  EXPECT_TRUE(is_misuse(relight_value_item(one.get(), 0, &item), "not a list, a tuple or a dict"));
  EXPECT_TRUE(is_misuse(relight_value_item(ones.get(), 1, &item), "no item 1, since the length is 1"));
  EXPECT_TRUE(is_misuse(relight_value_key(ones.get(), 0, &item), "not a dict"));
  EXPECT_TRUE(is_misuse(relight_value_find(ones.get(), "a", &item), "not a dict or a named tuple"));
  EXPECT_TRUE(is_misuse(relight_value_find(dict({}, {}).get(), "a", &item), "no item 'a'"));
  EXPECT_EQ(relight_value_length(one.get()), 0);
  EXPECT_EQ(relight_value_field(ones.get(), 0), nullptr);
}

TEST(CValues, RefuseNullAndRepeatedParts) {
  const Value one = integer(1);
  const std::array<const relight_value*, 3> parts{one.get(), one.get(), nullptr};
  relight_value* value = nullptr;
  int64_t number = 0;
  EXPECT_TRUE(is_misuse(relight_value_new_int(1, nullptr), "'value' is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_new_string(nullptr, 1, &value), "'bytes' is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_new_tensor(nullptr, &value), "'tensor' is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_new_list(nullptr, 1, &value), "'items' is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_new_tuple(parts.data(), 3, &value), "items[2] is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_new_dict(parts.data(), parts.data(), 2, &value), "the key 1 is given twice"));
  EXPECT_EQ(value, nullptr);
  EXPECT_TRUE(is_misuse(relight_value_get_int(nullptr, &number), "'value' is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_get_int(one.get(), nullptr), "'number' is NULL"));
  EXPECT_EQ(relight_value_kind(nullptr), RELIGHT_KIND_NONE);
  EXPECT_EQ(relight_value_length(nullptr), 0);
  EXPECT_EQ(relight_value_field(nullptr, 0), nullptr);
}

TEST(CTensors, ViewTheCallersElements) {
  Floats elements{1, 2, 3, 4, 5, 6};
  const Value rows = view(elements, {2, 3});
  const auto tensor = get<relight_tensor>(relight_value_get_tensor, rows.get());
  EXPECT_EQ(tensor.data, elements.data());
  EXPECT_EQ(Sizes(tensor.strides, tensor.strides + tensor.rank), (Sizes{3, 1}));
  EXPECT_EQ(show(view(elements, {2, 3}, {1, 2})), "<1 3 5 2 4 6>");
  EXPECT_EQ(show(view(elements, {2, 2}, {0, 4})), "<1 5 1 5>");
}

TEST(CTensors, MayHaveNoDimensionsOrNoElements) {
  float element = 3;
  const relight_tensor scalar{&element, RELIGHT_FLOAT32};
  EXPECT_EQ(show(make<relight_value>(relight_value_new_tensor, &scalar)), "<3>");
  Floats none;
  EXPECT_EQ(show(view(none, {2, 0})), "<>");
}

TEST(CTensors, RefuseWrongDescriptions) {
  alignas(8) std::array<char, 16> memory{};
  const auto with = [&](const Sizes& sizes, const Sizes& strides) {
    return try_tensor({memory.data(), RELIGHT_FLOAT32, sizes.size(), sizes.data(), strides.data()});
  };
  EXPECT_TRUE(is_misuse(with({-1}, {1}), "negative"));
  EXPECT_TRUE(is_misuse(with({2}, {-1}), "run backwards"));
  EXPECT_TRUE(is_misuse(with({INT64_MAX, 4}, {0, 0}), "overflow"));
  EXPECT_TRUE(is_misuse(with({3}, {INT64_MAX}), "overflow"));
  EXPECT_TRUE(is_misuse(with({2}, {INT64_MAX / 2}), "overflow"));
  EXPECT_TRUE(is_misuse(try_tensor({memory.data(), RELIGHT_FLOAT32, 1}), "'sizes' is NULL"));
  EXPECT_TRUE(is_misuse(try_tensor({nullptr, RELIGHT_FLOAT32}), "'data' is NULL"));
  EXPECT_TRUE(is_misuse(try_tensor({&memory[2], RELIGHT_FLOAT32}), "not aligned to 4 bytes"));
  for (const relight_dtype dtype : {-1, 12, 262})
    EXPECT_TRUE(is_misuse(try_tensor({memory.data(), dtype}), "element type with code"));
  EXPECT_TRUE(is_misuse(try_tensor({.data = memory.data(), .dtype = RELIGHT_INT64, .requires_grad = true}),
                        "int64 cannot require a gradient"));
}

class CCopies : public testing::Test {
 protected:
  relight_tensor matrix(Floats& elements) const { return {elements.data(), RELIGHT_FLOAT32, 2, sizes.data()}; }

  Sizes sizes{2, 2};
  Floats first{1, 2, 3, 4};
  Floats second{5, 6, 7, 8};
  Value both =
      list({view(first, sizes).get(), integer(0).get(), dict({text("key").get()}, {view(second, sizes).get()}).get()});
};

TEST_F(CCopies, FillBuffersOfAnyStridesInOrder) {
  Floats dense(4);
  Floats sparse(6, -1);
  const Sizes padded_columns{1, 3};
  std::array outputs{matrix(dense), matrix(sparse)};
  outputs[1].strides = padded_columns.data();
  ok(relight_value_copy_tensors(both.get(), outputs.data(), outputs.size()));
  EXPECT_EQ(dense, first);
  EXPECT_EQ(sparse, (Floats{5, 7, -1, 6, 8, -1}));
}

TEST_F(CCopies, ReadAllSourcesBeforeOverwritingOne) {
  const std::array swapped{matrix(second), matrix(first)};
  ok(relight_value_copy_tensors(both.get(), swapped.data(), swapped.size()));
  EXPECT_EQ(show(both), "[<5 6 7 8>, 0, {'key': <1 2 3 4>}]");
}

TEST_F(CCopies, WriteNothingUnlessAllFit) {
  Floats untouched(4);
  const auto with_second = [&](const relight_tensor& output) {
    return relight_value_copy_tensors(both.get(), std::array{matrix(untouched), output}.data(), 2);
  };
  const Sizes repeating{0, 1};
  void* const data = untouched.data();
  EXPECT_TRUE(is_misuse(with_second({data, RELIGHT_INT32, 2, sizes.data()}),
                        "outputs[1] is int32 [2, 2], but the tensor for it is float32 [2, 2]"));
  EXPECT_TRUE(is_misuse(with_second({data, RELIGHT_FLOAT32, 1, sizes.data()}), "outputs[1] is float32 [2],"));
  EXPECT_TRUE(is_misuse(with_second({data, RELIGHT_FLOAT32, 2, sizes.data(), repeating.data()}), "overlap"));
  EXPECT_TRUE(is_misuse(with_second({nullptr, RELIGHT_FLOAT32}), "outputs[1]: 'data' is NULL"));
  EXPECT_TRUE(is_misuse(relight_value_copy_tensors(both.get(), nullptr, 0), "is 0, but that of tensors is 2"));
  EXPECT_EQ(untouched, Floats(4));
}

}  // namespace
}  // namespace c_api
