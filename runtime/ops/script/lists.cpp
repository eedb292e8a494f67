#include <algorithm>

#include "ir/budget.h"
#include "ir/graph/module.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/script/ordering.h"
#include "runtime/ops/script/sequences.h"

namespace relight {

int64_t clamp_position(int64_t index, int64_t size) {
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
}

Slice::Slice(int64_t size, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) : step(step) {
  check(step != 0, "slice step cannot be zero");
  // Old archives write the largest integer for a missing bound, also when the step is negative.
  if (start == INT64_MAX) start.reset();
  if (end == INT64_MAX) end.reset();
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto clamped = [&](int64_t index) { return std::clamp(index < 0 ? index + size : index, lowest, highest); };
  first = clamped(start.value_or(step > 0 ? INT64_MIN : INT64_MAX));
  const int64_t distance = clamped(end.value_or(step > 0 ? INT64_MAX : INT64_MIN)) - first;
  count = distance == 0 || (distance > 0) != (step > 0) ? 0 : 1 + (distance - (step > 0 ? 1 : -1)) / step;
}

namespace {

using Kind = IValue::Kind;
using Items = std::vector<IValue>;
using Bound = std::optional<int64_t>;

/// Far more than any model needs, and few enough to fail before memory runs out.
constexpr int64_t longest_repetition = int64_t{1} << 28;

/// One schema for each item type, which `{0}` stands for.
Schemas for_types(fmt::format_string<const char*&> pattern, std::initializer_list<const char*> types) {
  Schemas schemas;
  for (const char* type : types) schemas.push_back(fmt::format(pattern, type));
  return schemas;
}

Schemas for_all_types(fmt::format_string<const char*&> pattern) {
  return for_types(pattern, {"int", "float", "bool", "str", "Tensor"});
}

Items::iterator at(List& list, int64_t index, std::string_view what = "list") {
  const int64_t size = std::ssize(list.items);
  check(index >= -size && index < size, "{} index out of range", what);
  return list.items.begin() + (index < 0 ? index + size : index);
}

IValue fresh_copy(const List& list) { return IValue::list(list.element_type, list.items); }

/// `more` is a copy, since a list may be extended by itself.
void extend(List& list, Items more) { std::ranges::move(more, std::back_inserter(list.items)); }

Items repeated(const Items& items, int64_t times) {
  if (items.empty()) return {};
  check(times <= longest_repetition / std::ssize(items), "a list of {} times {} items is too long", times,
        items.size());
  BudgetScope::require_memory(std::max<int64_t>(times, 0) * std::ssize(items) * int64_t{sizeof(IValue)});
  Items result;
  for (int64_t i = 0; i < times; ++i) result.insert(result.end(), items.begin(), items.end());
  return result;
}

IValue pop(const IValue& list, int64_t index) {
  check(!list.items().empty(), "pop from empty list");
  const auto position = at(list.to_list(), index, "pop");
  IValue item = std::move(*position);
  list.to_list().items.erase(position);
  return item;
}

void define_access(Library& library) {
  library.builtin("aten::len.t(t[] a) -> int", [](const List& list) { return std::ssize(list.items); })
      .is(Primitive::ListLength);
  library
      .builtin("aten::__getitem__.t(t[](a) list, int idx) -> t(*)",
               [](const IValue& list, int64_t index) { return *at(list.to_list(), index); })
      .is(Primitive::ListItem)
      .also("aten::select");
  library.builtin("aten::slice.t(t[] l, int? start=None, int? end=None, int step=1) -> t[]",
                  [](const List& list, Bound start, Bound end, int64_t step) {
                    return IValue::list(list.element_type,
                                        Slice(std::ssize(list.items), start, end, step).of(list.items));
                  });
  library.builtin(
      {"aten::list.t(t[] l) -> t[]", "aten::copy.t(t[](a) self) -> t[]", "aten::Size(int[] sizes) -> int[]"},
      fresh_copy);
  library.builtin("aten::add.t(t[] a, t[] b) -> t[]", [](const List& a, const List& b) {
    const IValue sum = fresh_copy(a);
    extend(sum.to_list(), b.items);
    return sum;
  });
  library.builtin("aten::mul.left_t(t[] l, int n) -> t[]", [](const List& list, int64_t times) {
    return IValue::list(list.element_type, repeated(list.items, times));
  });
  library.builtin("aten::mul.right_(int n, t[] l) -> t[]", [](int64_t times, const List& list) {
    return IValue::list(list.element_type, repeated(list.items, times));
  });
  library.builtin("prim::rangelist(int n) -> int[]", [](int64_t count) {
    check(count <= longest_repetition, "a list of {} items is too long", count);
    BudgetScope::require_memory(std::max<int64_t>(count, 0) * int64_t{sizeof(IValue)});
    return identity_order(std::max<int64_t>(count, 0));
  });
}

void define_mutation(Library& library) {
  library
      .builtin("aten::_set_item.t(t[](a!) l, int idx, t(b -> *) el) -> t[](a!)",
               [](const IValue& list, int64_t index, const IValue& item) {
                 *at(list.to_list(), index) = item;
                 return list;
               })
      .is(Primitive::SetListItem);
  library
      .builtin("aten::append.t(t[](a!) self, t(c -> *) el) -> t[](a!)",
               [](const IValue& list, const IValue& item) {
                 list.to_list().items.push_back(item);
                 return list;
               })
      .is(Primitive::AppendToList);
  library.builtin("aten::insert.t(t[](a!) self, int idx, t(b -> *) el) -> ()",
                  [](const IValue& list, int64_t index, const IValue& item) {
                    Items& items = list.to_list().items;
                    items.insert(items.begin() + clamp_position(index, std::ssize(items)), item);
                  });
  library.builtin("aten::extend.t(t[](a!) self, t[] other) -> ()",
                  [](const IValue& list, const List& other) { extend(list.to_list(), other.items); });
  library.builtin("aten::add_.t(t[](a!) self, t[] b) -> t[](a!)", [](const IValue& list, const List& other) {
    extend(list.to_list(), other.items);
    return list;
  });
  library.builtin("aten::mul_.t(t[](a!) l, int n) -> t[](a!)", [](const IValue& list, int64_t times) {
    list.to_list().items = repeated(list.items(), times);
    return list;
  });
  library.builtin("aten::pop.t(t[](a!) self, int idx=-1) -> t(*)", pop);
  library.builtin("aten::Delete.t(t[](a!) self, int idx) -> ()",
                  [](const IValue& list, int64_t index) { pop(list, index); });
  library.builtin("aten::clear.t(t[](a!) self) -> ()", [](const IValue& list) { list.to_list().items.clear(); });
  library.builtin("aten::reverse.t(t[](a!) self) -> ()",
                  [](const IValue& list) { std::ranges::reverse(list.to_list().items); });
}

/// Python's `==`, which for tensors compares their one element.
bool same_value(const IValue& a, const IValue& b) {
  return a.is_tensor() ? call<"aten::is_nonzero", bool>(a.to_tensor() == b.to_tensor()) : equal(a, b);
}

int64_t position_of(const List& list, const IValue& wanted) {
  return std::ranges::find_if(list.items, [&](const IValue& item) { return same_value(item, wanted); }) -
         list.items.begin();
}

void define_searches(Library& library) {
  library.builtin(for_all_types("aten::eq.{0}_list({0}[] a, {0}[] b) -> bool"),
                  [](const List& a, const List& b) { return std::ranges::equal(a.items, b.items, same_value); });
  library.builtin(for_all_types("aten::ne.{0}_list({0}[] a, {0}[] b) -> bool"),
                  [](const List& a, const List& b) { return !std::ranges::equal(a.items, b.items, same_value); });
  library.builtin(
      for_types("aten::__contains__.{0}_list({0}[] l, {0} item) -> bool", {"int", "float", "str"}),
      [](const List& list, const IValue& item) { return position_of(list, item) < std::ssize(list.items); });
  library.builtin(
      for_all_types("aten::count.{0}({0}[] self, {0} el) -> int"), [](const List& list, const IValue& wanted) {
        return std::ranges::count_if(list.items, [&](const IValue& item) { return same_value(item, wanted); });
      });
  library.builtin(for_all_types("aten::index.list_{0}({0}[] self, {0} el) -> int"),
                  [](const List& list, const IValue& item) {
                    const int64_t position = position_of(list, item);
                    check(position < std::ssize(list.items), "{} is not in list", item);
                    return position;
                  });
  library.builtin(for_all_types("aten::remove.{0}({0}[](a!) self, {0} el) -> ()"),
                  [](const IValue& list, const IValue& item) {
                    const int64_t position = position_of(list.to_list(), item);
                    check(position < std::ssize(list.items()), "list.remove(x): x not in list");
                    pop(list, position);
                  });
}

IValue extreme(const List& list, bool is_largest) {
  check(!list.items.empty(), "an empty list has no {}", is_largest ? "max" : "min");
  const auto less = [](const IValue& a, const IValue& b) { return precedes(a, b); };
  return is_largest ? *std::ranges::max_element(list.items, less) : *std::ranges::min_element(list.items, less);
}

void define_ordering(Library& library) {
  const auto sort = [](const IValue& list, bool is_reversed) {
    list.to_list().items = sorted_items(list.to_list(), is_reversed);
  };
  const auto sort_copy = [](const List& list) { return IValue::list(list.element_type, sorted_items(list, false)); };
  library.builtin(for_all_types("aten::sort.{0}({0}[](a!) self, bool reverse=False) -> ()"), sort);
  library.builtin(for_all_types("aten::sorted.{0}({0}[](a) input) -> {0}[]"), sort_copy);

  for (const bool is_largest : {false, true}) {
    const std::string_view name = is_largest ? "max" : "min";
    for (const char* type : {"int", "float", "bool"}) {
      library.builtin(fmt::format("prim::{0}.self_{1}({1}[] self) -> {1}", name, type),
                      [is_largest](const List& list) { return extreme(list, is_largest); });
      library.builtin(fmt::format("prim::{0}.{1}_list({1}[] l, {1}[] r) -> {1}[]", name, type),
                      [is_largest](const IValue& a, const IValue& b) {
                        return fresh_copy(extreme({.items = {a, b}}, is_largest).to_list());
                      });
    }
  }
}

void define_folds(Library& library) {
  const auto sum_from = [](const Scalar& zero) {
    return [zero](const List& list) {
      Scalar total = zero;
      for (const IValue& item : list.items) total = call<"aten::add", Scalar>(total, item);
      return total;
    };
  };
  library.builtin(for_types("aten::sum.{0}({0}[] self) -> int", {"int", "bool"}), sum_from(0));
  library.builtin("aten::sum.float(float[] self) -> float", sum_from(0.0));
  library.builtin("aten::sum.complex(complex[] self) -> complex", sum_from(Complex()));

  static constexpr auto is_true = [](const IValue& item) {
    return item.is_number() ? item.to_scalar().to_bool() : !item.to_str().empty();
  };
  library.builtin(for_types("aten::all.{0}({0}[] self) -> bool", {"int", "float", "bool"}),
                  [](const List& list) { return std::ranges::all_of(list.items, is_true); });
  library.builtin(for_types("aten::any.{0}({0}[] self) -> bool", {"str", "int", "float", "bool"}),
                  [](const List& list) { return std::ranges::any_of(list.items, is_true); });
}

const Family family("lists", [](Library& library) {
  define_access(library);
  define_mutation(library);
  define_searches(library);
  define_ordering(library);
  define_folds(library);
});

}  // namespace
}  // namespace relight
