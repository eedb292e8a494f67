#include "runtime/ops/named_arguments.h"
#include "runtime/ops/spatial.h"

/// The normalizations under the names of PyTorch's kernels, which `make_fx` records.
namespace relight {
namespace {

/// How a form of the batch norm differs from `native_batch_norm`.
struct BatchNormForm {
  bool is_training = false;  ///< Unless an argument says so.
  bool has_reserve = false;  ///< Whether it returns a buffer for cuDNN, which is empty here.
  bool is_pure = false;      ///< Whether it returns the new running statistics, instead of writing them.

  IValue operator()(const NamedArguments& given) const {
    Tensors running{given.get("running_mean"), given.get("running_var")};
    if (is_pure) running = {clone(running[0]), clone(running[1])};
    Tensors results = call<"aten::native_batch_norm", Tensors>(
        given.first(), given.get("weight"), given.get("bias"), running[0], running[1],
        given.get<bool>("training", is_training),
        given.get<double>("momentum", given.get<double>("exponential_average_factor")),
        given.get<double>("eps", given.get<double>("epsilon")));
    if (has_reserve) results.push_back(empty(Dims{0}, DType::Byte));
    if (is_pure) results.insert(results.end(), running.begin(), running.end());
    return as_results(results);
  }
};

void define_batch_norms(Library& library) {
  const std::string head = "(Tensor input, Tensor? weight, Tensor? bias, ";
  const std::string tail = "float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor";
  composite_by_name(library,
                    "aten::_batch_norm_no_update" + head + "Tensor? running_mean, Tensor? running_var, " + tail + ")",
                    BatchNormForm{.has_reserve = true});
  composite_by_name(
      library,
      "aten::_batch_norm_with_update" + head + "Tensor(a!) running_mean, Tensor(b!) running_var, " + tail + ")",
      BatchNormForm{.is_training = true, .has_reserve = true});
  composite_by_name(library,
                    "aten::_batch_norm_with_update_functional" + head + "Tensor running_mean, Tensor running_var, " +
                        tail + ", Tensor running_mean_out, Tensor running_var_out)",
                    BatchNormForm{.is_training = true, .has_reserve = true, .is_pure = true});
  composite_by_name(library,
                    "aten::_native_batch_norm_legit_functional" + head +
                        "Tensor running_mean, Tensor running_var, bool training, " + tail +
                        " running_mean_out, Tensor running_var_out)",
                    BatchNormForm{.is_pure = true});
  composite_by_name(library,
                    "aten::cudnn_batch_norm(Tensor input, Tensor weight, Tensor? bias, Tensor? running_mean, Tensor? "
                    "running_var, bool training, float exponential_average_factor, float epsilon) -> (Tensor, Tensor, "
                    "Tensor, Tensor)",
                    BatchNormForm{.has_reserve = true})
      .writes({"running_mean", "running_var"}, "training");
}

/// The result, and the factor by which each row was scaled.
std::pair<Tensor, Tensor> fused_rms_norm(const Tensor& input, const Dims& sizes, const Tensor& weight,
                                         std::optional<double> eps) {
  const Tensor result = call<"aten::rms_norm">(input, sizes, weight, eps);
  const Tensor x = widen(input);
  const double rounding = x.dtype() == DType::Double ? 0x1p-52 : 0x1p-23;
  return {result, rsqrt(mean(x * x, last_dims(std::ssize(sizes))) + eps.value_or(rounding))};
}

const Family family("normalization_forms", [](Library& library) {
  define_batch_norms(library);
  library.composite(
      "aten::_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps) -> (Tensor, Tensor)",
      fused_rms_norm);
  library.composite("aten::_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)",
                    [](const Tensor& direction, const Tensor& length, int64_t dim) {
                      const Tensor norms = call<"aten::norm_except_dim">(widen(direction), 2, dim);
                      return std::pair(packed(call<"aten::_weight_norm">(direction, length, dim)),
                                       packed(reshape(norms, length.sizes())));
                    });
});

}  // namespace
}  // namespace relight
