#include "ir/sizes/size.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "ir/sizes/polynomial.h"
#include "ir/sizes/size_tape.h"

namespace relight {

int64_t larger_integer(int64_t a, int64_t b) { return std::max(a, b); }

int64_t floor_quotient(int64_t a, int64_t b) { return floor_div(a, b); }

void Size::refuse(int64_t value) { fail("{} would overflow a tensor's sizes", value); }

int64_t Size::pin() const { return tape()->pin(*this); }

Size Size::simplified() const { return tape()->simplified(*this); }

Size Size::record(Operation operation, Size a, Size b) { return (a.is_slot() ? a : b).tape()->apply(operation, a, b); }

bool Size::guard(Operation relation, Size a, Size b) { return record(relation, a, b).word_ != 0; }

std::strong_ordering Size::guard_order(Size a, Size b) {
  const std::strong_ordering order = a.hint() <=> b.hint();
  if (std::is_gt(order)) std::swap(a, b);
  guard(std::is_eq(order) ? Operation::Equal : Operation::Less, a, b);
  return order;
}

void compute_sizes(SizeFunction function, std::span<const Size> arguments, std::span<Size> results) {
  boost::container::small_vector<int64_t, 16> hints;
  for (const Size argument : arguments) hints.push_back(argument.hint());
  boost::container::small_vector<int64_t, 4> values(results.size());
  function({hints.data(), hints.size()}, {values.data(), values.size()});
  if (const auto variable = std::ranges::find_if(arguments, &Size::is_variable); variable != arguments.end()) {
    variable->tape()->record_call(function, arguments, {values.data(), values.size()}, results);
  } else {
    std::ranges::copy(values, results.begin());
  }
}

Size larger(Size a, Size b) { return is_same(a, b) ? a : computed<larger_integer>(a, b); }

}  // namespace relight
