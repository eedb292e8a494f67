#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/tiled_kernel.h"
#include "backends/cpu/kernels/words.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matmul.h"

namespace relight::cpu {
namespace {

using namespace emit;

class MatmulKernel final : public TiledKernel {
 public:
  MatmulKernel(LoopForm form, int64_t batch_rank, Size depth, const Tile& tile, const Context& context)
      : TiledKernel("matmul", std::move(form), batch_rank, depth, tile, context) {
    const auto [primitive, left, right] = this->form().contraction_as<MatmulNode>();
    left_ = add_operand({left});
    left_strides_ = strides_of(*left, batch_rank + 1);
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
  std::vector<Extent> strides_of(const Value& value, int64_t count) {
    std::vector<Extent> strides;
    for (int64_t dim = 0; dim < count; ++dim) strides.push_back(variable(value.type()->geometry().strides[dim]));
    return strides;
  }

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

  void emit_terms(std::span<const Val> batch, Val first_row, Val panel, Tile::Call& call) const override {
    const Val start = dot(batch, left_strides_);
    const Val rows = start + (Tile::row_numbers(first_row, call.row_count) * left_strides_.back());
    call.terms = stack_memory(Tile::term_bytes);
    Tile::emit_term(call.terms, 0, offset(operand_pointer(left_), rows, size_of(tile().operands())), panel);
  }

  int left_;
  std::vector<Extent> left_strides_;
  std::optional<UnpackedMatrix> right_;
  std::vector<Extent> right_strides_;
  Extent panels_, panel_depth_;
};

}  // namespace

std::unique_ptr<KernelCode> make_matmul_kernel(LoopForm form, const Context& context) {
  const Type& left = *form.contraction_as<MatmulNode>().left->type();
  const Size depth = left.geometry().sizes.back() / per_word(left.dtype());
  const Tile tile(left.dtype(), form.sizes.back(), depth, context);
  const int64_t batch_rank = std::ssize(form.sizes) - 2;
  return std::make_unique<MatmulKernel>(std::move(form), batch_rank, depth, tile, context);
}

}  // namespace relight::cpu
