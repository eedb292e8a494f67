#include "runtime/ops/script/ordering.h"

#include <algorithm>

#include "ir/support/limits.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using Items = std::vector<IValue>;

/// A merge sort of our own, since the standard library's may leave its range if the order is inconsistent, as
/// it is with NaN and may be with a model's `__lt__`.
Items merge_sort(std::span<const IValue> items, const std::function<bool(const IValue&, const IValue&)>& comes_first) {
  if (items.size() <= 1) return {items.begin(), items.end()};
  const size_t half = items.size() / 2;
  Items merged;
  std::ranges::merge(merge_sort(items.first(half), comes_first), merge_sort(items.subspan(half), comes_first),
                     std::back_inserter(merged), std::cref(comes_first));
  return merged;
}

}  // namespace

bool precedes(const IValue& a, const IValue& b, const ObjectOrder& objects) {
  const Nested nested;
  if (a.is(Kind::Object) && objects) return a.identity() != b.identity() && objects(a, b);
  switch (a.kind()) {
    case Kind::Bool:
    case Kind::Int:
    case Kind::Float: return call<"aten::lt", bool>(a, b);
    case Kind::String: return a.to_str() < b.to_str();
    case Kind::Tensor: return call<"aten::is_nonzero", bool>(a.to_tensor() < b.to_tensor());
    case Kind::List:
    case Kind::Tuple:
      return std::ranges::lexicographical_compare(
          a.items(), b.items(), [&](const IValue& x, const IValue& y) { return precedes(x, y, objects); });
    default: fail("values of type {} have no order", annotation(*a.type()));
  }
}

Items sorted_items(const List& list, bool is_reversed, const ObjectOrder& objects) {
  const Items items(list.items.begin(), list.items.end());  // `__lt__` may change the list.
  return merge_sort(items, [&](const IValue& a, const IValue& b) {
    return is_reversed ? precedes(b, a, objects) : precedes(a, b, objects);
  });
}

}  // namespace relight
