#pragma once

#include <string>
#include <string_view>

#include "runtime/dispatch/library.h"

/// The schemas that many operators have in common.
namespace relight {

inline std::string unary(std::string_view name) { return fmt::format("aten::{}(Tensor self) -> Tensor", name); }

/// The schema of an operator whose only overload takes two tensors.
inline std::string of_two_tensors(std::string_view name) {
  return fmt::format("aten::{}(Tensor self, Tensor other) -> Tensor", name);
}

/// The overloads of `name` for a second tensor and for a number.
inline Schemas binary(std::string_view name, std::string_view more = "") {
  return {
      fmt::format("aten::{}.Tensor(Tensor self, Tensor other{}{}) -> Tensor", name, more.empty() ? "" : ", *", more),
      fmt::format("aten::{}.Scalar(Tensor self, Scalar other{}) -> Tensor", name, more)};
}

/// A precondition, for an operator that PyTorch does not define on bools.
inline void no_bools(const Tensor& self) { check(self.dtype() != DType::Bool, "it is not defined for Bool tensors"); }

/// A factory's schema: `head` and its own arguments, then the options that all factories share.
inline std::string factory(std::string_view head, std::string_view more = "") {
  return fmt::format(
      "aten::{}, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None{}) -> "
      "Tensor",
      head, more);
}

}  // namespace relight
