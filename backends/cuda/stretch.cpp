#include "backends/cuda/stretch.h"

#include <algorithm>
#include <set>

namespace relight::cuda {
namespace {

std::set<uint32_t> bases_of(std::span<const Stretch::Step> steps) {
  std::set<uint32_t> bases{Address::arena};
  for (const Stretch::Step& step : steps) {
    for (const Stretch::PlacedLaunch& placed : step.launches) {
      for (const Address& operand : placed.operands) bases.insert(operand.base);
    }
  }
  return bases;
}

bool touches_boundary(const Stretch::Step& step) { return *bases_of({&step, 1}).rbegin() >= Address::first_input; }

}  // namespace

void Stretch::divide() {
  const auto end_of_checks = std::ranges::find_if(steps.rbegin(), steps.rend(), &Step::can_fault).base();
  for (auto begin = steps.begin(); begin != steps.end();) {
    const auto end = std::find_if(
        begin, begin < end_of_checks ? end_of_checks : steps.end(),
        [touches = touches_boundary(*begin)](const Step& step) { return touches_boundary(step) != touches; });
    const std::set<uint32_t> bases = bases_of({begin, end});
    parts.push_back({{begin, end}, {bases.begin(), bases.end()}, end == end_of_checks});
    begin = end;
  }
}

bool Stretch::can_fault() const { return std::ranges::any_of(parts, &Part::ends_checks); }

void Stretch::enqueue(const PlacedLaunch& placed, const Bases& bases, Handle stream) const {
  boost::container::small_vector<std::byte*, 16> addresses;
  for (const Address& operand : placed.operands) addresses.push_back(operand.resolve(bases));
  placed.launch.enqueue({addresses.data(), addresses.size()}, bases[Address::arena] + workspace_offset, stream);
}

void Stretch::enqueue(const Step& step, const Bases& bases, Handle stream) const {
  for (const PlacedLaunch& placed : step.launches) enqueue(placed, bases, stream);
}

}  // namespace relight::cuda
