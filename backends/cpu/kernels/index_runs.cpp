#include "backends/cpu/kernels/index_runs.h"

namespace relight::cpu {

using namespace emit;

void for_each_index_run(Val begin, Val end, std::span<const Extent> sizes,
                        const std::function<void(std::vector<Val>, Val)>& body) {
  if (sizes.size() == 1) {
    body({begin}, end - begin);
    return;
  }
  const Variable next(begin);
  while_loop([&] { return next.get() < end; },
             [&] {
               const Val first = next.get();
               const std::vector<Val> indices = unravel(first, sizes);
               const Val count = min(end - first, Val(sizes.back()) - indices.back());
               body(indices, count);
               next.set(first + count);
             });
}

}  // namespace relight::cpu
