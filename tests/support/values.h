#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <vector>

#include "ir/schema/scanner.h"
#include "runtime/ops/functional.h"

/// Writing and comparing values in tests.
namespace relight::testing {

/// A literal as IR text spells it: `[1, 2]`, `"text"`, `Float(2, 2){1, 2, 3, 4}`.
inline IValue literal(const std::string& text) {
  return Scanner(std::make_shared<Source>(Source{"<test>", text})).literal(*Type::of(TypeKind::Any));
}

inline Tensor tensor(const std::string& text) { return literal(text).to_tensor(); }

inline std::vector<Complex> elements(const Tensor& tensor) {
  std::vector<Complex> all;
  for_each_element(tensor, [&](const std::byte* at) { all.push_back(Scalar::load(at, tensor.dtype()).to_complex()); });
  return all;
}

/// Whether both have the same type and sizes, and elements within `tolerance`, relative or absolute. NaN equals NaN.
inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5) {
  if (to_string(actual) != to_string(expected)) {
    return ::testing::AssertionFailure() << to_string(actual) << " is not " << to_string(expected);
  }
  const std::vector<Complex> got = elements(actual);
  const std::vector<Complex> wanted = elements(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    const bool are_nan = std::isnan(got[i].real()) && std::isnan(wanted[i].real());
    const bool are_near =
        std::isfinite(std::abs(wanted[i])) && std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i]));
    if (got[i] != wanted[i] && !are_nan && !are_near) {
      return ::testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i];
    }
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult is_close(const Tensor& actual, const std::string& expected, double tolerance = 1e-5) {
  return is_close(actual, tensor(expected), tolerance);
}

/// The text of the `Error` that `action` throws, or an empty string if it throws none.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace relight::testing
