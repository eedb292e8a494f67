#include <numbers>

#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/pointwise/marked_views.h"
#include "runtime/ops/schemas.h"

namespace relight {

Expr real_part(Expr z) { return cast(z, DType::Double); }

Expr imaginary_part(Expr z) {
  return real_part(apply_to_complex([](Complex value) { return value.imag(); }, z));
}

Expr complex_from(Expr real, Expr imaginary) {
  // Multiplying by i instead would turn an infinite part into NaN.
  static constexpr ScalarFunction join{.on_complex = [](Complex a, Complex b) { return Complex(a.real(), b.real()); }};
  return apply(join, cast(real, DType::ComplexDouble), cast(imaginary, DType::ComplexDouble));
}

namespace {

using enum Promotion;

DType complex_type(DType part) {
  check(part == DType::Float || part == DType::Double, "the parts of a complex number must be Float or Double, not {}",
        part);
  return promote_types(part, DType::ComplexFloat);
}

DType complex_type(Expr a, Expr b) {
  check(a.dtype() == b.dtype(), "both tensors must have the same dtype, but have {} and {}", a.dtype(), b.dtype());
  return complex_type(a.dtype());
}

Expr angle(Unpromoted element) {
  const DType dtype = is_integral(element.dtype()) ? DType::Float : element.dtype();
  const Expr x = cast(element, compute_type(dtype));
  if (is_complex(dtype)) return cast(atan2(imaginary_part(x), real_part(x)), real_type(dtype));
  return cast(select(x < 0, std::numbers::pi, select(isnan(x), x, 0)), dtype);
}

Expr conjugate(Expr x) {
  return is_complex(x.dtype()) ? apply_to_complex([](Complex z) { return std::conj(z); }, x) : x;
}

Tensor view_as_real(const Tensor& self) {
  check(is_complex(self.dtype()), "it needs a complex tensor, not {}", self.dtype());
  check(!self.is_conj(), "it does not work on unresolved conjugated tensors; call resolve_conj first");
  Geometry geometry = self.geometry();
  for (Size& stride : geometry.strides) stride *= 2;
  geometry.offset *= 2;
  geometry.sizes.push_back(2);
  geometry.strides.push_back(1);
  return Tensor(self.storage(), real_type(self.dtype()), std::move(geometry), self.device()).with_keys(self.keys());
}

Tensor view_as_complex(const Tensor& self) {
  check(self.dim() > 0 && self.size(-1) == 2 && self.stride(-1) == 1,
        "the last dimension must have size 2 and stride 1, but the tensor is {} with strides {}", self, self.strides());
  Geometry geometry = select(self, -1, 0).geometry();
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) {
    check(geometry.strides[dim] % 2 == 0 || geometry.sizes[dim] == 1, "all strides but the last must be even: {}",
          self.strides());
    geometry.strides[dim] /= 2;
  }
  check(geometry.offset % 2 == 0, "the storage offset must be even, but is {}", geometry.offset);
  geometry.offset /= 2;
  return Tensor(self.storage(), complex_type(self.dtype()), std::move(geometry), self.device()).with_keys(self.keys());
}

/// The real parts for 0, and the imaginary ones for 1.
Tensor part_of(const Tensor& self, int64_t part) {
  if (!self.is_conj()) return select(view_as_real(self), -1, part);
  const Tensor stored = part_of(toggle(self, DispatchKey::Conjugate), part);
  return part == 0 ? stored : toggle(stored, DispatchKey::Negative);
}

/// Plans hold only elements as they are, so making a marked view ends the region.
void define_lazy_views(Library& library) {
  library
      .view("aten::_conj(Tensor(a) self) -> Tensor(a)",
            [](const Tensor& self) { return is_complex(self.dtype()) ? toggle(self, DispatchKey::Conjugate) : self; })
      .ends_region();
  library
      .view("aten::_neg_view(Tensor(a) self) -> Tensor(a)",
            [](const Tensor& self) { return toggle(self, DispatchKey::Negative); })
      .ends_region();
  library.composite("aten::conj(Tensor(a) self) -> Tensor(a)",
                    [](const Tensor& self) { return is_complex(self.dtype()) ? call<"aten::_conj">(self) : self; });
  library.composite("aten::resolve_conj(Tensor(a) self) -> Tensor(a)",
                    [](const Tensor& self) { return resolve(self, DispatchKey::Conjugate); });
  library.composite("aten::resolve_neg(Tensor(a) self) -> Tensor(a)",
                    [](const Tensor& self) { return resolve(self, DispatchKey::Negative); });
  library.builtin("aten::is_conj(Tensor self) -> bool", [](const Tensor& self) { return self.is_conj(); });
  library.builtin("aten::is_neg(Tensor self) -> bool", [](const Tensor& self) { return self.is_neg(); });
}

const Family family("complex", [](Library& library) {
  library.pointwise("aten::complex(Tensor real, Tensor imag) -> Tensor", AsWritten,
                    [](Unpromoted real, Unpromoted imaginary) {
                      return cast(complex_from(real, imaginary), complex_type(real, imaginary));
                    });
  library.pointwise("aten::polar(Tensor abs, Tensor angle) -> Tensor", AsWritten,
                    [](Unpromoted radius, Unpromoted angle) {
                      const DType dtype = complex_type(radius, angle);
                      return cast(complex_from(radius * cos(angle), radius * sin(angle)), dtype);
                    });
  library.pointwise(unary("angle"), AsWritten, angle);
  library.pointwise(unary("isreal"), ToBool, [](Expr x) {
    return is_complex(x.dtype()) ? imaginary_part(x) == 0 : x.graph().constant(true, DType::Bool);
  });

  library.view("aten::view_as_real(Tensor(a) self) -> Tensor(a)", view_as_real);
  library.view("aten::view_as_complex(Tensor(a) self) -> Tensor(a)", view_as_complex);
  library.view("aten::real(Tensor(a) self) -> Tensor(a)",
               [](const Tensor& self) { return is_complex(self.dtype()) ? part_of(self, 0) : self; });
  library.view("aten::imag(Tensor(a) self) -> Tensor(a)", [](const Tensor& self) { return part_of(self, 1); });

  library.pointwise(unary("conj_physical"), Common, conjugate);
  define_lazy_views(library);
});

}  // namespace
}  // namespace relight
