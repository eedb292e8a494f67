#include <cmath>

#include "runtime/autograd/pull_back.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/named_arguments.h"
#include "runtime/ops/spatial.h"

/// Reductions over consecutive stretches of one dimension.
namespace relight {
namespace {

Tensor segment_numbers_shape(const Tensor& offsets, int64_t length) {
  check(category(offsets.dtype()) == Category::Integer && offsets.dim() > 0 && offsets.size(-1) > 0,
        "the offsets {} delimit no segments", offsets);
  return Tensor::meta(DType::Long, with_last_sizes(offsets, 1, {length}));
}

/// The segment in which each of `length` positions lies, for each row of `offsets`. Positions that lie in none get
/// the number after the last segment's. With `covers_all`, there must be no such.
Tensor segment_numbers(const Tensor& offsets, int64_t length, bool covers_all) {
  const Elements<int64_t> numbers(segment_numbers_shape(offsets, length).sizes());
  const Elements<const int64_t> all_bounds(offsets);
  const int64_t count = offsets.size(-1) - 1;
  std::ranges::fill(numbers, count);
  for (int64_t row = 0; row < offsets.numel() / (count + 1); ++row) {
    const std::span bounds = all_bounds.subspan(row * (count + 1), count + 1);
    check(bounds.front() >= 0 && std::ranges::is_sorted(bounds), "a segment has a negative length or offset");
    check(covers_all ? bounds.back() == length : bounds.back() <= length,
          "the segments end at {}, but the data has {} elements along the axis", bounds.back(), length);
    for (int64_t segment = 0; segment < count; ++segment)
      std::ranges::fill(numbers.subspan((row * length) + bounds[segment], bounds[segment + 1] - bounds[segment]),
                        segment);
  }
  return numbers.tensor();
}

double neutral_element(const std::string& reduction) {
  if (reduction == "max" || reduction == "amax") return -HUGE_VAL;
  if (reduction == "min" || reduction == "amin") return HUGE_VAL;
  return reduction == "prod" ? 1 : 0;
}

Tensor offsets_of(const NamedArguments& given) {
  if (given.get("indices").defined()) fail("segments cannot be given by indices; give their lengths or offsets");
  if (const Tensor offsets = given.get("offsets"); offsets.defined()) return offsets;
  const Tensor lengths = given.get("lengths");
  check(lengths.defined() && lengths.dim() > 0, "it needs the lengths or the offsets of the segments");
  return constant_pad(call<"aten::cumsum">(lengths, -1), {1, 0}, 0);
}

Tensor segment_reduce(const Tensor& data, const NamedArguments& given) {
  check(is_floating(data.dtype()), "the data must be floating point, but is {}", data);
  const Tensor offsets = offsets_of(given);
  const int64_t axis = wrap_dim(given.get<int64_t>("axis"), data.dim());
  check(offsets.dim() == axis + 1 && data.dim() > 0 &&
            with_last_sizes(offsets, 1, {}) == with_last_sizes(data, data.dim() - axis, {}),
        "the segments {} do not fit dimension {} of the data {}", offsets, axis, data);
  const bool covers_all = !given.get("offsets").defined() && !given.get<bool>("unsafe", true);
  const Tensor numbers = call<"relight::segment_numbers">(offsets, data.size(axis), covers_all);

  const auto reduction = given.get<std::string>("reduce");
  const auto initial = given.get<std::optional<Scalar>>("initial");
  const int64_t count = offsets.size(-1) - 1;
  const auto over_features = [&](const Tensor& each) { return with_unit_dims(each, -1, data.dim() - axis - 1); };
  Dims sizes = data.sizes();
  sizes[axis] = count + 1;
  const Tensor values = widen(data);
  const Tensor starts = full(sizes, initial.value_or(neutral_element(reduction)), values.dtype());
  Tensor reduced = narrow(call<"aten::scatter_reduce.two">(starts, axis, expand(over_features(numbers), data.sizes()),
                                                           values, reduction == "mean" ? "sum" : reduction),
                          axis, 0, count);
  if (reduction == "mean") {  // That of nothing is the initial value, or else NaN.
    const Tensor lengths = over_features(call<"aten::diff">(offsets));
    reduced = reduced / (initial ? call<"aten::clamp_min">(lengths, 1) : lengths);
  }
  return packed(cast(reduced, data.dtype()));
}

const Family family("segments", [](Library& library) {
  library
      .opaque("relight::segment_numbers(Tensor offsets, int length, bool covers_all) -> Tensor", segment_numbers_shape,
              segment_numbers)
      .checks_values();
  composite_by_name(library,
                    "aten::segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, "
                    "Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None) -> Tensor",
                    [](const NamedArguments& given) { return segment_reduce(given.get("data"), given); });
  composite_by_name(library,
                    "aten::_segment_reduce_backward(Tensor grad, Tensor output, Tensor data, str reduce, *, Tensor? "
                    "lengths=None, Tensor? offsets=None, int axis=0, Scalar? initial=None) -> Tensor",
                    [](const NamedArguments& given) {
                      return pull_back(contiguous(given.get("data")), given.get("grad"),
                                       [&](const Tensor& data) { return segment_reduce(data, given); });
                    });
});

}  // namespace
}  // namespace relight
