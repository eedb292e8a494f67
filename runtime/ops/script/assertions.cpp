#include "runtime/ops/functional.h"

/// What programs from `torch.export` assert of their values.
namespace relight {
namespace {

using Bound = std::optional<int64_t>;

/// The device is not compared, since a model may run on another than it names.
void assert_metadata(const Tensor& self, const std::optional<Dims>& sizes, const std::optional<Dims>& strides,
                     std::optional<DType> dtype) {
  check(!sizes || sizes == self.sizes(), "the tensor should have the sizes {}, but is {}", sizes.value_or(Dims()),
        self);
  check(!strides || strides == self.strides(), "the tensor should have the strides {}, but has {}",
        strides.value_or(Dims()), self.strides());
  check(!dtype || dtype == self.dtype(), "the tensor should be {}, but is {}", dtype.value_or(self.dtype()), self);
}

void assert_range(const Scalar& number, Bound lowest, Bound highest) {
  const int64_t value = number.to_int();
  check(value >= lowest.value_or(value), "{} should be at least {}", value, lowest.value_or(0));
  check(value <= highest.value_or(value), "{} should be at most {}", value, highest.value_or(0));
}

const Family family("assertions", [](Library& library) {
  library
      .builtin(
          "aten::_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, ScalarType? dtype=None, "
          "*, Device? device=None, Layout? layout=None) -> ()",
          assert_metadata)
      .with_effects();
  library.builtin("aten::sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()", assert_range)
      .with_effects();
  library
      .builtin("aten::sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()",
               [](const Scalar& size, Bound lowest, Bound highest) { assert_range(size, lowest.value_or(0), highest); })
      .with_effects();
  library.composite("aten::_is_all_true(Tensor self) -> Tensor",
                    [](const Tensor& self) { return call<"aten::all">(self); });
  library.composite("aten::_is_any_true(Tensor self) -> Tensor",
                    [](const Tensor& self) { return call<"aten::any">(self); });
});

}  // namespace
}  // namespace relight
