#include "runtime/ops/pointwise/complex.h"

#include <algorithm>
#include <numbers>

#include "ir/types/dtype_traits.h"
#include "runtime/fallback/overlap.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/pointwise/marked_views.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

using enum Promotion;

DType made_of(DType part) {
  check(is_floating(part) && part != DType::BFloat16,
        "the parts of a complex number must be Half, Float or Double, not {}", part);
  return complex_type(part);
}

DType made_of(Expr a, Expr b) {
  check(a.dtype() == b.dtype(), "both tensors must have the same dtype, but have {} and {}", a.dtype(), b.dtype());
  return made_of(a.dtype());
}

Expr angle(Unpromoted element) {
  const DType dtype = is_integral(element.dtype()) ? DType::Float : element.dtype();
  const Expr x = cast(element, compute_type(dtype));
  if (is_complex(dtype)) return cast(atan2(imaginary_part(x), real_part(x)), real_type(dtype));
  return cast(select(x < 0, std::numbers::pi, select(isnan(x), x, 0)), dtype);
}

Expr conjugate(Expr x) { return is_complex(x.dtype()) ? complex_from(real_part(x), -imaginary_part(x)) : x; }

Expr take_part(Unpromoted z, bool is_imaginary) {
  return cast(is_imaginary ? imaginary_part(cast(z, DType::ComplexDouble)) : Expr(z), real_type(z.dtype()));
}

/// Whether each step through a real tensor leads to the same part of another complex number.
bool has_even_strides(const Geometry& geometry) {
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) {
    if (geometry.strides[dim] % 2 != 0 && geometry.sizes[dim] != 1) return false;
  }
  return true;
}

/// The complex numbers of which `part` holds one part each.
Tensor numbers_around(const Tensor& part) {
  Geometry geometry = part.geometry();
  for (Size& stride : geometry.strides) stride /= 2;
  geometry.offset /= 2;
  return Tensor(part.storage(), made_of(part.dtype()), std::move(geometry), part.device()).with_keys(part.keys());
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
  const Tensor real = select(self, -1, 0);
  check(has_even_strides(real.geometry()), "all strides but the last must be even: {}", self.strides());
  check(real.offset() % 2 == 0, "the storage offset must be even, but is {}", real.offset());
  return numbers_around(real);
}

/// The real parts for 0, and the imaginary ones for 1.
Tensor part_of(const Tensor& self, int64_t part) {
  if (!self.is_conj()) return select(view_as_real(self), -1, part);
  const Tensor stored = part_of(toggle(self, DispatchKey::Conjugate), part);
  return part == 0 ? stored : toggle(stored, DispatchKey::Negative);
}

Tensor compute_distinct(const Tensor& view, const Tensor& whole) {
  if (is_complex(view.dtype())) return call<"aten::complex">(part_of(view, 0), part_of(view, 1));
  if (has_even_strides(view.geometry())) return call<"relight::part">(numbers_around(view), view.offset() % 2 != 0);
  const bool ends_in_pairs = is_same(view.size(-1), 2) && is_same(view.stride(-1), 1) && view.offset() % 2 == 0 &&
                             has_even_strides(select(view, -1, 0).geometry());
  if (ends_in_pairs) return call<"relight::as_pairs">(view_as_complex(view));
  return whole.geometry().is_always_dense() ? call<"relight::as_pairs">(whole).view(view.geometry()) : Tensor();
}

void define_lazy_views(Library& library) {
  library.view("aten::_conj(Tensor(a) self) -> Tensor(a)", [](const Tensor& self) {
    return is_complex(self.dtype()) ? toggle(self, DispatchKey::Conjugate) : self;
  });
  library.view("aten::_neg_view(Tensor(a) self) -> Tensor(a)",
               [](const Tensor& self) { return toggle(self, DispatchKey::Negative); });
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
                      return cast(complex_from(real, imaginary), made_of(real, imaginary));
                    });
  library.pointwise("aten::polar(Tensor abs, Tensor angle) -> Tensor", AsWritten,
                    [](Unpromoted radius, Unpromoted angle) {
                      const DType dtype = made_of(radius, angle);
                      const Expr length = cast(radius, compute_type(radius.dtype()));
                      const Expr turn = cast(angle, length.dtype());
                      return cast(complex_from(length * cos(turn), length * sin(turn)), dtype);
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

  library.pointwise("relight::part(Tensor self, bool imaginary) -> Tensor", AsWritten, take_part);
  library
      .opaque(
          "relight::as_pairs(Tensor self) -> Tensor",
          [](const Tensor& self) { return view_as_real(Tensor::meta(self.dtype(), layout_for(self))); },
          [](const Tensor& self) { return view_as_real(clone(self)); })
      .batched(BatchForm::Leading);

  library.pointwise(unary("conj_physical"), Common, conjugate);
  define_lazy_views(library);
});

}  // namespace

std::optional<PairingNode> PairingNode::of(const JitNode& node) {
  static const Operator& as_pairs = find_operator("relight::as_pairs");
  if (operator_of(node) != &as_pairs) return std::nullopt;
  const Type& pairs = *node.output()->type();
  return PairingNode{node.input(), view_as_complex(Tensor::meta(pairs.dtype(), pairs.geometry())).geometry()};
}

Tensor compute_view(const Tensor& view, const Tensor& whole) {
  if (real_type(view.dtype()) != real_type(whole.dtype())) return {};
  const Tensor distinct = compute_distinct(without_repeats(view), whole);
  return distinct.defined() && has_repeats(view) ? expand(distinct, view.sizes()) : distinct;
}

}  // namespace relight
