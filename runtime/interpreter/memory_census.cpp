#include "runtime/interpreter/memory_census.h"

#include <unordered_set>

#include "ir/budget.h"

namespace relight {

int64_t container_bytes(const IValue& value) {
  constexpr int64_t bytes_per_allocation = 64;
  int64_t bytes = 0;
  std::unordered_set<const std::string*> long_strings;
  for_each_value(value, [&](const IValue& part) {
    bytes += sizeof(IValue);
    if (part.kind() > IValue::Kind::Tensor) bytes += bytes_per_allocation;
    if (!part.is(IValue::Kind::String)) return;
    const int64_t size = std::ssize(part.to_str());
    if (size <= bytes_per_allocation || long_strings.insert(&part.to_str()).second) bytes += size;
  });
  return bytes;
}

void MemoryCensus::take(const Frame& frame) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds least_pause{1};
  constexpr int pause_per_census = 4;
  const Clock::time_point start = Clock::now();
  if (start < due_) return;
  std::vector<IValue> values;
  for (size_t id = 0; id < frame.code().values.size(); ++id) values.push_back(frame.read(static_cast<Register>(id)));
  BudgetScope::require_memory(container_bytes(IValue::tuple(std::move(values))));
  const Clock::time_point end = Clock::now();
  schedule_ = due_ = end + least_pause + pause_per_census * (end - start);
}

}  // namespace relight
