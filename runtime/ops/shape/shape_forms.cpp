#include <algorithm>
#include <cstring>

#include "runtime/ops/schemas.h"
#include "runtime/ops/spatial.h"

/// Less common spellings of factories, copies and views, most of which come from PyTorch's decompositions.
namespace relight {
namespace {

using OptionalDType = std::optional<DType>;

Tensor reinterpreted_shape(const Tensor& self, DType dtype) {
  check(dtype != DType::Bool || self.dtype() == DType::Bool, "the bits of {} cannot be read as Bool", self.dtype());
  Dims sizes = self.sizes();
  if (size_of(dtype) != size_of(self.dtype())) {
    check(self.dim() > 0 && sizes.back() * size_of(self.dtype()) % size_of(dtype) == 0,
          "the rows of {} do not hold a whole number of {}", self, dtype);
    sizes.back() = sizes.back() * size_of(self.dtype()) / size_of(dtype);
  }
  return Tensor::meta(dtype, sizes);
}

/// The same bytes as elements of another type.
Tensor reinterpreted(const Tensor& self, DType dtype) {
  Tensor result = Tensor::empty(dtype, reinterpreted_shape(self, dtype).sizes());
  if (result.numel() > 0) std::memcpy(result.bytes(), contiguous(self).bytes(), result.numel() * size_of(dtype));
  return result;
}

/// The same memory as elements of another type. TorchScript cannot call it, but exported programs do.
Tensor view_as_dtype(const Tensor& self, DType dtype) {
  check(!self.is_conj() && !self.is_neg() && !self.is_quantized(), "the elements of {} are not stored as they are",
        self);
  Geometry geometry{reinterpreted_shape(self, dtype).sizes(), self.strides(), self.offset()};
  if (size_of(dtype) != size_of(self.dtype())) {
    const auto rescale = [&](Size& step) {
      check(step * size_of(self.dtype()) % size_of(dtype) == 0, "the rows of {} are not aligned for {}", self, dtype);
      step = step * size_of(self.dtype()) / size_of(dtype);
    };
    check(self.stride(-1) == 1, "the last stride must be 1 to view {} as {}", self, dtype);
    std::for_each(geometry.strides.begin(), geometry.strides.end() - 1, rescale);
    rescale(geometry.offset);
  }
  return Tensor(self.storage(), dtype, std::move(geometry), self.device()).with_keys(self.keys());
}

Tensor pad_by_code(const Tensor& self, const Dims& pads, int64_t mode, std::optional<double> value) {
  constexpr std::array modes{"reflect", "replicate", "circular", "constant"};
  check(mode >= 0 && mode < std::ssize(modes), "there is no padding mode numbered {}", mode);
  return call<"aten::pad">(self, pads, modes.at(mode), value);
}

Tensor reshape_from_tensor(const Tensor& self, const Tensor& sizes) {
  check(sizes.dim() == 1 && sizes.dtype() == DType::Long, "the sizes must be a vector of Long, but are {}", sizes);
  const Tensor known = contents(contiguous(sizes));
  return reshape(self, Dims(known.data<int64_t>(), known.data<int64_t>() + known.numel()));
}

void define_factories(Library& library) {
  library.composite(factory("empty_permuted(SymInt[] size, int[] physical_layout"),
                    [](const Dims& sizes, const Dims& order, OptionalDType dtype) {
                      check(std::ranges::is_permutation(order, identity_order(std::ssize(sizes))),
                            "the layout {} must name each of {} dimensions once", order, sizes.size());
                      return empty(Geometry::dense(Tensor::meta(DType::Byte, sizes).sizes(), order),
                                   dtype.value_or(DType::Float));
                    });
}

void define_copies(Library& library) {
  library.opaque("aten::view_copy.dtype(Tensor self, ScalarType dtype) -> Tensor", reinterpreted_shape, reinterpreted);
  library.view("aten::view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", view_as_dtype);
  library.composite(unary("_lazy_clone"), clone);
  library.composite(unary("_conj_physical"), [](const Tensor& self) { return clone(call<"aten::conj">(self)); })
      .also("aten::_conj_copy");
  library.composite("aten::_reshape_copy(Tensor self, SymInt[] size) -> Tensor", copy_reshaped);
  library.composite("aten::_stack(Tensor[] tensors, int dim=0) -> Tensor", stack);
  library.composite("aten::_pad_enum(Tensor self, SymInt[] pad, int mode, float? value=None) -> Tensor", pad_by_code);
  library.composite("aten::_pad_circular(Tensor self, SymInt[] pad) -> Tensor",
                    [](const Tensor& self, const Dims& pads) { return call<"aten::pad">(self, pads, "circular"); });
}

void define_views(Library& library) {
  // Its strides are those that `view` would find, for the layout that the tensor had when it was recorded.
  library.composite("aten::_reshape_alias(Tensor(a) self, SymInt[] size, SymInt[] stride) -> Tensor(a)", reshape);
  library.composite("aten::_reshape_from_tensor(Tensor self, Tensor shape) -> Tensor", reshape_from_tensor)
      .may_return_input();
  library.composite(unary("lift"), [](const Tensor& self) { return self; }).may_return_input();
}

const Family family("shape_forms", [](Library& library) {
  define_factories(library);
  define_copies(library);
  define_views(library);
});

}  // namespace
}  // namespace relight
