#include "backends/cuda/kernels/primitives/primitives.h"

#include <map>

#include "backends/cuda/kernels/primitives/positions.h"
#include "backends/cuda/kernels/primitives/roi_align.h"
#include "backends/cuda/kernels/primitives/scan.h"
#include "backends/cuda/kernels/primitives/sort.h"
#include "runtime/ops/call_reader.h"
#include "runtime/plan/fused_kernel.h"

namespace relight::cuda {
namespace {

using Call = CallReader<Value*>;
/// Adds the launches that compute `result`. It reads the arguments of `call` in the order of the schema.
using Describe = void (*)(Launches& launches, Call& call, const Operand& result);

/// Views a contiguous operand as a matrix whose rows are made of all dimensions from `first` on.
Operand as_matrix(const Operand& operand, int64_t first) {
  const Dims& sizes = operand.geometry.sizes;
  return operand.viewed(Geometry::contiguous(
      {numel({sizes.begin(), sizes.begin() + first}), numel({sizes.begin() + first, sizes.end()})}));
}

Operand as_rows(const Operand& operand) { return as_matrix(operand, operand.geometry.rank() - 1); }

/// The next argument, or a copy of it if it is not contiguous.
Operand contiguous_operand(Launches& launches, Call& call) {
  const Operand operand = Operand::of(call.operand());
  return operand.geometry.is_contiguous() ? operand : launches.dense(operand, identity_order(operand.geometry.rank()));
}

void describe_iota(Launches& launches, Call& /*call*/, const Operand& result) {
  launches.all.push_back(make_iota_kernel(result));
}

void describe_scan(Launches& launches, Call& call, const Operand& result) {
  const Operand rows = as_rows(contiguous_operand(launches, call));
  add_scan(launches, static_cast<Scan>(call.constant().to_int()), rows, as_rows(result));
}

void describe_order(Launches& launches, Call& call, const Operand& result) {
  const Operand rows = as_rows(contiguous_operand(launches, call));
  add_sort(launches, rows, call.constant().to_bool(), as_rows(result));
}

void describe_top(Launches& launches, Call& call, const Operand& result) {
  const Operand rows = as_rows(contiguous_operand(launches, call));
  call.constant();  // The count is the length of the result's rows.
  add_sort(launches, rows, call.constant().to_bool(), as_rows(result));
}

void describe_select(Launches& launches, Call& call, const Operand& result) {
  const Operand rows = as_rows(contiguous_operand(launches, call));
  const Operand ranks = as_rows(contiguous_operand(launches, call));
  const Operand order = launches.scratch(DType::Long, Geometry::contiguous(rows.geometry.sizes));
  add_sort(launches, rows, false, order);
  launches.all.push_back(make_pick_kernel(order, ranks, as_rows(result)));
}

void describe_search(Launches& launches, Call& call, const Operand& result) {
  const Operand sorted = contiguous_operand(launches, call);
  const int64_t row_dims = sorted.geometry.rank() - 1;
  const Operand values = as_matrix(contiguous_operand(launches, call), row_dims);
  launches.all.push_back(
      make_search_kernel(as_rows(sorted), values, call.constant().to_bool(), as_matrix(result, row_dims)));
}

void describe_roi_align(Launches& launches, Call& call, const Operand& result) {
  RoiAlign pooling{Operand::of(call.operand()), Operand::of(call.operand()), call.constant().to_double()};
  call.constant();  // These two are sizes of the result.
  call.constant();
  pooling.samples = call.constant().to_int();
  pooling.is_aligned = call.constant().to_bool();
  launches.all.push_back(make_roi_align_kernel(pooling, result));
}

/// Returns null if `op` has no kernel.
Describe describer_of(const Operator& op) {
  static const std::map<const Operator*, Describe> kernels{
      {&find_operator("relight::iota"), describe_iota},
      {&find_operator("relight::scan"), describe_scan},
      {&find_operator("relight::order"), describe_order},
      {&find_operator("relight::top"), describe_top},
      {&find_operator("relight::select"), describe_select},
      {&find_operator("relight::search"), describe_search},
      {&find_operator("torchvision::roi_align"), describe_roi_align},
  };
  const auto found = kernels.find(&op);
  return found == kernels.end() ? nullptr : found->second;
}

bool has_real_elements(const Value* tensor) {
  return !is_complex(tensor->type()->dtype()) && tensor->type()->geometry().numel() > 0;
}

}  // namespace

bool has_own_kernel(const Operator& op) { return describer_of(op) != nullptr; }

Launches launch_primitive(const JitNode& call) {
  const Describe describe = describer_of(*operator_of(call));
  Launches launches;
  if (describe && has_real_elements(call.output()) && std::ranges::all_of(tensor_inputs(call), has_real_elements)) {
    Call arguments(call);
    describe(launches, arguments, Operand::of(call.output()));
  }
  return launches;
}

}  // namespace relight::cuda
