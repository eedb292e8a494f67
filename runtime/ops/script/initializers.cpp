#include "runtime/dispatch/modes.h"
#include "runtime/ops/functional.h"

/// What scripts call for `torch.nn.init` and for an embedding's `max_norm`: writes that gradients do not see.
namespace relight {
namespace {

Definition define_unrecorded(Library& library, std::string_view name, std::string_view arguments, const char* write) {
  return library.composite(fmt::format("aten::_no_grad_{}({}) -> Tensor(a!)", name, arguments), [write](Args args) {
    const GradientMode disabled(false);
    return find_operator(write).call(args);
  });
}

const Family family("initializers", [](Library& library) {
  define_unrecorded(library, "zero_", "Tensor(a!) tensor", "aten::zero_");
  define_unrecorded(library, "fill_", "Tensor(a!) tensor, float val", "aten::fill_.Scalar");
  define_unrecorded(library, "uniform_", "Tensor(a!) tensor, float a, float b, Generator? generator=None",
                    "aten::uniform_")
      .random();
  define_unrecorded(library, "normal_", "Tensor(a!) tensor, float mean, float std, Generator? generator=None",
                    "aten::normal_")
      .random();
  // PyTorch's schema omits the write.
  define_unrecorded(library, "embedding_renorm_", "Tensor(a!) weight, Tensor input, float max_norm, float norm_type",
                    "aten::embedding_renorm_");
});

}  // namespace
}  // namespace relight
