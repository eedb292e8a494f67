#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ir/sizes/polynomial.h"
#include "runtime/dispatch/number_formula.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Operands = std::initializer_list<std::pair<std::string_view, std::string_view>>;

constexpr Operands integers{{"int", "int"}};
constexpr Operands reals{{"int", "int"}, {"float", "float"}, {"int", "float"}, {"float", "int"}, {"Scalar", "Scalar"}};
constexpr Operands complexes{
    {"complex", "complex"}, {"int", "complex"}, {"complex", "int"}, {"float", "complex"}, {"complex", "float"}};
constexpr std::string_view widest;

/// An overload such as `name.int_float(int a, float b)` for each pair. `if_scalars` names the one for two Scalars.
Schemas binary(std::string_view name, Operands operands, std::string_view result, std::string_view if_scalars = "") {
  Schemas schemas;
  for (const auto& [a, b] : operands) {
    const std::string overload = a == b ? fmt::format(".{}", a) : fmt::format(".{}_{}", a, b);
    const std::string_view wider = a == "int" || b == "complex" ? b : a;
    schemas.push_back(fmt::format("{}{}({} a, {} b) -> {}", name, a == "Scalar" ? if_scalars : overload, a, b,
                                  result == widest ? wider : result));
  }
  return schemas;
}

/// The overloads for an int, a float and a Scalar.
Schemas unary(std::string_view name, std::string_view result) {
  Schemas schemas;
  for (const std::string_view type : {"int", "float", "Scalar"}) {
    schemas.push_back(
        fmt::format("{0}.{1}({1} a) -> {2}", name, type, result == widest || type == "Scalar" ? type : result));
  }
  return schemas;
}

bool is_complex(const Scalar& a) { return a.category() == Category::Complex; }

/// Whether both are integers, of which one is variable. They are then computed with as `Size`s.
bool are_sizes(const Scalar& a, const Scalar& b) {
  return (a.is_variable() || b.is_variable()) && a.is_integral() && b.is_integral();
}

/// Calls `Function` in such a way that variable numbers stay variable.
template <auto Function, class... Numbers>
Scalar unpinned(const Numbers&... numbers) {
  const Scalar::Function unpack = [](std::span<const Scalar> operands) {
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return Scalar(Function(operands[Index]...));
    }(std::index_sequence_for<Numbers...>());
  };
  return Scalar::computed(unpack, {numbers...});
}

/// Applies `operation` in the wider type of its operands. Integers wrap around.
template <class Operation>
Scalar arithmetic(const Scalar& a, const Scalar& b) {
  if (is_complex(a) || is_complex(b)) return Operation()(a.to_complex(), b.to_complex());
  if (are_sizes(a, b)) return Operation()(a.to_size(), b.to_size());
  if (a.is_variable() || b.is_variable()) return unpinned<arithmetic<Operation>>(a, b);
  if (!a.is_integral() || !b.is_integral()) return Operation()(a.to_double(), b.to_double());
  return Operation()(static_cast<uint64_t>(a.to_int()), static_cast<uint64_t>(b.to_int()));
}

template <class Relation>
bool compare(const Scalar& a, const Scalar& b) {
  check(!is_complex(a) && !is_complex(b), "complex numbers have no order");
  if (are_sizes(a, b)) return Relation()(a.to_size(), b.to_size());
  if (a.is_variable() || b.is_variable()) return unpinned<compare<Relation>>(a, b).to_bool();
  return a.is_integral() && b.is_integral() ? Relation()(a.to_int(), b.to_int())
                                            : Relation()(a.to_double(), b.to_double());
}

/// `a` if it stands in `Relation` to `b`, or else `b`, as the wider type of the two.
template <class Relation>
Scalar choose(const Scalar& a, const Scalar& b) {
  const Scalar& chosen = compare<Relation>(a, b) ? a : b;
  return a.is_integral() && b.is_integral() ? chosen : chosen.converted(DType::Double);
}

Scalar negate(const Scalar& a) {
  if (a.is_integral()) return arithmetic<std::minus<>>(0, a);
  if (a.is_variable()) return unpinned<negate>(a);
  return is_complex(a) ? Scalar(-a.to_complex()) : Scalar(-a.to_double());
}

Scalar absolute(const Scalar& a) {
  if (a.is_integral()) return compare<std::less<>>(a, 0) ? negate(a) : a;
  if (a.is_variable()) return unpinned<absolute>(a);
  return is_complex(a) ? std::abs(a.to_complex()) : std::abs(a.to_double());
}

/// Rounds toward zero.
int64_t quotient(int64_t a, int64_t b) {
  check(b != 0, "ZeroDivisionError: division by 0");
  return b == -1 ? negate(a).to_int() : a / b;  // The lowest integer over -1 would trap.
}

/// Python's: the quotient is rounded down, and the remainder has the sign of `b`.
std::pair<int64_t, int64_t> divmod(int64_t a, int64_t b) {
  const int64_t whole = quotient(a, b);
  const int64_t rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? std::pair(whole - 1, rest + b) : std::pair(whole, rest);
}

Scalar true_divide(const Scalar& a, const Scalar& b) {
  return a.is_variable() || b.is_variable() ? unpinned<true_divide>(a, b) : a.to_double() / b.to_double();
}

Scalar floor_divide(const Scalar& a, const Scalar& b) {
  if (are_sizes(a, b)) return floor_div(a.to_size(), b.to_size());
  if (a.is_variable() || b.is_variable()) return unpinned<floor_divide>(a, b);
  if (a.is_integral() && b.is_integral()) return divmod(a.to_int(), b.to_int()).first;
  return std::floor(a.to_double() / b.to_double());
}

Scalar modulo(const Scalar& a, const Scalar& b) {
  if (are_sizes(a, b)) return a.to_size() - (floor_div(a.to_size(), b.to_size()) * b.to_size());
  if (a.is_variable() || b.is_variable()) return unpinned<modulo>(a, b);
  if (a.is_integral() && b.is_integral()) return divmod(a.to_int(), b.to_int()).second;
  return std::fmod(b.to_double() + std::fmod(a.to_double(), b.to_double()), b.to_double());
}

Expr real(Expr a) { return cast(a, DType::Double); }

/// A formula that calls the C library's function on doubles, which the builtin calls too.
template <double (*Function)(double, double)>
Expr library_call(Expr a, Expr b) {
  static constexpr ScalarFunction function{Function};
  return apply(function, real(a), real(b));
}

// These hold for integers only if the divisor is positive.
Expr quotient_formula(Expr a, Expr b) {
  return is_floating(a.dtype()) ? floor(a / b) : (a / b) - cast(a % b < 0, a.dtype());
}
Expr remainder_formula(Expr a, Expr b) {
  if (is_floating(a.dtype())) return library_call<std::fmod>(b + library_call<std::fmod>(a, b), b);
  return (a % b) + select(a % b < 0, b, 0);
}
Expr is_plain_division(Expr /*a*/, Expr b) { return b > 0; }

std::pair<double, double> float_divmod(double a, double b) {
  check(b != 0, "ZeroDivisionError: float divmod()");
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return {(a - rest) / b, rest};
}

Scalar power(const Scalar& base, const Scalar& exponent) {
  if (base.is_variable() || exponent.is_variable()) return unpinned<power>(base, exponent);
  check(base.to_double() != 0 || !(exponent.to_double() < 0), "zero has no negative power");
  return std::pow(base.to_double(), exponent.to_double());
}

int64_t factorial(int64_t n) {
  check(n >= 0, "a negative number has no factorial");
  uint64_t product = 1;
  for (int64_t factor = 2; factor <= n && product != 0; ++factor) product *= factor;  // Wraps to 0 by 66.
  return static_cast<int64_t>(product);
}

int64_t to_integer(const Scalar& a) {
  const double value = a.to_double();
  check(a.is_integral() || (value >= -0x1p63 && value < 0x1p63), "Cannot convert float {} to integer", a);
  return a.to_int();
}

template <double (*Round)(double)>
Scalar rounded(const Scalar& a) {
  if (a.is_integral()) return a.converted(DType::Long);
  return a.is_variable() ? unpinned<rounded<Round>>(a) : to_integer(Round(a.to_double()));
}

int64_t range_length(const Scalar& from, const Scalar& to, const Scalar& by) {
  const int64_t start = from.to_int();
  const int64_t end = to.to_int();
  const int64_t step = by.to_int();
  check(step != 0, "the step of a range cannot be zero");
  if (step > 0 ? start >= end : start <= end) return 0;
  const uint64_t distance = static_cast<uint64_t>(std::max(start, end)) - static_cast<uint64_t>(std::min(start, end));
  return static_cast<int64_t>(1 + (distance - 1) / static_cast<uint64_t>(absolute(step).to_int()));
}

template <class Relation>
void define_order(Library& library, std::string_view name) {
  library.builtin(binary(name, reals, "bool"), compare<Relation>).on_numbers({Relation()});
  library.builtin(fmt::format("{}.str(str a, str b) -> bool", name),
                  [](const std::string& a, const std::string& b) { return Relation()(a, b); });
}

void define_comparisons(Library& library) {
  for (const bool wanted : {true, false}) {
    const std::string_view name = wanted ? "aten::eq" : "aten::ne";
    const auto test = [wanted](const IValue& a, const IValue& b) { return equal(a, b) == wanted; };
    const NumberFormula formula{[wanted](Expr a, Expr b) { return wanted ? a == b : a != b; }};
    library.builtin(binary(name, {{"bool", "bool"}, {"str", "str"}}, "bool"), test).on_numbers(formula);
    library.builtin(binary(name, complexes, "bool"), test);
    library.builtin(binary(name, reals, "bool"), test).on_numbers(formula);
    library.builtin(fmt::format("{}.device(Device a, Device b) -> bool", name), test);
    library.builtin(fmt::format("{}.enum(AnyEnumType a, AnyEnumType b) -> bool", name), test);
  }
  define_order<std::less<>>(library, "aten::lt");
  define_order<std::less_equal<>>(library, "aten::le");
  define_order<std::greater<>>(library, "aten::gt");
  define_order<std::greater_equal<>>(library, "aten::ge");
  library.builtin(binary("prim::min", reals, widest), choose<std::less<>>).on_numbers({[](Expr a, Expr b) {
    return select(a < b, a, b);
  }});
  library.builtin(binary("prim::max", reals, widest), choose<std::greater<>>).on_numbers({[](Expr a, Expr b) {
    return select(a > b, a, b);
  }});
}

void define_arithmetic(Library& library) {
  for (const Operands operands : {complexes, reals}) {
    library.builtin(binary("aten::add", operands, widest), arithmetic<std::plus<>>).on_numbers({std::plus<>()});
    library.builtin(binary("aten::sub", operands, widest), arithmetic<std::minus<>>).on_numbers({std::minus<>()});
    library.builtin(binary("aten::mul", operands, widest), arithmetic<std::multiplies<>>)
        .on_numbers({std::multiplies<>()});
  }
  library.builtin(binary("aten::div", complexes, widest), arithmetic<std::divides<>>);
  library.builtin(binary("aten::div", reals, "float"), true_divide).on_numbers({[](Expr a, Expr b) {
    return real(a) / real(b);
  }});
  library.builtin(binary("aten::floordiv", reals, widest), floor_divide)
      .on_numbers({quotient_formula, is_plain_division});
  library.builtin(binary("aten::remainder", reals, widest), modulo).on_numbers({remainder_formula, is_plain_division});
  library.builtin(binary("aten::__round_to_zero_floordiv", integers, "int"), quotient);
  library.builtin(binary("aten::divmod", integers, "(int, int)"),
                  [](const Scalar& a, const Scalar& b) { return std::pair(floor_divide(a, b), modulo(a, b)); });
  library.builtin(binary("aten::divmod", {{"float", "float"}, {"int", "float"}, {"float", "int"}}, "(float, float)"),
                  float_divmod);
  library.builtin(binary("aten::pow", complexes, widest),
                  [](const Scalar& a, const Scalar& b) { return std::pow(a.to_complex(), b.to_complex()); });
  library.builtin(binary("aten::pow", reals, "float", ".Scalar_Scalar"), power)
      .on_numbers({library_call<std::pow>, [](Expr base, Expr exponent) { return (base != 0) | (exponent >= 0); }});
  library.builtin("aten::pow.int_to_int(int a, int b) -> int",
                  [](double a, double b) { return truncate(power(a, b).to_double()); });

  library.builtin("aten::neg.complex(complex a) -> complex", negate);
  library.builtin(unary("aten::neg", widest), negate).on_numbers({std::negate<>()});
  library.builtin("prim::abs.complex(complex a) -> float", absolute);
  library.builtin(unary("prim::abs", widest), absolute).on_numbers({[](Expr a) { return abs(a); }});
  library.composite("prim::abs(Tensor x) -> Tensor", [](const Tensor& x) { return call<"aten::abs">(x); });

  library
      .builtin("aten::__range_length(int lo, int hi, int step) -> int",
               [](const Scalar& start, const Scalar& end, const Scalar& step) {
                 return unpinned<range_length>(start, end, step);
               })
      .on_numbers({[](Expr start, Expr end, Expr /*step*/) { return select(start < end, end - start, 0); },
                   [](Expr /*start*/, Expr /*end*/, Expr step) { return step == 1; }});
  library
      .builtin("aten::__derive_index(int index, int start, int step) -> int",
               [](const Scalar& index, const Scalar& start, const Scalar& step) {
                 return arithmetic<std::plus<>>(start, arithmetic<std::multiplies<>>(index, step));
               })
      .on_numbers({[](Expr index, Expr start, Expr step) { return start + (index * step); }});
}

template <class Operation>
Scalar on_bits(const Scalar& a, const Scalar& b) {
  return a.is_variable() || b.is_variable() ? unpinned<on_bits<Operation>>(a, b) : Operation()(a.to_int(), b.to_int());
}

template <class Operation>
void define_bitwise(Library& library, std::string_view name) {
  library.builtin(binary(name, {{"bool", "bool"}}, "bool"), [](bool a, bool b) { return Operation()(a, b) != 0; })
      .on_numbers({Operation()});
  library.builtin(binary(name, integers, "int"), on_bits<Operation>).on_numbers({Operation()});
}

void define_bits(Library& library) {
  library.builtin("aten::__not__(bool self) -> bool", [](bool a) { return !a; }).on_numbers({std::bit_not<>()});
  define_bitwise<std::bit_and<>>(library, "aten::__and__");
  define_bitwise<std::bit_or<>>(library, "aten::__or__");
  define_bitwise<std::bit_xor<>>(library, "aten::__xor__");
  // The processor keeps six bits of the count, and PyTorch leaves it at that.
  using Left = decltype([](auto a, auto b) { return a << (b & 63); });
  using Right = decltype([](auto a, auto b) { return a >> (b & 63); });
  library.builtin(binary("aten::__lshift__", integers, "int"), on_bits<Left>).on_numbers({Left()});
  library.builtin(binary("aten::__rshift__", integers, "int"), on_bits<Right>).on_numbers({Right()});
}

using ComplexFunction = Complex (*)(const Complex&);

template <double (*Function)(double)>
double of_first(double a, double /*ignored*/) {
  return Function(a);
}

template <double (*Function)(double)>
Scalar of_real(const Scalar& a) {
  return Function(a.to_double());
}

template <double (*OnReal)(double)>
void define_function(Library& library, std::string_view name, ComplexFunction on_complex = nullptr) {
  const auto apply = [=](const Scalar& a) {
    return is_complex(a) && on_complex ? Scalar(on_complex(a.to_complex())) : unpinned<of_real<OnReal>>(a);
  };
  if (on_complex) library.builtin(fmt::format("aten::{}.complex(complex a) -> complex", name), apply);
  library.builtin(unary(fmt::format("aten::{}", name), "float"), apply).on_numbers({[](Expr a) {
    return library_call<of_first<OnReal>>(a, a);
  }});
}

double degrees(double a) { return a * (180 / std::numbers::pi); }
double radians(double a) { return a * (std::numbers::pi / 180); }

void define_functions(Library& library) {
  define_function<std::sqrt>(library, "sqrt", std::sqrt);
  define_function<std::exp>(library, "exp", std::exp);
  define_function<std::log>(library, "log", std::log);
  define_function<std::log10>(library, "log10", std::log10);
  define_function<std::sin>(library, "sin", std::sin);
  define_function<std::cos>(library, "cos", std::cos);
  define_function<std::tan>(library, "tan", std::tan);
  define_function<std::asin>(library, "asin", std::asin);
  define_function<std::acos>(library, "acos", std::acos);
  define_function<std::atan>(library, "atan", std::atan);
  define_function<std::sinh>(library, "sinh", std::sinh);
  define_function<std::cosh>(library, "cosh", std::cosh);
  define_function<std::tanh>(library, "tanh", std::tanh);
  define_function<std::asinh>(library, "asinh", std::asinh);
  define_function<std::acosh>(library, "acosh", std::acosh);
  define_function<std::atanh>(library, "atanh", std::atanh);
  define_function<std::expm1>(library, "expm1");
  define_function<std::log1p>(library, "log1p");
  define_function<std::erf>(library, "erf");
  define_function<std::erfc>(library, "erfc");
  define_function<std::tgamma>(library, "gamma");
  define_function<std::lgamma>(library, "lgamma");
  define_function<std::fabs>(library, "fabs");
  define_function<std::nearbyint>(library, "round");
  define_function<degrees>(library, "degrees");
  define_function<radians>(library, "radians");
}

void define_math_module(Library& library) {
  const auto fits_integer = [](Expr a) { return abs(real(a)) < 0x1p63; };
  library.builtin(unary("aten::floor", "int"), rounded<std::floor>)
      .on_numbers({[](Expr a) { return floor(a); }, fits_integer});
  library.builtin(unary("aten::ceil", "int"), rounded<std::ceil>)
      .on_numbers({[](Expr a) { return ceil(a); }, fits_integer});
  const auto angle = [](const Scalar& a) { return std::arg(a.to_complex()); };
  library.builtin("aten::angle.complex(complex a) -> float", angle);
  library.builtin(unary("aten::angle", "float"), angle);

  library.builtin(binary("aten::fmod", reals, "float"), [](double a, double b) { return std::fmod(a, b); })
      .on_numbers({library_call<std::fmod>});
  library.builtin(binary("aten::mathremainder", reals, "float"),
                  [](double a, double b) { return std::remainder(a, b); });
  library.builtin(binary("aten::copysign", reals, "float"), [](double a, double b) { return std::copysign(a, b); });
  library
      .builtin(binary("aten::atan2", reals, "float", ".Scalar_Scalar"),
               [](double a, double b) { return std::atan2(a, b); })
      .on_numbers({library_call<std::atan2>});
  library.builtin(binary("aten::polar", reals, "complex", ".Scalar_Scalar"),
                  [](double radius, double turn) { return Complex(radius * std::cos(turn), radius * std::sin(turn)); });
  for (const std::string_view a : {"int", "float", "complex"}) {
    for (const std::string_view b : {"int", "float", "complex"}) {
      if (a != "complex" && b != "complex") continue;
      library.builtin(
          fmt::format("aten::log.{0}_{1}({0} a, {1} b) -> complex", a, b),
          [](const Scalar& x, const Scalar& base) { return std::log(x.to_complex()) / std::log(base.to_complex()); });
    }
  }
  for (const auto& [a, b] : reals) {
    library.builtin(fmt::format("aten::log.{0}_{1}({0} a, {1} b) -> float", a, b),
                    [](double x, double base) { return std::log(x) / std::log(base); });
  }

  library.builtin("aten::factorial.int(int a) -> int", factorial);
  library.builtin(binary("aten::gcd", integers, "int"), [](int64_t a, int64_t b) {
    return Scalar(std::gcd(static_cast<uint64_t>(absolute(a).to_int()), static_cast<uint64_t>(absolute(b).to_int())));
  });
  library.builtin("aten::ldexp(float x, int i) -> float", [](double x, int64_t i) { return std::scalbln(x, i); });
  library.builtin("aten::frexp(float a) -> (float, int)", [](double a) {
    int exponent = 0;
    const double mantissa = std::frexp(a, &exponent);
    return std::pair(mantissa, exponent);
  });
  library.builtin("aten::modf(float a) -> (float, float)", [](double a) {
    double whole = 0;
    const double fraction = std::modf(a, &whole);
    return std::pair(fraction, whole);
  });

  const auto define_test = [&](std::string_view name, bool (*test)(double, double)) {
    for (const std::string_view type : {"float", "complex"}) {
      library.builtin(fmt::format("aten::{0}.{1}({1} a) -> bool", name, type),
                      [test](const Scalar& a) { return test(a.to_double(), a.to_complex().imag()); });
    }
  };
  define_test("isnan", [](double re, double im) { return std::isnan(re) || std::isnan(im); });
  define_test("isinf", [](double re, double im) { return std::isinf(re) || std::isinf(im); });
  define_test("isfinite", [](double re, double im) { return std::isfinite(re) && std::isfinite(im); });
}

const Family family("numbers", [](Library& library) {
  define_comparisons(library);
  define_arithmetic(library);
  define_bits(library);
  define_functions(library);
  define_math_module(library);
});

}  // namespace
}  // namespace relight
