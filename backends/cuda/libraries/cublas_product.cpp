#include "backends/cuda/libraries/cublas_product.h"

#include <algorithm>

#include "backends/cuda/driver/cublas.h"
#include "backends/cuda/driver/gpu.h"

// cuBLASLt reads matrices by columns, and only then adds a bias. To it, our matrices are their transposes, so it is
// asked for the transpose of the product: its A is our weight, and its B our input.
namespace relight::cuda {
namespace {

/// This is what NVIDIA recommends for Hopper.
constexpr uint64_t most_workspace_bytes = 32 << 20;
constexpr int most_algorithms = 4;

bool is_refusal(int status) { return status == Cublas::not_supported || status == Cublas::architecture_mismatch; }

int element_type(DType dtype) {
  switch (dtype) {
    case DType::Half: return Cublas::real_16;
    case DType::BFloat16: return Cublas::real_bf16;
    case DType::Double: return Cublas::real_64;
    case DType::Char: return Cublas::integer_8;
    case DType::Int: return Cublas::integer_32;
    default: return Cublas::real_32;
  }
}

DType type_of_sums(const ProductProblem& problem) {
  return is_floating(problem.result_type) ? compute_type(problem.result_type) : problem.result_type;
}

int arithmetic_of(const ProductProblem& problem) {
  switch (problem.operand_type) {
    case DType::Double: return Cublas::compute_64;
    case DType::Char: return Cublas::compute_integer_32;
    case DType::Float: return problem.allows_tf32 ? Cublas::compute_tf32 : Cublas::compute_32;
    default: return Cublas::compute_32;
  }
}

template <class T>
const void* zero_or_one(bool is_one) {
  static constexpr std::array<T, 2> values{0, 1};
  return &values[is_one ? 1 : 0];
}

/// The address of an `alpha` or a `beta`.
const void* scale_factor(DType result_type, bool is_one) {
  if (result_type == DType::Int) return zero_or_one<int32_t>(is_one);
  return result_type == DType::Double ? zero_or_one<double>(is_one) : zero_or_one<float>(is_one);
}

template <class T>
void set(const Cublas::Setter& setter, const OwnedHandle& descriptor, int attribute, const T& value) {
  setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof(T));
}

Handle handle_on(Gpu& gpu) {
  const std::scoped_lock lock(gpu.launch_mutex());
  return gpu.library_handle(Cublas::get().create);
}

class CublasProduct final : public LibraryCall {
 public:
  CublasProduct(Gpu& gpu, const ProductProblem& problem)
      : problem_(problem),
        library_(handle_on(gpu)),
        a_(describe_layout(problem.weight, problem.operand_type)),
        b_(describe_layout(problem.input, problem.operand_type)),
        result_(describe_layout(problem.result, problem.result_type)) {}

  /// Returns whether it has found one.
  bool choose_algorithm(const CallFilter& accepts) {
    std::array<Cublas::Heuristic, most_algorithms> proposals{};
    int count = 0;
    const int status =
        cublas_.choose_algorithm.status(library_, product_.get(), a_.get(), b_.get(), result_.get(), result_.get(),
                                        describe_preference().get(), most_algorithms, proposals.data(), &count);
    if (is_refusal(status)) return false;
    cublas_.choose_algorithm.require(status);
    return std::ranges::any_of(std::span(proposals).first(count), [&](const Cublas::Heuristic& proposal) {
      chosen_ = proposal;
      return accepts(*this);
    });
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(chosen_.workspace_bytes); }

  bool try_enqueue(const Addresses& addresses, Handle stream) const override {
    const auto [has_bias, has_residual, has_relu] = problem_.epilogue;
    if (has_bias) set(cublas_.set_product, product_, Cublas::bias_pointer, addresses.bias);
    const int status = cublas_.multiply.status(
        library_, product_.get(), scale_factor(problem_.result_type, true), addresses.weight, a_.get(), addresses.input,
        b_.get(), scale_factor(problem_.result_type, has_residual),
        has_residual ? addresses.residual : addresses.result, result_.get(), addresses.result, result_.get(),
        chosen_.algorithm.data(), addresses.workspace, chosen_.workspace_bytes, stream);
    if (is_refusal(status)) return false;
    cublas_.multiply.require(status);
    return true;
  }

 private:
  OwnedHandle describe_product() const {
    OwnedHandle product = Cublas::own(cublas_.create_product, cublas_.destroy_product, arithmetic_of(problem_),
                                      element_type(type_of_sums(problem_)));
    set(cublas_.set_product, product, Cublas::transposes_a, int32_t{problem_.weight.is_transposed});
    set(cublas_.set_product, product, Cublas::transposes_b, int32_t{problem_.input.is_transposed});
    const uint32_t epilogue =
        (problem_.epilogue.has_bias ? Cublas::with_bias : 0) | (problem_.epilogue.has_relu ? Cublas::with_relu : 0);
    set(cublas_.set_product, product, Cublas::epilogue, epilogue == 0 ? Cublas::no_epilogue : epilogue);
    return product;
  }

  OwnedHandle describe_layout(const ProductProblem::Matrices& matrices, DType dtype) const {
    OwnedHandle layout = Cublas::own(cublas_.create_layout, cublas_.destroy_layout, element_type(dtype),
                                     matrices.line_length, matrices.lines, matrices.line_stride);
    set(cublas_.set_layout, layout, Cublas::batch_count, static_cast<int32_t>(problem_.batch));
    set(cublas_.set_layout, layout, Cublas::batch_stride, matrices.batch_stride);
    return layout;
  }

  OwnedHandle describe_preference() const {
    OwnedHandle preference = Cublas::own(cublas_.create_preference, cublas_.destroy_preference);
    set(cublas_.set_preference, preference, Cublas::most_workspace, most_workspace_bytes);
    // The other schemes would round partial sums to half precision.
    if (problem_.result_type != type_of_sums(problem_))
      set(cublas_.set_preference, preference, Cublas::reduction_schemes, Cublas::in_compute_type);
    int attribute = Cublas::alignment_of_a;
    for (const auto* matrices : {&problem_.weight, &problem_.input, &problem_.result, &problem_.result})
      set(cublas_.set_preference, preference, attribute++, static_cast<uint32_t>(matrices->alignment));
    return preference;
  }

  const Cublas& cublas_ = Cublas::get();
  ProductProblem problem_;
  Handle library_;
  OwnedHandle product_ = describe_product();
  OwnedHandle a_, b_, result_;
  Cublas::Heuristic chosen_{};
};

}  // namespace

std::unique_ptr<LibraryCall> choose_call(Gpu& gpu, const ProductProblem& problem, const CallFilter& accepts) {
  auto product = std::make_unique<CublasProduct>(gpu, problem);
  return product->choose_algorithm(accepts) ? std::move(product) : nullptr;
}

}  // namespace relight::cuda
