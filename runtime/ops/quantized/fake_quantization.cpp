#include <cmath>

#include "ir/sizes/extents.h"
#include "runtime/ops/named_arguments.h"

/// The operators of quantization-aware training, which stay in a model that has not been converted.
namespace relight {
namespace {

/// The integers that real numbers are rounded to. The tensors have one element, or one for each index along `axis`.
struct Grid {
  Tensor scale;
  Tensor zero_point;
  int64_t lowest;
  int64_t highest;
  std::optional<int64_t> axis;

  /// The nearest numbers that the grid holds.
  Tensor round(const Tensor& self) const {
    check(lowest <= highest, "quant_min is {}, which is above quant_max, {}", lowest, highest);
    return axis
               ? call<"aten::fake_quantize_per_channel_affine">(self, scale, zero_point, *axis, lowest, highest)
               : call<"aten::fake_quantize_per_tensor_affine.tensor_qparams">(self, scale, zero_point, lowest, highest);
  }

  /// Those, and which elements were within the grid's range.
  std::pair<Tensor, Tensor> round_with_mask(const Tensor& self) const {
    Dims sizes(self.dim(), 1);
    if (axis) sizes.at(wrap_dim(*axis, self.dim())) = self.size(*axis);
    const Tensor steps = call<"aten::round">(widen(self) * (1 / reshape(scale, sizes))) + reshape(zero_point, sizes);
    return {round(self), (steps >= lowest) & (steps <= highest)};
  }
};

Grid grid_of(const NamedArguments& given) {
  const auto as_tensor = [&](std::string_view name) {
    const auto value = given.get<IValue>(name);
    return value.is_tensor() ? value.to_tensor() : Tensor::scalar(value.to_scalar(), DType::Float);
  };
  const bool has_axis = given.has("axis") || given.get<bool>("per_row_fake_quant");
  const auto axis = given.get<int64_t>("axis", given.get<int64_t>("ch_axis"));
  check(!has_axis || given.get("self").dim() > 0, "a tensor of no dimensions has no channels");
  return {as_tensor("scale"), as_tensor("zero_point"), bounded(given.get<int64_t>("quant_min")),
          bounded(given.get<int64_t>("quant_max")), has_axis ? std::optional(axis) : std::nullopt};
}

std::pair<Tensor, Tensor> unrounded(const Tensor& self) {
  return {clone(self), full(layout_for(self), true, DType::Bool)};
}

bool is_on(const Tensor& flag) { return item(flag).to_bool(); }

/// Moves `running` toward `seen`. It starts as an infinity, and then takes the first value whole.
void observe(const Tensor& running, const Tensor& seen, double rate) {
  const Tensor value = reshape(seen, running.sizes());
  copy_(running, where(call<"aten::isinf">(running), value, running + ((value - running) * rate)));
}

/// Sets the scale and the zero point of `grid`, so that it reaches from `low` to `high`.
void fit(const Grid& grid, Tensor low, Tensor high, bool is_symmetric) {
  const int64_t steps = grid.highest - grid.lowest;
  const Tensor is_centered = (low < 0) & (high > 0) & is_symmetric;
  const int64_t above = steps / 2;
  const Tensor step = call<"aten::maximum">(low / -(above + 1), high / above);
  low = where(is_centered, step * -(above + 1), low);
  high = where(is_centered, step * above, high);
  const Tensor zero_point = call<"relight::range_zero_point">(low, high, steps) + grid.lowest;
  const int64_t middle = truncate(std::nearbyint(static_cast<double>(grid.lowest + grid.highest) / 2));
  copy_(grid.scale, reshape(call<"relight::range_scale">(low, high, steps), grid.scale.sizes()));
  copy_(grid.zero_point, reshape(where(is_centered, middle, zero_point), grid.zero_point.sizes()));
}

/// Observes the range of `self` and rounds to it, each if its flag says so. It writes `low`, `high` and the grid.
std::pair<Tensor, Tensor> observe_and_round(const NamedArguments& given, const Tensor& low, const Tensor& high,
                                            const Grid& grid) {
  const Tensor self = given.get("self");
  Dims others = identity_order(self.dim());
  if (grid.axis) {
    others.erase(others.begin() + wrap_dim(*grid.axis, self.dim()));
    if (low.numel() == 0) {  // The first call tells how many channels there are.
      for (const auto& [state, start] :
           {std::pair(low, HUGE_VAL), {high, -HUGE_VAL}, {grid.scale, 1}, {grid.zero_point, 0}})
        rebind(state, full(Dims{self.size(*grid.axis)}, start, state.dtype()));
    }
  }
  if (is_on(given.get("observer_on"))) {
    observe(low, amin(self, others), given.get<double>("averaging_const"));
    observe(high, amax(self, others), given.get<double>("averaging_const"));
  }
  if (!is_on(given.get("fake_quant_on"))) return unrounded(self);
  fit(grid, low, high, given.get<bool>("symmetric_quant"));
  return grid.round_with_mask(self);
}

void define_observing(Library& library) {
  const auto schema = [](std::string_view name, std::string_view state, std::string_view results) {
    return fmt::format(
        "aten::{}(Tensor self, Tensor observer_on, Tensor fake_quant_on, {}, float averaging_const, int quant_min, int "
        "quant_max, int ch_axis, bool per_row_fake_quant=False, bool symmetric_quant=False) -> {}",
        name, state, results);
  };
  constexpr std::string_view written =
      "Tensor(a!) running_min, Tensor(b!) running_max, Tensor(c!) scale, Tensor(d!) zero_point";
  static constexpr auto in_place = [](const NamedArguments& given) {
    return observe_and_round(given, given.get("running_min"), given.get("running_max"), grid_of(given));
  };
  composite_by_name(library, schema("fused_moving_avg_obs_fake_quant", written, "Tensor"),
                    [](const NamedArguments& given) {
                      const Tensor self = given.get("self");
                      return self.numel() == 0 ? clone(self) : in_place(given).first;
                    });
  composite_by_name(library, schema("_fused_moving_avg_obs_fq_helper", written, "(Tensor output, Tensor mask)"),
                    [](const NamedArguments& given) { return box(in_place(given)); });
  composite_by_name(library,
                    schema("_fused_moving_avg_obs_fq_helper_functional",
                           "Tensor running_min, Tensor running_max, Tensor scale, Tensor zero_point",
                           "(Tensor output, Tensor mask, Tensor running_min_out, Tensor running_max_out, Tensor "
                           "scale_out, Tensor zero_point_out)"),
                    [](const NamedArguments& given) {
                      const Tensor low = clone(given.get("running_min"));
                      const Tensor high = clone(given.get("running_max"));
                      Grid grid = grid_of(given);
                      grid.scale = clone(grid.scale);
                      grid.zero_point = clone(grid.zero_point);
                      const auto [result, mask] = observe_and_round(given, low, high, grid);
                      return as_results({result, mask, low, high, grid.scale, grid.zero_point});
                    });
}

IValue round_with_mask(const NamedArguments& given) {
  const Tensor flag = given.get("fake_quant_enabled");
  const Tensor self = given.get("self");
  return box(!flag.defined() || is_on(flag) ? grid_of(given).round_with_mask(self) : unrounded(self));
}

/// The zero point is learned as a real number.
Tensor round_as_learned(const NamedArguments& given) {
  Grid grid = grid_of(given);
  grid.zero_point = call<"aten::clamp">(call<"aten::round">(grid.zero_point), grid.lowest, grid.highest);
  return grid.round(given.get("self"));
}

const Family family("fake_quantization", [](Library& library) {
  define_observing(library);
  const auto schema = [](std::string_view name, std::string_view grid, std::string_view end) {
    return fmt::format("aten::{}(Tensor self, {}, int quant_min, int quant_max{}", name, grid, end);
  };
  const std::string tensors = "Tensor scale, Tensor zero_point";
  for (const auto& [name, grid] : {
           std::pair<const char*, std::string>("fake_quantize_per_tensor_affine_cachemask",
                                               "float scale, int zero_point"),
           {"_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", tensors + ", Tensor fake_quant_enabled"},
           {"fake_quantize_per_channel_affine_cachemask", tensors + ", int axis"},
       }) {
    composite_by_name(library, schema(name, grid, ") -> (Tensor output, Tensor mask)"), round_with_mask);
  }
  constexpr std::string_view learned = ", float grad_factor=1.) -> Tensor";
  composite_by_name(library, schema("_fake_quantize_learnable_per_tensor_affine", tensors, learned), round_as_learned);
  composite_by_name(library, schema("_fake_quantize_learnable_per_channel_affine", tensors + ", int axis", learned),
                    round_as_learned);
});

}  // namespace
}  // namespace relight
