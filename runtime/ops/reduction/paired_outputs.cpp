#include "runtime/ops/functional.h"

/// The `out=` overloads of reductions that have two results. Those of operators with one result are derived.
namespace relight {
namespace {

/// `arguments` end in or after a `*`. `first` and `second` name the tensors that are written.
void define_outputs(Library& library, std::string_view name, const char* pure, std::string_view arguments,
                    std::string_view first = "values", std::string_view second = "indices") {
  const bool has_indices = first != "min" || second != "max";
  library.composite(
      fmt::format("aten::{}(Tensor self, {}, Tensor(a!) {}, Tensor(b!) {}) -> (Tensor(a!) {}, Tensor(b!) {})", name,
                  arguments, first, second, has_indices ? "values" : first, has_indices ? "indices" : second),
      [pure](Args args) {
        const IValue results = find_operator(pure).call(args.first(args.size() - 2));
        const Args outputs = args.last(2);
        for (const size_t i : {0, 1}) call<"aten::clone.out">(results.items()[i], IValue(), outputs[i]);
        return IValue::tuple({outputs[0], outputs[1]});
      });
}

const Family family("paired_outputs", [](Library& library) {
  constexpr std::string_view along = "int dim, bool keepdim=False, *";
  define_outputs(library, "max.dim_max", "aten::max.dim", along, "max", "max_values");
  define_outputs(library, "min.dim_min", "aten::min.dim", along, "min", "min_indices");
  define_outputs(library, "aminmax.out", "aten::aminmax", "*, int? dim=None, bool keepdim=False", "min", "max");
  define_outputs(library, "median.dim_values", "aten::median.dim", along);
  define_outputs(library, "nanmedian.dim_values", "aten::nanmedian.dim", along);
  define_outputs(library, "mode.values", "aten::mode", "int dim=-1, bool keepdim=False, *");
  define_outputs(library, "kthvalue.values", "aten::kthvalue", "SymInt k, int dim=-1, bool keepdim=False, *");
  define_outputs(library, "topk.values", "aten::topk", "SymInt k, int dim=-1, bool largest=True, bool sorted=True, *");
  define_outputs(library, "sort.values", "aten::sort", "int dim=-1, bool descending=False, *");
  define_outputs(library, "sort.values_stable", "aten::sort.stable",
                 "*, bool? stable, int dim=-1, bool descending=False");
  define_outputs(library, "cummax.out", "aten::cummax", "int dim, *");
  define_outputs(library, "cummin.out", "aten::cummin", "int dim, *");
});

}  // namespace
}  // namespace relight
