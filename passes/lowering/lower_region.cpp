#include "passes/lowering/lower_region.h"

#include "passes/cleanup/merge_duplicates.h"
#include "passes/cleanup/simplify.h"
#include "passes/lowering/attention/fold_widening.h"
#include "passes/lowering/attention/recognize_attention.h"
#include "passes/lowering/attention/share_heads.h"
#include "passes/lowering/batch_products.h"
#include "passes/lowering/chain_products.h"
#include "passes/lowering/choose_layouts.h"
#include "passes/lowering/decompose.h"
#include "passes/lowering/fuse_kernels.h"
#include "passes/lowering/keep_checks.h"
#include "passes/lowering/outline_recurrences.h"
#include "passes/lowering/overlap_chains.h"
#include "passes/lowering/plan_memory.h"
#include "passes/lowering/trim_results.h"
#include "passes/lowering/update_in_place.h"

namespace relight {

Pipeline lowering_pipeline(const Target& target) {
  const auto for_target = [&target](bool (*pass)(Graph&, const Target&)) {
    return std::function<bool(Graph&)>([&target, pass](Graph& graph) { return pass(graph, target); });
  };
  return {
      {"decompose", for_target(decompose)},
      {"simplify", simplify},
      {"recognize_attention", for_target(recognize_attention)},
      {"trim_results", trim_results},
      {"fold_widening", fold_widening},
      {"share_heads", share_heads},
      {"batch_products", batch_products},
      {"choose_layouts", for_target(choose_layouts)},
      {"merge_duplicates", merge_duplicates},  // After layouts, which make a copy for each reader that needs one.
      {"keep_checks", keep_checks},            // A dead reader would keep a tensor from being fused away.
      {"fuse_kernels", for_target(fuse_kernels)},
      {"update_in_place", for_target(update_in_place)},
      {"outline_recurrences", for_target(outline_recurrences)},
      {"overlap_chains", overlap_chains},
      {"chain_products", for_target(chain_products)},
      {"plan_memory", plan_memory},  // Last, because fusion decides which tensors exist.
  };
}

void lower_region(Graph& graph, const Target& target, const PipelineOptions& options) {
  run_pipeline(lowering_pipeline(target), {{&graph}}, options);
}

}  // namespace relight
