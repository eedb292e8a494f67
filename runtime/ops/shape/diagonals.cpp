#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/schemas.h"

/// Diagonals and triangles of matrices.
namespace relight {
namespace {

using OptionalDType = std::optional<DType>;

Tensor diagonal(const Tensor& self, int64_t offset, int64_t rows, int64_t columns) {
  check(wrap_dims({rows, columns}, self.dim()).size() == 2, "a diagonal needs two dimensions");
  offset = std::clamp<Size>(offset, -self.size(rows), self.size(columns));
  const Tensor corner = slice(self, offset < 0 ? rows : columns, std::abs(offset), std::nullopt);
  Geometry geometry{.offset = corner.offset()};
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (dim == wrap_dim(rows, self.dim()) || dim == wrap_dim(columns, self.dim())) continue;
    geometry.sizes.push_back(self.size(dim));
    geometry.strides.push_back(self.stride(dim));
  }
  geometry.sizes.push_back(std::min(corner.size(rows), corner.size(columns)));
  geometry.strides.push_back(self.stride(rows) + self.stride(columns));
  return self.view(std::move(geometry));
}

/// For each element of a matrix, the number of its diagonal: 0 for the main one, and positive above it.
Tensor diagonal_numbers(Size rows, Size columns) { return iota(columns) - unsqueeze(iota(rows), 1); }

Tensor diag_embed(const Tensor& self, int64_t offset, int64_t rows, int64_t columns) {
  const Dims dims = wrap_dims({rows, columns}, self.dim() + 1);
  check(offset > INT32_MIN && offset < INT32_MAX, "the offset {} is too large", offset);
  const Size side = self.size(-1) + std::abs(offset);
  Dims sizes(self.sizes().begin(), self.sizes().end() - 1);
  for (const int64_t dim : dims) sizes.insert(sizes.begin() + dim, side);
  const Tensor result = full(sizes, 0, self.dtype());
  copy_(diagonal(result, offset, rows, columns), self);
  return result;
}

Tensor diag(const Tensor& self, int64_t offset) {
  check(self.dim() == 1 || self.dim() == 2, "it needs a vector or a matrix, not {}", self);
  return self.dim() == 1 ? diag_embed(self, offset, 0, 1) : clone(diagonal(self, offset, 0, 1));
}

Tensor block_diag(const Tensors& tensors) {
  if (tensors.empty()) return empty(Dims{1, 0}, DType::Float);
  const auto blocks = call<"aten::atleast_2d.Sequence", Tensors>(tensors);
  Size width = 0;
  for (const Tensor& block : blocks) {
    check(block.dim() == 2, "a block must have at most 2 dimensions, but one is {}", block);
    width = bounded(width + block.size(1));
  }
  Tensors bands;
  Size left = 0;
  for (const Tensor& block : blocks) {
    bands.push_back(constant_pad(block, {left, width - left - block.size(1)}, 0));
    left += block.size(1);
  }
  return cat(bands, 0);
}

/// With `wraps`, the diagonal of a tall matrix starts again after skipping a row.
Tensor fill_diagonal(const Tensor& self, const Scalar& value, bool wraps) {
  check(self.dim() == 2 || (self.dim() > 2 && std::ranges::count(self.sizes(), self.size(0)) == self.dim()),
        "it needs a matrix, or more dimensions that are all equal, not {}", self);
  Size top = 0;
  do {
    checkpoint();
    Tensor line = slice(self, 0, top, std::nullopt);
    while (line.dim() > 1) line = diagonal(line, 0, 0, 1);
    fill_(line, value);
    top += self.size(1) + 1;
  } while (wraps && top < self.size(0));
  return self;
}

/// Defines `aten::name` and `aten::name_`, which clear what lies outside a triangle.
void define_triangle(Library& library, std::string_view name, bool is_upper) {
  const auto outside = [is_upper](const Tensor& self, Size boundary) {
    check(self.dim() >= 2, "it needs at least 2 dimensions, but the tensor has {}", self.dim());
    const Tensor numbers = diagonal_numbers(self.size(-2), self.size(-1));
    return is_upper ? numbers < boundary : numbers > boundary;
  };
  library.composite(fmt::format("aten::{}(Tensor self, SymInt diagonal=0) -> Tensor", name),
                    [outside](const Tensor& self, Size boundary) {
                      return call<"aten::masked_fill.Scalar">(self, outside(self, boundary), 0);
                    });
  library.composite(fmt::format("aten::{}_(Tensor(a!) self, SymInt diagonal=0) -> Tensor(a!)", name),
                    [outside](const Tensor& self, Size boundary) {
                      return call<"aten::masked_fill_.Scalar">(self, outside(self, boundary), 0);
                    });
}

/// How many elements lie on the diagonal `boundary` or on the side of it that `is_upper` names.
int64_t triangle_size(int64_t rows, int64_t columns, int64_t boundary, int64_t is_upper) {
  check(rows >= 0 && columns >= 0, "the sizes must not be negative, but are {} and {}", rows, columns);
  boundary = std::clamp<int64_t>(boundary, -bounded(rows), bounded(columns));
  if (is_upper != 0) return triangle_size(columns, rows, -boundary, 0);
  // The rows from `first` grow by one element each, and those from `full` on have all.
  const int64_t first = std::clamp<int64_t>(-boundary, 0, rows);
  const int64_t full = std::clamp<int64_t>(columns - boundary, first, rows);
  return (bounded_product(full - first, first + full + (2 * boundary) + 1) / 2) + bounded_product(rows - full, columns);
}

Tensor triangle_shape(Size rows, Size columns, Size boundary, bool is_upper) {
  return Tensor::meta(DType::Long, Dims{2, computed<triangle_size>(rows, columns, boundary, is_upper)});
}

Tensor triangle_positions(int64_t rows, int64_t columns, int64_t boundary, bool is_upper) {
  const Tensor positions = Tensor::empty(DType::Long, triangle_shape(rows, columns, boundary, is_upper).sizes());
  const int64_t count = positions.size(1);
  auto* const numbers = positions.data<int64_t>();
  boundary = std::clamp(boundary, -rows, columns);
  for (int64_t row = is_upper ? 0 : std::max<int64_t>(-boundary, 0), done = 0; done < count; ++row) {
    const int64_t first = is_upper ? std::clamp<int64_t>(row + boundary, 0, columns) : 0;
    const int64_t end = is_upper ? columns : std::clamp<int64_t>(row + boundary + 1, 0, columns);
    for (int64_t column = first; column < end; ++column, ++done) {
      numbers[done] = row;
      numbers[count + done] = column;
    }
  }
  return positions;
}

template <bool IsUpper>
Tensor triangle_indices(Size rows, Size columns, Size boundary, OptionalDType dtype) {
  return cast(call<"relight::triangle_positions">(rows, columns, boundary, IsUpper), dtype.value_or(DType::Long));
}

Tensor eye(Size rows, Size columns, OptionalDType dtype) {
  return cast(diagonal_numbers(rows, columns) == 0, dtype.value_or(DType::Float));
}

const Family family("diagonals", [](Library& library) {
  library.view({"aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
                "aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)"},
               diagonal);
  library.composite("aten::diag(Tensor self, int diagonal=0) -> Tensor", diag);
  library.composite("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor", diag_embed);
  library.composite("aten::diagflat(Tensor self, int offset=0) -> Tensor",
                    [](const Tensor& self, int64_t offset) { return diag(reshape(self, {self.numel()}), offset); });
  library.composite("aten::block_diag(Tensor[] tensors) -> Tensor", block_diag);
  library.composite("aten::fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)",
                    fill_diagonal);
  library.composite(unary("trace"), [](const Tensor& self) {
    check(self.dim() == 2, "it needs a matrix, not {}", self);
    return call<"aten::sum">(diagonal(self, 0, 0, 1));
  });
  library.composite(factory("eye(SymInt n"), [](Size side, OptionalDType dtype) { return eye(side, side, dtype); });
  library.composite(factory("eye.m(SymInt n, SymInt m"), eye);

  define_triangle(library, "tril", false);
  define_triangle(library, "triu", true);
  library.opaque("relight::triangle_positions(SymInt rows, SymInt columns, SymInt boundary, bool is_upper) -> Tensor",
                 triangle_shape, triangle_positions);
  library.composite(factory("tril_indices(int row, int col, int offset=0"), triangle_indices<false>);
  library.composite(factory("triu_indices(int row, int col, int offset=0"), triangle_indices<true>);
});

}  // namespace
}  // namespace relight
