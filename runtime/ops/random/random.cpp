#include "runtime/ops/random/random.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "ir/types/dtype_traits.h"
#include "ir/types/float8.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using OptionalDType = std::optional<DType>;
using Format = std::optional<int64_t>;
using Ignored = const IValue&;

/// Numbers from 0 up to 1, of type Float or Double, drawn in the order of memory. `layout` is dense.
Tensor unit_uniform(const Geometry& layout, DType dtype) {
  return call<"relight::uniform">(layout.numel(), dtype).view(layout);
}

/// Calls `draw` for the real and imaginary parts together, if there are both.
Tensor by_parts(const Geometry& layout, DType dtype, const std::function<Tensor(const Geometry&, DType)>& draw) {
  check(!is_integral(dtype), "cannot draw real numbers of type {}", dtype);
  if (!is_complex(dtype)) return cast(draw(layout, compute_type(dtype)), dtype);
  const Tensor parts = cast(draw(Geometry::contiguous(Dims{layout.numel(), 2}), compute_type(real_type(dtype))), dtype);
  return (select(parts, 1, 0) + select(parts, 1, 1) * Scalar(Complex(0, 1))).view(layout);
}

Tensor uniform(const Geometry& layout, DType dtype, double from = 0, double to = 1) {
  check(from <= to, "the range from {} to {} runs backward", from, to);
  const Tensor result = by_parts(
      layout, dtype, [&](const Geometry& parts, DType type) { return unit_uniform(parts, type) * (to - from) + from; });
  // Rounding to half precision can reach the end of the range, which is excluded.
  return size_of(dtype) <= 2 ? where(result == to, from, result) : result;
}

Tensor normal(const Geometry& layout, DType dtype, double mean = 0, double deviation = 1) {
  check(deviation >= 0, "std cannot be negative, but is {}", deviation);
  const double scale = is_complex(dtype) ? deviation / std::numbers::sqrt2 : deviation;
  return by_parts(layout, dtype, [&](const Geometry& parts, DType type) {
    return call<"relight::normal">(parts.numel(), type, parts.is_contiguous()).view(parts) * scale + mean;
  });
}

/// The largest integer up to which `dtype` holds them all.
int64_t largest_exact(DType dtype) {
  switch (dtype) {
    case DType::Bool: return 1;
    case DType::Half: return 1 << 11;
    case DType::BFloat16: return 1 << 8;
    case DType::Float: return 1 << 24;
    case DType::Double: return int64_t{1} << 53;
    default: break;
  }
  if (is_complex(dtype)) return largest_exact(real_type(dtype));
  if (is_float8(dtype)) return 2 << float8_format(dtype).mantissa_bits;
  return static_cast<int64_t>(std::min<uint64_t>(highest_integer(dtype), INT64_MAX));
}

/// Draws integers from `from` up to `to`, or as far as the type goes.
Tensor integers(const Geometry& layout, DType dtype, int64_t from, std::optional<int64_t> to) {
  check(!to || from < *to, "the range from {} to {} is empty", from, to.value_or(0));
  const int64_t highest = to ? *to - 1 : largest_exact(dtype);
  if (is_integral(dtype)) {
    const int64_t lowest = dtype == DType::Bool ? 0 : lowest_integer(dtype);
    check(from >= lowest && from <= highest && highest <= largest_exact(dtype), "{} to {} is out of bounds for {}",
          from, highest, dtype);
  }
  return cast(call<"relight::random_integers">(layout.numel(), from, highest).view(layout), dtype);
}

/// `p` broadcasts to `layout`.
Tensor bernoulli(const Geometry& layout, DType dtype, const Tensor& p) {
  check(is_floating(p.dtype()), "the probabilities must be floating point, but are {}", p.dtype());
  return copy_as(unit_uniform(layout, compute_type(p.dtype())) < expand(p, layout.sizes), dtype, layout.strides);
}

Tensor bernoulli(const Geometry& layout, DType dtype, double p) {
  check(p >= 0 && p <= 1, "p must be from 0 to 1, but is {}", p);
  return cast(unit_uniform(layout, DType::Double) < p, dtype);
}

/// Defines a composite that draws random numbers.
template <class Function>
Definition define_draw(Library& library, const Schemas& schemas, const Function& function) {
  return library.composite(schemas, with_generator(boxed(function))).random();
}

/// Defines a factory, and the overload of it that takes a generator.
template <class Function>
void define_factory(Library& library, std::string_view name, std::string_view name_with_generator,
                    std::string_view arguments, Function function) {
  const bool is_like = arguments.starts_with("Tensor");
  const std::string options = fmt::format(
      "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None{}) -> Tensor",
      is_like ? ", MemoryFormat? memory_format=None" : "");
  define_draw(library, fmt::format("aten::{}({}, *, {}", name, arguments, options), function);
  const auto without_generator = [kernel = boxed(function), at = std::ranges::count(arguments, ',') + 1](Args args) {
    std::vector<IValue> rest(args.begin(), args.end());
    rest.erase(rest.begin() + at);
    return kernel(rest);
  };
  define_draw(library, fmt::format("aten::{}({}, *, Generator? generator, {}", name_with_generator, arguments, options),
              without_generator);
}

void define_real_factories(Library& library, const std::string& name, Tensor (*draw)(const Geometry&, DType)) {
  define_factory(library, name, name + ".generator", "SymInt[] size", [draw](const Dims& sizes, OptionalDType dtype) {
    return draw(Geometry::contiguous(sizes), dtype.value_or(DType::Float));
  });
  define_factory(library, name + "_like", name + "_like.generator", "Tensor self",
                 [draw](const Tensor& self, OptionalDType dtype, Ignored, Ignored, Ignored, Format format) {
                   return draw(layout_for(self, format), dtype.value_or(self.dtype()));
                 });
}

void define_integer_factories(Library& library) {
  define_factory(library, "randint", "randint.generator", "SymInt high, SymInt[] size",
                 [](int64_t high, const Dims& sizes, OptionalDType dtype) {
                   return integers(Geometry::contiguous(sizes), dtype.value_or(DType::Long), 0, high);
                 });
  define_factory(library, "randint.low", "randint.low_generator", "SymInt low, SymInt high, SymInt[] size",
                 [](int64_t low, int64_t high, const Dims& sizes, OptionalDType dtype) {
                   return integers(Geometry::contiguous(sizes), dtype.value_or(DType::Long), low, high);
                 });
  const auto below = [](const Tensor& self, const IValue& high, OptionalDType dtype, Ignored, Ignored, Ignored,
                        Format format) {
    const int64_t end = high.is_tensor() ? item(high.to_tensor()).to_int() : high.to_int();
    return integers(layout_for(self, format), dtype.value_or(self.dtype()), 0, end);
  };
  define_factory(library, "randint_like", "randint_like.generator", "Tensor self, SymInt high", below);
  define_factory(library, "randint_like.Tensor", "randint_like.Tensor_generator", "Tensor self, Tensor high", below);
  define_factory(
      library, "randint_like.low_dtype", "randint_like.low_generator_dtype", "Tensor self, SymInt low, SymInt high",
      [](const Tensor& self, int64_t low, int64_t high, OptionalDType dtype, Ignored, Ignored, Ignored, Format format) {
        return integers(layout_for(self, format), dtype.value_or(self.dtype()), low, high);
      });
  define_factory(library, "randperm", "randperm.generator", "SymInt n", [](int64_t count, OptionalDType dtype) {
    return cast(call<"relight::random_permutation">(count), dtype.value_or(DType::Long));
  });
}

/// Defines an operator that draws a tensor like `self`, and the one that fills `self`.
template <class Function>
void define_like(Library& library, std::string_view name, std::string_view arguments, Function function) {
  define_draw(library, fmt::format("aten::{}(Tensor self, {}*, Generator? generator=None) -> Tensor", name, arguments),
              function)
      .in_place();
}

/// Defines an operator whose in-place form is named differently.
template <class Function>
void define_like(Library& library, std::string_view name, std::string_view in_place_name, std::string_view arguments,
                 Function function) {
  const std::string rest = fmt::format("self, {}*, Generator? generator=None)", arguments);
  define_draw(library, fmt::format("aten::{}(Tensor {} -> Tensor", name, rest), function);
  const auto fill = [draw = boxed(function)](Args args) {
    copy_(args[0].to_tensor(), draw(args).to_tensor());
    return args[0];
  };
  define_draw(library, fmt::format("aten::{}(Tensor(a!) {} -> Tensor(a!)", in_place_name, rest), fill);
}

void define_distributions(Library& library) {
  static constexpr auto unit = [](const Tensor& self) { return unit_uniform(layout_for(self), DType::Double); };
  define_like(library, "uniform", "float from=0., float to=1., ", [](const Tensor& self, double from, double to) {
    return uniform(layout_for(self), self.dtype(), from, to);
  });
  define_like(library, "exponential", "float lambd=1., ", [](const Tensor& self, double rate) {
    check(rate > 0, "lambda must be positive, but is {}", rate);
    return cast(log(1 - unit(self)) / -rate, self.dtype());
  });
  define_like(library, "cauchy", "float median=0., float sigma=1., ",
              [](const Tensor& self, double median, double sigma) {
                check(sigma > 0, "sigma must be positive, but is {}", sigma);
                return cast(call<"aten::tan">((unit(self) - 0.5) * std::numbers::pi) * sigma + median, self.dtype());
              });
  define_like(
      library, "log_normal", "float mean=1., float std=2., ", [](const Tensor& self, double mean, double deviation) {
        check(deviation > 0, "std must be positive, but is {}", deviation);
        const Tensor standard = call<"relight::normal">(self.numel(), DType::Double, false).view(layout_for(self));
        return cast(exp(standard * deviation + mean), self.dtype());
      });
  define_like(library, "geometric", "float p, ", [](const Tensor& self, double p) {
    check(p > 0 && p < 1, "p must lie strictly between 0 and 1, but is {}", p);
    return cast(call<"aten::ceil">(log(unit(self)) / std::log1p(-p)), self.dtype());
  });
  define_like(library, "random.from", "int from, int? to, ",
              [](const Tensor& self, int64_t from, std::optional<int64_t> to) {
                return integers(layout_for(self), self.dtype(), from, to);
              });
  define_like(library, "random.to", "int to, ",
              [](const Tensor& self, int64_t to) { return integers(layout_for(self), self.dtype(), 0, to); });
  define_like(library, "random", "",
              [](const Tensor& self) { return integers(layout_for(self), self.dtype(), 0, std::nullopt); });
}

void define_bernoulli(Library& library) {
  define_draw(library, "aten::bernoulli(Tensor self, *, Generator? generator=None) -> Tensor",
              [](const Tensor& p) { return bernoulli(Geometry::contiguous(p.sizes()), p.dtype(), p); });
  define_like(library, "bernoulli.Tensor", "Tensor p, ",
              [](const Tensor& self, const Tensor& p) { return bernoulli(layout_for(self), self.dtype(), p); });
  define_draw(
      library, "aten::bernoulli.p(Tensor self, float p=0.5, *, Generator? generator=None) -> Tensor",
      [](const Tensor& self, double p) { return bernoulli(Geometry::contiguous(self.sizes()), self.dtype(), p); });
  define_draw(library,
              "aten::bernoulli_.float(Tensor(a!) self, float p=0.5, *, Generator? generator=None) -> Tensor(a!)",
              [](const Tensor& self, double p) {
                copy_(self, bernoulli(layout_for(self), self.dtype(), p));
                return self;
              });
}

/// Either parameter may be a number.
Tensor normal_around(const IValue& mean, const IValue& deviation) {
  const std::array parameters{mean, deviation};
  Dims sizes;
  for_each_tensor(parameters, [&](const Tensor& tensor) { sizes = broadcast_sizes(sizes, tensor.sizes()); });
  const Geometry layout = Geometry::contiguous(sizes);
  const DType dtype = (mean.is_tensor() ? mean : deviation).to_tensor().dtype();
  const Tensor noise = deviation.is_tensor() ? normal(layout, dtype) * deviation.to_tensor()
                                             : normal(layout, dtype, 0, deviation.to_double());
  return cast(mean.is_tensor() ? noise + mean.to_tensor() : noise + mean.to_double(), dtype);
}

void define_normal(Library& library) {
  define_like(library, "normal_functional", "normal_", "float mean=0., float std=1., ",
              [](const Tensor& self, double mean, double deviation) {
                return normal(layout_for(self), self.dtype(), mean, deviation);
              });
  define_draw(library,
              {"aten::normal.Tensor_float(Tensor mean, float std=1., *, Generator? generator=None) -> Tensor",
               "aten::normal.float_Tensor(float mean, Tensor std, *, Generator? generator=None) -> Tensor",
               "aten::normal.Tensor_Tensor(Tensor mean, Tensor std, *, Generator? generator=None) -> Tensor"},
              normal_around);
  define_draw(library,
              "aten::normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, "
              "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
              [](double mean, double deviation, const Dims& sizes, Ignored, OptionalDType dtype) {
                return normal(Geometry::contiguous(sizes), dtype.value_or(DType::Float), mean, deviation);
              });
}

/// A leaky ReLU whose slope is drawn for each element in training, and is otherwise the middle of its range. `slopes`
/// gets those that are drawn, unless it is undefined.
Tensor rrelu(const Tensor& self, const Tensor& slopes, double lower, double upper, bool is_training) {
  check(lower <= upper, "lower cannot be above upper");
  if (!is_training) return packed(call<"aten::leaky_relu">(self, (lower + upper) / 2));
  const Tensor drawn = where(self > 0, 1, uniform(layout_for(self), self.dtype(), lower, upper));
  if (slopes.defined()) copy_(slopes, drawn);
  return packed(self * drawn);
}

void define_rrelu(Library& library) {
  const std::string rest =
      "Scalar lower=0.125, Scalar upper=0.33333333333333331, bool training=False, Generator? generator=None) -> ";
  define_draw(library, "aten::rrelu(Tensor self, " + rest + "Tensor",
              [](const Tensor& self, double lower, double upper, bool is_training) {
                return rrelu(self, {}, lower, upper, is_training);
              })
      .in_place();
  define_draw(library, "aten::rrelu_with_noise(Tensor self, Tensor(b!) noise, " + rest + "Tensor", rrelu);
  define_draw(library, "aten::rrelu_with_noise_(Tensor(a!) self, Tensor(b!) noise, " + rest + "Tensor(a!)",
              [](const Tensor& self, const Tensor& slopes, double lower, double upper, bool is_training) {
                copy_(self, rrelu(self, slopes, lower, upper, is_training));
                return self;
              });
  define_draw(library,
              "aten::rrelu_with_noise_functional(Tensor self, Tensor noise, " + rest + "(Tensor, Tensor noise_out)",
              [](const Tensor& self, const Tensor& earlier, double lower, double upper, bool is_training) {
                const Tensor slopes = clone(earlier);
                return std::pair(rrelu(self, slopes, lower, upper, is_training), slopes);
              });
}

/// Shares that add up to 1 along the last dimension. None is exactly 0 or 1.
Tensor dirichlet(const Tensor& concentrations) {
  const bool is_double = concentrations.dtype() == DType::Double;
  const Tensor amounts =
      call<"aten::clamp_min">(call<"aten::_standard_gamma">(cast(concentrations, DType::Double)), DBL_MIN);
  const Tensor shares = cast(amounts / sum(amounts, {-1}), concentrations.dtype());
  return call<"aten::clamp">(shares, is_double ? DBL_MIN : double{FLT_MIN}, 1 - (is_double ? 0x1p-53 : 0x1p-24));
}

const Family family("random", [](Library& library) {
  define_real_factories(library, "rand", [](const Geometry& layout, DType dtype) { return uniform(layout, dtype); });
  define_real_factories(library, "randn", [](const Geometry& layout, DType dtype) { return normal(layout, dtype); });
  define_integer_factories(library);
  define_distributions(library);
  define_bernoulli(library);
  define_normal(library);
  define_rrelu(library);
  define_draw(library, "aten::_sample_dirichlet(Tensor self, Generator? generator=None) -> Tensor", dirichlet);
});

}  // namespace
}  // namespace relight
