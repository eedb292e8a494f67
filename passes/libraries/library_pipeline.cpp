#include "passes/libraries/library_pipeline.h"

#include <algorithm>

#include "passes/libraries/evaluate_vectors.h"
#include "passes/libraries/fold_scales.h"
#include "passes/lowering/lower_region.h"

namespace relight {

Pipeline library_pipeline(const Target& target, const WeightCache& cache) {
  const std::function<bool(Graph&)> fold = [cache](Graph& graph) { return fold_scales(graph, cache); };
  Pipeline pipeline = lowering_pipeline(target);
  pipeline.insert(std::ranges::find(pipeline, "choose_layouts", &Pass::name),  // It removes the copies that are left.
                  {{"evaluate_vectors", evaluate_vectors}, {"fold_scales", fold}});
  return pipeline;
}

}  // namespace relight
