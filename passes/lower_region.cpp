#include "passes/lower_region.h"

#include "passes/batch_products.h"
#include "passes/choose_layouts.h"
#include "passes/decompose.h"
#include "passes/fuse_kernels.h"
#include "passes/keep_checks.h"
#include "passes/merge_duplicates.h"
#include "passes/overlap_chains.h"
#include "passes/plan_memory.h"
#include "passes/recognize_attention.h"
#include "passes/simplify.h"

namespace relight {

Pipeline lowering_pipeline(const Target& target) {
  const auto for_target = [&target](bool (*pass)(Graph&, const Target&)) {
    return std::function<bool(Graph&)>([&target, pass](Graph& graph) { return pass(graph, target); });
  };
  return {
      {"decompose", for_target(decompose)},
      {"simplify", simplify},
      {"recognize_attention", for_target(recognize_attention)},
      {"batch_products", batch_products},
      {"choose_layouts", for_target(choose_layouts)},
      {"merge_duplicates", merge_duplicates},  // After layouts, which make a copy for each reader that needs one.
      {"keep_checks", keep_checks},            // A dead reader would keep a tensor from being fused away.
      {"fuse_kernels", for_target(fuse_kernels)},
      {"overlap_chains", overlap_chains},
      {"plan_memory", plan_memory},  // Last, because fusion decides which tensors exist.
  };
}

void lower_region(Graph& graph, const Target& target, const PipelineOptions& options) {
  run_pipeline(lowering_pipeline(target), {{&graph}}, options);
}

}  // namespace relight
