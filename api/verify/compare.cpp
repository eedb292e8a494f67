#include "api/verify/compare.h"

#include <algorithm>
#include <cmath>

#include "ir/graph/module.h"
#include "ir/values/parts.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using Outcome = std::optional<std::string>;

double default_tolerance(DType dtype) {
  switch (real_type(dtype)) {
    case DType::Double: return 1e-8;
    case DType::Half: return 1e-2;
    case DType::BFloat16: return 4e-2;
    default: return 5e-4;
  }
}

bool is_close(const Scalar& actual, const Scalar& expected, double tolerance, double typical) {
  if (actual == expected) return true;
  if (expected.is_integral()) return false;
  const auto is_nan = [](Complex number) { return std::isnan(number.real()) || std::isnan(number.imag()); };
  const Complex a = actual.to_complex();
  const Complex b = expected.to_complex();
  return (is_nan(a) && is_nan(b)) ||
         (std::isfinite(std::abs(b)) && std::abs(a - b) <= tolerance * (std::abs(b) + typical));
}

std::vector<const std::byte*> addresses_in(const Tensor& tensor) {
  std::vector<const std::byte*> addresses;
  for_each_element(tensor, [&](const std::byte* element) { addresses.push_back(element); });
  return addresses;
}

double typical_size(const Tensor& tensor) {
  constexpr double least = 1e-3;
  constexpr double huge = 1e30;  // Masks are filled with such numbers, which say nothing of the scale.
  double total = 0;
  double count = 0;
  for_each_element(tensor, [&](const std::byte* element) {
    const double size = std::abs(Scalar::load(element, tensor.dtype()).to_complex());
    total += size < huge ? size : 0;
    count += size < huge ? 1 : 0;
  });
  return least + (count > 0 ? total / count : 0);
}

Dims position_of(int64_t index, Dims sizes) {
  for (size_t dim = sizes.size(); dim-- > 0;) index /= std::exchange(sizes[dim], index % sizes[dim]);
  return sizes;
}

Outcome compare_wrappers(const Tensor& actual, const Tensor& expected, const std::string& name, Tolerance tolerance) {
  const Parts* const ours = actual.parts();
  const Parts* const theirs = expected.parts();
  if (!ours || !theirs || ours->kind != theirs->kind)
    return fmt::format("{}: it is {}, not {}", name, actual, expected);
  Outcome difference;
  for (size_t i = 0; !difference && i < ours->tensors.size(); ++i) {
    const std::string part = fmt::format("{}.{}", name, part_name(*ours, i));
    difference = find_difference(ours->tensors[i], theirs->tensors[i], part, tolerance);
  }
  return difference;
}

Outcome compare_tensors(const Tensor& actual, const Tensor& expected, const std::string& name, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.sizes() != expected.sizes())
    return fmt::format("{}: it is {}, not {}", name, actual, expected);
  if (actual.is_wrapper() || expected.is_wrapper()) return compare_wrappers(actual, expected, name, tolerance);
  const DType dtype = expected.dtype();
  const double allowed = tolerance.value_or(default_tolerance(dtype));
  const double typical = typical_size(expected);
  const std::vector<const std::byte*> wanted = addresses_in(expected);
  int64_t index = 0;
  int64_t count = 0;
  std::string first;
  for_each_element(actual, [&](const std::byte* element) {
    const Scalar a = Scalar::load(element, dtype);
    const Scalar b = Scalar::load(wanted[index], dtype);
    if (!is_close(a, b, allowed, typical) && count++ == 0)
      first = fmt::format("at {} it is {}, not {}", position_of(index, actual.sizes()), a, b);
    ++index;
  });
  return count == 0 ? Outcome() : fmt::format("{}: {} of {} elements differ; {}", name, count, index, first);
}

/// The parts of a container, each with what follows the container's name.
std::vector<std::pair<std::string, IValue>> named_parts(const IValue& value) {
  std::vector<std::pair<std::string, IValue>> parts;
  if (value.is(Kind::Dict)) {
    for (const auto& [key, item] : value.to_dict().entries()) parts.emplace_back(fmt::format("[{}]", key), item);
  } else if (value.is(Kind::Object)) {
    const Object& object = *value.to_object();
    for (const IValue& slot : object.slots)
      parts.emplace_back("." + object.type->attributes()[parts.size()].name, slot);
  } else {
    for (const IValue& item : value.items()) parts.emplace_back(fmt::format("[{}]", parts.size()), item);
  }
  return parts;
}

}  // namespace

Outcome find_difference(const IValue& actual, const IValue& expected, const std::string& name, Tolerance tolerance) {
  const auto differs = [&] { return fmt::format("{}: it is {}, not {}", name, actual, expected); };
  if (actual.kind() != expected.kind()) return differs();
  if (actual.is_tensor()) return compare_tensors(actual.to_tensor(), expected.to_tensor(), name, tolerance);
  if (actual.is_number()) {  // A float often comes from a float tensor.
    constexpr double typical = 1e-3;
    const double allowed = tolerance.value_or(default_tolerance(DType::Float));
    return is_close(actual.to_scalar(), expected.to_scalar(), allowed, typical) ? Outcome() : differs();
  }
  if (!actual.identity() && !actual.is(Kind::Tuple))
    return to_string(actual) == to_string(expected) ? Outcome() : differs();

  const auto parts = named_parts(actual);
  const auto wanted = named_parts(expected);
  if (parts.size() != wanted.size())
    return fmt::format("{}: it has {} items, not {}", name, parts.size(), wanted.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].first != wanted[i].first)
      return fmt::format("{}: it has {}, not {}", name, parts[i].first, wanted[i].first);
    if (Outcome difference = find_difference(parts[i].second, wanted[i].second, name + parts[i].first, tolerance))
      return difference;
  }
  return std::nullopt;
}

Deviation measure_deviation(const Tensor& actual, const Tensor& expected) {
  const std::vector<const std::byte*> wanted = addresses_in(expected);
  auto next = wanted.begin();
  Deviation deviation;
  double actual_square = 0;
  double expected_square = 0;
  double difference_square = 0;
  double product = 0;
  for_each_element(actual, [&](const std::byte* element) {
    const double a = Scalar::load(element, actual.dtype()).to_double();
    const double b = Scalar::load(*next++, expected.dtype()).to_double();
    if ((std::isinf(b) && a == b) || (std::isnan(a) && std::isnan(b))) return;
    if (std::isnan(a - b) || std::abs(a - b) > deviation.largest) deviation.largest = std::abs(a - b);
    actual_square += a * a;
    expected_square += b * b;
    difference_square += (a - b) * (a - b);
    product += a * b;
  });
  if (difference_square == 0) return deviation;
  deviation.relative = std::sqrt(difference_square / expected_square);
  deviation.cosine = product == 0 ? 0 : product / std::sqrt(actual_square * expected_square);
  return deviation;
}

}  // namespace relight
