#include "backends/cuda/gpu_template.h"

#include "ir/sizes/size_values.h"
#include "runtime/keys/captured_graph.h"

namespace relight::cuda {

std::shared_ptr<const Plan> GpuTemplate::instance(SizeValues values) const {
  return plan_(*with_sizes(*graph_, values));
}

int64_t GpuTemplate::bytes() const {
  constexpr int64_t bytes_per_node = 2048;  // This includes its share of the kernels' bodies.
  return static_cast<int64_t>(graph_->node_count()) * bytes_per_node;
}

}  // namespace relight::cuda
