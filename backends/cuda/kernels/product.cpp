#include <algorithm>
#include <numeric>

#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/kernels/library_launch.h"
#include "backends/cuda/kernels/loop_kernel.h"
#include "runtime/ops/linalg/matmul.h"

namespace relight::cuda {
namespace {

using Matrices = ProductProblem::Matrices;

/// The last two dimensions, if the library can read them where they lie.
std::optional<Matrices> as_matrices(const Geometry& geometry) {
  for (const int64_t inner : {geometry.rank() - 1, geometry.rank() - 2}) {
    const int64_t outer = (2 * geometry.rank()) - 3 - inner;
    const int64_t length = geometry.sizes[inner];
    const int64_t stride = geometry.sizes[outer] == 1 ? length : int64_t{geometry.strides[outer]};
    if ((length == 1 || geometry.strides[inner] == 1) && stride >= length)
      return Matrices{geometry.sizes[outer], length, stride, outer > inner};
  }
  return std::nullopt;
}

/// The dimensions before the matrices, merged where all operands allow. The longest is last, for the library to take.
std::vector<Batch> batches_of(std::span<const Operand> operands) {
  std::vector<Batch> batches;
  for (int64_t dim = 0; dim < operands[0].geometry.rank() - 2; ++dim) {
    Batch batch{operands[0].geometry.sizes[dim]};
    if (batch.size == 1) continue;
    Sides spans{};
    for (size_t side = 0; side < spans.size(); ++side) {
      batch.strides[side] = operands[side].geometry.strides[dim];
      spans[side] = batch.strides[side] * batch.size;
    }
    if (!batches.empty() && batches.back().strides == spans) {
      batches.back() = {batches.back().size * batch.size, batch.strides};
    } else {
      batches.push_back(batch);
    }
  }
  if (batches.empty()) batches.emplace_back();
  std::ranges::sort(batches, {}, &Batch::size);
  return batches;
}

std::unique_ptr<Launch> multiply(const std::array<Operand, 3>& operands, const Tail& tail, const Libraries& libraries,
                                 Rounding rounding) {
  const std::vector<Batch> batches = batches_of(operands);
  const auto matrices_of = [&](size_t side) {
    const Operand& operand = operands[side];
    Matrices matrices = as_matrices(operand.geometry).value();
    matrices.batch_stride = batches.back().strides[side];
    matrices.alignment = operand.alignment();
    for (const Batch& batch : batches)
      matrices.alignment = std::gcd(matrices.alignment, batch.strides[side] * size_of(operand.dtype));
    return matrices;
  };
  const ProductProblem problem{.operand_type = operands[0].dtype,
                               .result_type = operands[2].dtype,
                               .input = matrices_of(0),
                               .weight = matrices_of(1),
                               .result = matrices_of(2),
                               .batch = share_of_call(batches.back().size),
                               .epilogue = tail.epilogue(),
                               .allows_tf32 = rounding.allows_tf32};
  return make_library_launch(libraries, problem, operands, tail, batches);
}

bool can_store(const LoopForm& form, const Tail& tail) {
  const Operand result = operand_of(form, 0);
  const std::optional<Matrices> matrices = as_matrices(result.geometry);
  if (!matrices || matrices->is_transposed) return false;
  const bool is_batch = result.geometry.numel() > matrices->lines * matrices->line_length;
  return tail.is_empty() || (is_floating(result.dtype) && !is_batch && result.alignment() == base_alignment &&
                             (tail.bias || !tail.has_relu));
}

/// Integers must lie along the depth, which is `depth_dim` from the end, and be aligned.
Operand readable(Launches& launches, Value* value, int64_t depth_dim) {
  const Operand operand = Operand::of(value);
  Dims order = identity_order(operand.geometry.rank());
  if (is_floating(operand.dtype)) return as_matrices(operand.geometry) ? operand : launches.dense(operand, order);
  std::swap(order.back(), order.end()[depth_dim]);
  return launches.dense(operand, order);
}

}  // namespace

std::optional<Launches> launch_product(const LoopForm& form, const Libraries& libraries, Rounding rounding) {
  Launches launches;
  const Dims order = identity_order(std::ssize(form.sizes));
  const auto product = form.contraction_as<MatmulNode>();
  const Operand left = readable(launches, product.left, -1);
  const Operand right = readable(launches, product.right, -2);
  std::optional<Tail> tail = match_tail(form, order.back());
  if (tail && !can_store(form, *tail)) tail.reset();
  const bool is_done = try_add_contraction(launches, form, tail, order, [&](const Operand& result, const Tail& rest) {
    return multiply({left, right, result}, rest, libraries, rounding);
  });
  return is_done ? std::optional(std::move(launches)) : std::nullopt;
}

}  // namespace relight::cuda
