#include <algorithm>
#include <numeric>

#include "backends/cuda/driver/cublas.h"
#include "backends/cuda/driver/gpu.h"
#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/kernels/loop_kernel.h"
#include "backends/cuda/kernels/scale_factor.h"
#include "backends/cuda/kernels/tail.h"
#include "runtime/ops/linalg/matmul.h"

// cuBLASLt reads matrices by columns, and only then adds a bias. To it, our matrices are their transposes, so it is
// asked for the transpose of the product: its A is our right operand, and its B our left one.
namespace relight::cuda {
namespace {

constexpr uint64_t most_workspace_bytes = 32 << 20;

/// The last two dimensions of an operand, as the library sees them.
struct Matrix {
  int64_t rows;
  int64_t columns;
  int64_t column_stride;
  bool is_transposed;
};

std::optional<Matrix> as_matrix(const Geometry& geometry) {
  for (const int64_t inner : {geometry.rank() - 1, geometry.rank() - 2}) {
    const int64_t outer = (2 * geometry.rank()) - 3 - inner;
    const int64_t rows = geometry.sizes[inner];
    const int64_t stride = geometry.sizes[outer] == 1 ? rows : int64_t{geometry.strides[outer]};
    if ((rows == 1 || geometry.strides[inner] == 1) && stride >= rows)
      return Matrix{rows, geometry.sizes[outer], stride, outer > inner};
  }
  return std::nullopt;
}

/// A number for each of A, B and the result, in the library's order.
using Sides = std::array<int64_t, 3>;

struct Batch {
  int64_t size = 1;
  Sides strides{};
};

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

int element_type(DType dtype) {
  switch (dtype) {
    case DType::Half: return Cublas::real_16;
    case DType::BFloat16: return Cublas::real_bf16;
    case DType::Double: return Cublas::real_64;
    default: return Cublas::real_32;
  }
}

template <class T>
void set(const Cublas::Setter& setter, const OwnedHandle& descriptor, int attribute, const T& value) {
  setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof(T));
}

/// A product with its descriptors and its algorithm.
struct ReadyProduct {
  void operator()(std::span<std::byte* const> addresses, std::byte* workspace, Handle stream) const {
    const Cublas& cublas = Cublas::get();
    if (bias) set(cublas.set_product, product, Cublas::bias_pointer, addresses[*bias]);
    for (const Sides& start : starts) {
      std::byte* const result = addresses[2] + start[2];
      cublas.multiply(library, product.get(), scale_factor(dtype, true), addresses[0] + start[0], layouts[0].get(),
                      addresses[1] + start[1], layouts[1].get(), scale_factor(dtype, residual.has_value()),
                      residual ? addresses[*residual] + start[2] : result, layouts[2].get(), result, layouts[2].get(),
                      heuristic.algorithm.data(), workspace, heuristic.workspace_bytes, stream);
    }
  }

  DType dtype;
  std::optional<int> bias;
  std::optional<int> residual;
  std::vector<Sides> starts;  ///< Where the matrices start, in bytes, in each call that the batches need.
  Handle library;
  OwnedHandle product;
  std::array<OwnedHandle, 3> layouts;
  Cublas::Heuristic heuristic;
};

class Product final : public Launch {
 public:
  /// All three are matrices, and `result` is not transposed.
  Product(const Operand& left, const Operand& right, const Operand& result, const Tail& tail, Rounding rounding)
      : dtype_(result.dtype), has_relu_(tail.has_relu), rounding_(rounding) {
    for (const Operand* operand : {&right, &left, &result}) add_operand(*operand);
    if (tail.bias) bias_ = add_operand(*tail.bias);
    if (tail.residual) residual_ = add_operand(*tail.residual);
    batches_ = batches_of(operands());
  }

  BoundLaunch bind(Gpu& gpu, Handle /*function*/) const override {
    const Cublas& cublas = Cublas::get();
    ReadyProduct ready{dtype_, bias_, residual_, starts(), gpu.library_handle(cublas.create), describe_product(cublas)};
    const OwnedHandle preference = Cublas::own(cublas.create_preference, cublas.destroy_preference);
    set(cublas.set_preference, preference, Cublas::most_workspace, most_workspace_bytes);
    for (const int matrix : {0, 1, 2, 3})  // C lies like D.
      set(cublas.set_preference, preference, Cublas::alignment_of_a + matrix, alignment_of(std::min(matrix, 2)));
    for (const int side : {0, 1, 2}) ready.layouts[side] = describe_layout(cublas, side);

    int found = 0;
    const auto& [a, b, result] = ready.layouts;
    cublas.choose_algorithm(ready.library, ready.product.get(), a.get(), b.get(), result.get(), result.get(),
                            preference.get(), 1, &ready.heuristic, &found);
    if (found == 0) {
      fail(ErrorKind::Unsupported, "cuBLASLt cannot multiply {}{} by {} on {}", dtype_, operands()[1].geometry.sizes,
           operands()[0].geometry.sizes, gpu.device());
    }
    return {ready, static_cast<int64_t>(ready.heuristic.workspace_bytes)};
  }

 private:
  Matrix matrix(int side) const { return as_matrix(operands()[side].geometry).value(); }

  /// The alignment that every matrix in the batches has.
  uint32_t alignment_of(int side) const {
    int64_t alignment = operands()[side].alignment();
    for (const Batch& batch : batches_) alignment = std::gcd(alignment, batch.strides[side] * size_of(dtype_));
    return static_cast<uint32_t>(alignment);
  }

  std::vector<Sides> starts() const {
    std::vector<Sides> all(1);
    for (const Batch& batch : std::span(batches_).first(batches_.size() - 1)) {
      for (Sides start : std::exchange(all, {})) {
        for (int64_t i = 0; i < batch.size; ++i) {
          all.push_back(start);
          for (size_t side = 0; side < start.size(); ++side) start[side] += batch.strides[side] * size_of(dtype_);
        }
      }
    }
    return all;
  }

  OwnedHandle describe_product(const Cublas& cublas) const {
    const bool uses_tf32 = dtype_ == DType::Float && rounding_.allows_tf32;
    const int for_floats = uses_tf32 ? Cublas::compute_tf32 : Cublas::compute_32;
    OwnedHandle product =
        Cublas::own(cublas.create_product, cublas.destroy_product,
                    dtype_ == DType::Double ? Cublas::compute_64 : for_floats, element_type(compute_type(dtype_)));
    set(cublas.set_product, product, Cublas::transposes_a, int32_t{matrix(0).is_transposed});
    set(cublas.set_product, product, Cublas::transposes_b, int32_t{matrix(1).is_transposed});
    const uint32_t epilogue = (bias_ ? Cublas::with_bias : 0) | (has_relu_ ? Cublas::with_relu : 0);
    set(cublas.set_product, product, Cublas::epilogue, epilogue == 0 ? Cublas::no_epilogue : epilogue);
    return product;
  }

  OwnedHandle describe_layout(const Cublas& cublas, int side) const {
    const Matrix shape = matrix(side);
    OwnedHandle layout = Cublas::own(cublas.create_layout, cublas.destroy_layout, element_type(dtype_), shape.rows,
                                     shape.columns, shape.column_stride);
    set(cublas.set_layout, layout, Cublas::batch_count, static_cast<int32_t>(batches_.back().size));
    set(cublas.set_layout, layout, Cublas::batch_stride, batches_.back().strides[side]);
    return layout;
  }

  DType dtype_;
  bool has_relu_;
  Rounding rounding_;
  std::optional<int> bias_;
  std::optional<int> residual_;
  std::vector<Batch> batches_;
};

bool can_store(const LoopForm& form, const Tail& tail, Rounding rounding) {
  const Operand result = operand_of(form, 0);
  const std::optional<Matrix> matrix = as_matrix(result.geometry);
  if (!matrix || matrix->is_transposed || (tail.has_relu && !rounding.allows_tf32)) return false;
  const bool is_batch = result.geometry.numel() > matrix->rows * matrix->columns;
  return tail.is_empty() || (!is_batch && result.alignment() == base_alignment);
}

}  // namespace

Launches launch_product(LoopForm form, Rounding rounding) {
  Launches launches;
  const Dims order = identity_order(std::ssize(form.sizes));
  const auto matrices = [&](Value* value) {
    const Operand operand = Operand::of(value);
    return as_matrix(operand.geometry) ? operand : launches.dense(operand, order);
  };
  const auto product = form.contraction_as<MatmulNode>();
  const Operand left = matrices(product.left);
  const Operand right = matrices(product.right);
  std::optional<Tail> tail = match_tail(form, order.back());
  if (tail && !can_store(form, *tail, rounding)) tail.reset();
  add_contraction(launches, std::move(form), tail.has_value(), order, [&](const Operand& result) {
    return std::make_unique<Product>(left, right, result, tail.value_or(Tail()), rounding);
  });
  return launches;
}

}  // namespace relight::cuda
