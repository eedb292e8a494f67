#include "ir/support/os.h"
#include "runtime/ops/functional.h"

/// Operators that only TorchScript has, for Python functions that it does not compile.
namespace relight {
namespace {

/// The name of the kernels that PyTorch would pick on this host. torchvision asks before it resizes bytes.
std::string cpu_capability() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "DEFAULT";
  const bool has_avx512 =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? "AVX512" : "AVX2";
#else
  const os::ArmFeatures features = os::arm_features();
  return features.sve_bits == 256 && features.bf16 ? "SVE256" : "DEFAULT";
#endif
}

const Family family("script_forms", [](Library& library) {
  // A model that is saved again must ask its next host anew.
  library.builtin("aten::_get_cpu_capability() -> str", cpu_capability).with_effects();
  library.composite("aten::_list_to_tensor(int[] self) -> Tensor",
                    [](const std::vector<int64_t>& items) { return clone(cast(index_tensor(items), DType::Int)); });
  library
      .builtin(
          "aten::_pack_sequence(Tensor output, Tensor batch_sizes, Tensor? sorted_indices, Tensor? unsorted_indices) "
          "-> "
          "(Tensor, Tensor, Tensor?, Tensor?)",
          [](Args args) { return IValue::tuple({args.begin(), args.end()}); })
      .may_return_input();
});

}  // namespace
}  // namespace relight
