#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/tiled_kernel.h"
#include "backends/cpu/kernels/words.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/quantized/narrow_products.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// A product that reads its rows from a batch of matrices.
class ProductKernel : public TiledKernel {
 protected:
  ProductKernel(std::string kind, LoopForm form, Value* left, Size depth, const Tile& tile, const Context& context)
      : TiledKernel(std::move(kind), std::move(form), left->type()->geometry().rank() - 2, depth, tile, context),
        left_(add_operand({left})),
        left_strides_(strides_of(*left, left->type()->geometry().rank() - 1)) {}

  std::vector<Extent> strides_of(const Value& value, int64_t count) {
    std::vector<Extent> strides;
    for (int64_t dim = 0; dim < count; ++dim) strides.push_back(variable(value.type()->geometry().strides[dim]));
    return strides;
  }

 private:
  void emit_terms(std::span<const Val> batch, Val first_row, Val panel, Tile::Call& call) const final {
    const Val start = dot(batch, left_strides_);
    const Val rows = start + (Tile::row_numbers(first_row, call.row_count) * left_strides_.back());
    call.terms = stack_memory(Tile::term_bytes);
    Tile::emit_term(call.terms, 0, offset(operand_pointer(left_), rows, size_of(tile().operands())), panel);
  }

  int left_;
  std::vector<Extent> left_strides_;
};

class MatmulKernel final : public ProductKernel {
 public:
  MatmulKernel(LoopForm form, const MatmulNode& product, Size depth, const Tile& tile, const Context& context)
      : ProductKernel("matmul", std::move(form), product.left, depth, tile, context) {
    Value* const right = product.right;
    const int64_t batch_rank = right->type()->geometry().rank() - 2;
    const Tensor weights = constant_tensor(right);
    if (structural(weights.defined())) {
      pack(weights, context);
    } else {
      right_.emplace(right, batch_rank, batch_rank + 1, tile, *this);
      right_strides_ = strides_of(*right, batch_rank);
      panel_depth_ = variable(right_->packer.padded_depth(depth));
      panels_ = add_scratch(group_panels() * tile.panel_bytes(panel_depth_.value()));
    }
  }

  std::vector<const Routine*> callees() const override {
    return right_ ? std::vector<const Routine*>{&tile(), &right_->packer} : TiledKernel::callees();
  }

 private:
  void pack(Tensor weights, const Context& context) {
    std::vector<bool> varying;
    for (int64_t dim = 0; dim < weights.dim() - 2; ++dim) {
      varying.push_back(weights.stride(dim) != 0);
      if (!varying.back()) weights = narrow(weights, dim, 0, 1);
    }
    const auto as_matrices = [](const Tensor& source) {
      return reshape(source, {-1, 1, source.size(-2), source.size(-1)});
    };
    use_packed(packed_weight(weights, tile().key(), as_matrices, tile(), context), varying, context);
  }

  Group emit_group(std::span<const Val> batch, Val first_column, Val count) const override {
    if (!right_) return TiledKernel::emit_group(batch, first_column, count);
    const Val panels = scratch_pointer(panels_);
    const Val end = min(first_column + (count * tile().width()), columns_);
    right_->emit_pack(panels, panel_depth_, dot(batch, right_strides_), depth_, first_column, end);
    return {panels, panel_depth_};
  }

  std::optional<UnpackedMatrix> right_;
  std::vector<Extent> right_strides_;
  Extent panels_, panel_depth_;
};

/// Few rows are as fast as their weights arrive, so their tiles decode the weights in registers. Many rows would do
/// that over and over, so each group is first written out as floats. The count of rows decides in each call.
class NarrowMatmulKernel final : public ProductKernel {
 public:
  NarrowMatmulKernel(LoopForm form, const NarrowMatmulNode& product, Size depth, const Tile& tile,
                     const Context& context)
      : ProductKernel("narrow_matmul", std::move(form), product.left, depth, tile, context),
        panels_(describe_format(product), tile.vector().lanes, static_cast<int>(tile.width() / tile.vector().lanes)),
        decoding_tile_(tile.reading(panels_)),
        weights_(add_packed(unsqueeze(constant_tensor(product.right), 0), context)),
        ranges_(product.ranges ? add_packed(constant_tensor(product.ranges), context) : weights_),
        tiles_(variable(tile_count())),
        floats_(add_scratch(group_panels() * tile.panel_bytes(depth))) {}

  std::vector<const Routine*> callees() const override { return {&tile(), &decoding_tile_, &panels_}; }

 private:
  NarrowPanels::Format describe_format(const NarrowMatmulNode& product) {
    NarrowPanels::Format format{structural(product.right->type()->dtype())};
    if (structural(product.ranges != nullptr)) {
      format.ranges = structural(product.ranges->type()->dtype());
      format.range_rows = structural<int64_t>(product.ranges->type()->geometry().sizes[1]);
      format.group = structural(product.group);
    }
    return format;
  }

  int add_packed(const Tensor& matrices, const Context& context) {
    return add_operand({.tensor = packed_narrow(matrices, tile().width(), context)});
  }

  Val has_many_rows() const { return Val(tiles_) > panels_.most_decodings(); }

  NarrowPanels::Panel panel_at(Val column) const {
    return panels_.advanced({operand_pointer(weights_), operand_pointer(ranges_)}, column / tile().width(), depth_);
  }

  Group emit_group(std::span<const Val> /*batch*/, Val first_column, Val count) const override {
    const Val floats = scratch_pointer(floats_);
    when(has_many_rows(), [&] { panels_.emit_call(floats, panel_at(first_column), count, depth_); });
    return {floats, depth_};
  }

  void emit_product(const Tile::Call& call, const Tile::Prefetch* /*prefetch*/, Val first_column) const override {
    when(
        has_many_rows(), [&] { tile().emit_call(call); },
        [&] {
          Tile::emit_narrow_panel(call.terms, panel_at(first_column));
          decoding_tile_.emit_call(call);
        });
  }

  NarrowPanels panels_;
  Tile decoding_tile_;
  int weights_, ranges_;
  Extent tiles_, floats_;
};

}  // namespace

std::unique_ptr<KernelCode> make_matmul_kernel(LoopForm form, const Context& context) {
  const auto product = form.contraction_as<MatmulNode>();
  const Type& left = *product.left->type();
  const Size depth = left.geometry().sizes.back() / per_word(left.dtype());
  const Tile tile(left.dtype(), form.sizes.back(), depth, context);
  return std::make_unique<MatmulKernel>(std::move(form), product, depth, tile, context);
}

std::unique_ptr<KernelCode> make_narrow_matmul_kernel(LoopForm form, const Context& context) {
  const auto product = form.contraction_as<NarrowMatmulNode>();
  const Size depth = product.left->type()->geometry().sizes.back();
  const Tile tile(DType::Float, form.sizes.back(), depth, context);
  return std::make_unique<NarrowMatmulKernel>(std::move(form), product, depth, tile, context);
}

}  // namespace relight::cpu
