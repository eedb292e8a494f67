#include "runtime/ops/reduction/reductions.h"
#include "runtime/ops/schemas.h"

/// The largest and smallest elements, and where they are.
namespace relight {
namespace {

using Extreme = Tensor (*)(const Tensor&, const Dims&);
using OptionalDim = std::optional<int64_t>;

/// The extreme along `dim`, and its first position. NaN is the most extreme of all.
std::pair<Tensor, Tensor> locate(Extreme extreme, const Tensor& self, int64_t dim, bool keep) {
  const Tensor values = first_of(extreme(self, {dim}), self, {dim});
  const Tensor is_extreme = (self == values) | call<"aten::isnan">(self);
  const Tensor positions = positions_along(self, dim);
  const Tensor first = reduce(amin, where(is_extreme, positions, positions.numel() - 1), Dims{dim}, keep);
  return {keep ? values : squeeze(values, {dim}), first};
}

Tensor position_of(Extreme extreme, const Tensor& self, OptionalDim dim, bool keep) {
  no_bools(self);
  if (dim) return locate(extreme, self, *dim, keep).second;
  return view(locate(extreme, reshape(self, {self.numel()}), 0, false).second, Dims(keep ? self.dim() : 0, 1));
}

void define_extreme(Library& library, std::string_view name, Extreme extreme) {
  library.composite(fmt::format("aten::a{}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", name),
                    [=](const Tensor& self, const Dims& dims, bool keep) { return reduce(extreme, self, dims, keep); });
  library
      .composite(fmt::format("aten::{}(Tensor self) -> Tensor", name),
                 [=](const Tensor& self) { return reduce(extreme, self, {}, false); })
      .quantized(QuantizedForm::Reals);
  library
      .composite(fmt::format(
                     "aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)", name),
                 [=](const Tensor& self, int64_t dim, bool keep) { return locate(extreme, self, dim, keep); })
      .quantized(QuantizedForm::Reals);
  library
      .composite(fmt::format("aten::arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", name),
                 [=](const Tensor& self, OptionalDim dim, bool keep) { return position_of(extreme, self, dim, keep); })
      .quantized(QuantizedForm::Integers);
}

std::pair<Tensor, Tensor> aminmax(const Tensor& self, OptionalDim dim, bool keep) {
  const Dims dims = dim ? Dims{*dim} : Dims();
  return {reduce(amin, self, dims, keep), reduce(amax, self, dims, keep)};
}

const Family family("extremes", [](Library& library) {
  define_extreme(library, "max", amax);
  define_extreme(library, "min", amin);
  library.composite("aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
                    aminmax);
  library.composite("aten::_aminmax(Tensor self) -> (Tensor, Tensor)",
                    [](const Tensor& self) { return aminmax(self, std::nullopt, false); });
  library.composite("aten::_aminmax.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)", aminmax);
});

}  // namespace
}  // namespace relight
