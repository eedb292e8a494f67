#include "api/size_samples.h"

#include <algorithm>
#include <map>

#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Bounds = std::pair<int64_t, int64_t>;
/// A size for all ranges of each pair of bounds.
using Sample = std::map<Bounds, int64_t>;

/// With more ranges than this, their ends are not combined in every way.
constexpr size_t most_combined = 4;

std::vector<Sample> samples_of(std::span<const SizeRange> ranges) {
  const auto each_range = [&](const auto& choose) {
    Sample sample;
    for (const auto& [argument, dim, least, most] : ranges)
      sample[{least, most}] = std::clamp(choose(most), least, most);
    return sample;
  };
  std::vector<Sample> samples{each_range(std::identity())};
  const Sample largest = samples[0];
  for (const auto& [bounds, most] : largest) {
    const size_t combined = largest.size() <= most_combined ? samples.size() : 1;
    for (size_t i = 0; i < combined; ++i) {
      Sample lower = samples[i];
      lower[bounds] = std::min(std::max<int64_t>(bounds.first, 1), most);
      samples.push_back(std::move(lower));
    }
  }
  // Strides and paddings can tell odd sizes from even ones, and windows small sizes from large ones.
  samples.push_back(each_range([](int64_t most) { return most - 1; }));
  for (const int64_t size : {int64_t{2}, int64_t{1}, int64_t{0}})
    samples.push_back(each_range([=](int64_t /*most*/) { return size; }));

  std::vector<Sample> distinct;
  for (Sample& sample : samples) {
    if (std::ranges::count(distinct, sample) == 0) distinct.push_back(std::move(sample));
  }
  return distinct;
}

IValue& argument_for(Inputs& inputs, const SizeRange& range) {
  if (range.argument.is(IValue::Kind::Int)) {
    const int64_t index = range.argument.to_int();
    if (index >= 0 && index < std::ssize(inputs.positional)) return inputs.positional[index];
  }
  for (auto& [name, value] : inputs.keywords) {
    if (equal(range.argument, name)) return value;
  }
  fail(ErrorKind::Usage, "a range of sizes is for the argument {}, but the call has none with that position or keyword",
       range.argument);
}

/// Its elements are repeated, so that ids and masks stay valid.
Tensor resized(const Tensor& tensor, const SizeRange& range, int64_t size) {
  if (range.dim < -tensor.dim() || range.dim >= tensor.dim() || tensor.size(range.dim) == 0) {
    fail(ErrorKind::Usage, "the argument {} is {}, which has no elements along a dimension {}", range.argument, tensor,
         range.dim);
  }
  const Tensor positions = call<"aten::remainder.Scalar">(iota(size), tensor.size(range.dim));
  const Tensor elements = index_select(tensor, range.dim, positions);
  const Dims order = tensor.geometry().preferred_order();
  Tensor result = copy_as(elements, elements.dtype(), Geometry::dense(elements.sizes(), order).strides);
  result.set_requires_grad(tensor.requires_grad());
  return result;
}

}  // namespace

void for_each_sample(const Inputs& inputs, std::span<const SizeRange> ranges,
                     const std::function<void(const Inputs&)>& visit) {
  for (const SizeRange& range : ranges) {
    if (range.least < 0 || range.least > range.most)
      fail(ErrorKind::Usage, "there are no sizes from {} to {}", range.least, range.most);
  }
  for (const Sample& sample : samples_of(ranges)) {
    Inputs copies = inputs;
    for (const SizeRange& range : ranges) {
      IValue& argument = argument_for(copies, range);
      bool has_tensor = false;
      argument = deep_copy(argument, [&](const Tensor& tensor) {
        has_tensor = true;
        return resized(tensor, range, sample.at({range.least, range.most}));
      });
      if (!has_tensor)
        fail(ErrorKind::Usage, "a range of sizes is for the argument {}, which holds no tensor", range.argument);
    }
    visit(copies);
  }
}

}  // namespace relight
