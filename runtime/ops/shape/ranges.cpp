#include <cmath>
#include <numbers>

#include "runtime/ops/functional.h"
#include "runtime/ops/schemas.h"

/// Evenly spaced numbers, and the window functions that are sampled at them.
namespace relight {
namespace {

using OptionalDType = std::optional<DType>;

/// How many steps lead from `start` to `end`, which need not be whole.
double steps_in(const Scalar& start, const Scalar& end, const Scalar& step) {
  const double count = (end.to_double() - start.to_double()) / step.to_double();
  check(step.to_bool() && std::isfinite(count) && count >= 0, "there is no range from {} to {} in steps of {}", start,
        end, step);
  return count;
}

Size length_of_range(const Scalar& start, const Scalar& end, const Scalar& step) {
  // Doubles hold these exactly, so integers give the same length, and one that the tape can compare with others.
  const auto is_exact = [](const Scalar& number) {
    constexpr int64_t limit = int64_t{1} << 40;
    return number.is_integral() && number.to_size() > -limit && number.to_size() < limit;
  };
  const bool is_variable = start.is_variable() || end.is_variable();
  if (is_variable && is_exact(start) && is_exact(end) && is_exact(step) && step.to_size() > 0 &&
      end.to_size() >= start.to_size())
    return ceil_div(end.to_size() - start.to_size(), step.to_size());
  const Scalar::Function length = [](std::span<const Scalar> range) -> Scalar {
    return truncate(std::ceil(steps_in(range[0], range[1], range[2])));
  };
  return Scalar::computed(length, {start, end, step}).to_size();
}

Tensor progression(const Scalar& start, const Scalar& step, Size count, DType dtype) {
  Tensor values = cast(iota(count), start.is_integral() && step.is_integral() ? DType::Long : DType::Double);
  if (step.is_variable() || step != 1) values = values * step;
  if (start.is_variable() || start != 0) values = values + start;
  return cast(values, dtype);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, OptionalDType dtype) {
  const bool are_integers = start.is_integral() && end.is_integral() && step.is_integral();
  const DType type = dtype.value_or(are_integers ? DType::Long : DType::Float);
  const Size count = length_of_range(start, end, step);
  if (!is_integral(type)) return progression(start, step, count, type);
  const auto whole = [](const Scalar& number) { return number.converted(DType::Long); };
  if (type == DType::Long && !are_integers) return arange(whole(start), whole(end), whole(step), type);
  return progression(whole(start), whole(step), count, type);
}

/// Unlike `arange`, it includes the end.
Tensor range(const Scalar& start, const Scalar& end, const Scalar& step, OptionalDType dtype) {
  return progression(start, step, truncate(steps_in(start, end, step) + 1), dtype.value_or(DType::Float));
}

/// The element type of `linspace` and `logspace`, whose ends are numbers or tensors without dimensions.
DType spaced_type(const IValue& start, const IValue& end, OptionalDType dtype) {
  if (!is_complex(result_type(std::array{start, end}))) return dtype.value_or(DType::Float);
  check(is_complex(dtype.value_or(DType::ComplexFloat)), "complex ends need a complex dtype");
  return dtype.value_or(DType::ComplexFloat);
}

/// Computes in double precision, between ends that are first rounded to `dtype`.
Tensor evenly_spaced(const IValue& start, const IValue& end, Size count, DType dtype) {
  check(count >= 0, "the number of steps must not be negative, but is {}", count);
  const auto rounded = [&](const IValue& value) {
    const Tensor tensor = value.is_tensor() ? cast(value.to_tensor(), dtype) : as_element(value, dtype);
    check(tensor.dim() == 0, "the ends must have no dimensions, but one is {}", tensor);
    return cast(tensor, promote_types(dtype, DType::Double));
  };
  const Tensor first = rounded(start);
  const Tensor last = rounded(end);
  if (count == 1) return clone(unsqueeze(first, 0));
  const Tensor step = (last - first) / (count - 1);
  const Tensor index = cast(iota(count), DType::Double);
  // Each half counts from its own end, so that both ends are exact.
  return where(index < count / 2, first + (step * index), last - (step * (count - 1 - index)));
}

Schemas spaced(std::string_view name, std::string_view more = "") {
  Schemas schemas;
  for (const char* ends : {".Tensor_Tensor(Tensor start, Tensor end", ".Tensor_Scalar(Tensor start, Scalar end",
                           ".Scalar_Tensor(Scalar start, Tensor end", "(Scalar start, Scalar end"}) {
    schemas.push_back(factory(fmt::format("{}{}, int steps{}", name, ends, more)));
  }
  return schemas;
}

void define_ranges(Library& library) {
  library.composite(factory("arange(Scalar end"),
                    [](const Scalar& end, OptionalDType dtype) { return arange(0, end, 1, dtype); });
  library.composite(
      factory("arange.start(Scalar start, Scalar end"),
      [](const Scalar& start, const Scalar& end, OptionalDType dtype) { return arange(start, end, 1, dtype); });
  library.composite(factory("arange.start_step(Scalar start, Scalar end, Scalar step=1"), arange);
  library.composite("aten::_dim_arange(Tensor like, int dim) -> Tensor",
                    [](const Tensor& like, int64_t dim) { return iota(like.size(dim)); });
  library.composite(factory("range.step(Scalar start, Scalar end, Scalar step=1"), range);

  library.composite(spaced("linspace"), [](const IValue& start, const IValue& end, Size count, OptionalDType dtype) {
    const DType type = spaced_type(start, end, dtype);
    return cast(evenly_spaced(start, end, count, type), type);
  });
  library.composite(spaced("logspace", ", float base=10."),
                    [](const IValue& start, const IValue& end, Size count, double base, OptionalDType dtype) {
                      const DType type = spaced_type(start, end, dtype);
                      return cast(call<"aten::pow.Scalar">(base, evenly_spaced(start, end, count, type)), type);
                    });
}

/// A window's height at positions from -1 to 1.
using Window = Tensor (*)(const Tensor& position, double alpha, double beta);

Tensor cosine(const Tensor& position, int harmonic) {
  return call<"aten::cos">(position * (harmonic * std::numbers::pi));
}

Tensor bartlett(const Tensor& position, double /*alpha*/, double /*beta*/) { return 1 - call<"aten::abs">(position); }

Tensor blackman(const Tensor& position, double /*alpha*/, double /*beta*/) {
  return 0.42 + (0.5 * cosine(position, 1)) + (0.08 * cosine(position, 2));
}

Tensor hamming(const Tensor& position, double alpha, double beta) { return alpha + (beta * cosine(position, 1)); }

Tensor kaiser(const Tensor& position, double sharpness, double /*beta*/) {
  return call<"aten::i0">(sharpness * sqrt(1 - (position * position))) /
         call<"aten::i0">(Tensor::scalar(sharpness, DType::Double));
}

/// Each overload takes one more argument than the one before: `periodic`, then the window's own `parameters`.
void define_window(Library& library, std::string_view name, Window window, std::array<double, 2> defaults = {},
                   std::initializer_list<std::pair<const char*, const char*>> parameters = {}) {
  std::string arguments = "int window_length";
  size_t given = 1;
  const auto define = [&](std::string_view overload) {
    library.composite(factory(fmt::format("{}_window{}({}", name, overload, arguments)), [=](Args args) -> IValue {
      const Size length = args[0].to_size();
      const DType dtype = unbox<OptionalDType>(args[given]).value_or(DType::Float);
      check(length >= 0 && is_floating(dtype), "there is no window of {} {} elements", length, dtype);
      if (length <= 1) return full(Dims{length}, 1, dtype);
      const bool is_periodic = given < 2 || args[1].to_bool();
      const auto parameter = [&](size_t i) { return i + 2 < given ? args[i + 2].to_double() : defaults[i]; };
      const Tensor position = (2 * cast(iota(length), DType::Double) / (is_periodic ? length : length - 1)) - 1;
      return cast(window(position, parameter(0), parameter(1)), dtype);
    });
    ++given;
  };
  define("");
  arguments += ", bool periodic";
  define(".periodic");
  for (const auto& [overload, parameter] : parameters) {
    arguments += fmt::format(", float {}", parameter);
    define(overload);
  }
}

const Family family("ranges", [](Library& library) {
  define_ranges(library);
  define_window(library, "bartlett", bartlett);
  define_window(library, "blackman", blackman);
  define_window(library, "hann", hamming, {0.5, 0.5});
  define_window(library, "hamming", hamming, {0.54, 0.46},
                {{".periodic_alpha", "alpha"}, {".periodic_alpha_beta", "beta"}});
  define_window(library, "kaiser", kaiser, {12}, {{".beta", "beta"}});
});

}  // namespace
}  // namespace relight
