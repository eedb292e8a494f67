#include "backends/cuda/kernels/kernel.h"

#include <bit>
#include <limits>

#include "backends/codegen/element_code.h"
#include "backends/cuda/driver/gpu.h"

namespace relight::cuda {

using namespace emit;

Val Kernel::Strided::pointer(std::span<const Val> indices) const {
  return offset(operand_pointer(operand), dot(indices, strides), size_of(dtype));
}

Val Kernel::Strided::read(const std::vector<Val>& indices) const {
  return load_elements(dtype, pointer(indices), Extent(), 1, {});
}

void Kernel::Strided::write(const std::vector<Val>& indices, Val value) const {
  store_elements(dtype, value, pointer(indices), Extent(), 1, {});
}

Kernel::Strided Kernel::add_strided(const Operand& operand) {
  Strided strided{structural(add_operand(operand)), structural(operand.dtype)};
  structural(operand.geometry.rank());
  for (const int64_t step : operand.geometry.strides) strided.strides.push_back(stride(step));
  return strided;
}

std::optional<Kernel::Strided> Kernel::add_if_given(const std::optional<Operand>& operand) {
  return structural(operand.has_value()) ? std::optional(add_strided(*operand)) : std::nullopt;
}

std::vector<Extent> Kernel::variables(const Dims& values) {
  structural(values.size());
  std::vector<Extent> extents;
  for (const int64_t value : values) extents.push_back(variable(value));
  return extents;
}

void Kernel::set_tasks(int64_t count, int group) {
  check(count / (threads_ / group) < std::numeric_limits<int32_t>::max(), "{} tasks do not fit in one launch", count);
  tasks_ = variable(count);
  group_ = structural(group);
}

void Kernel::set_block_tasks(int64_t count, int threads) {
  threads_ = structural(threads);
  set_tasks(count, threads);
}

void Kernel::emit(llvm::Module& module) const {
  emit::Function function(module, name(), static_cast<int>(operands().size()), static_cast<int>(parameters().size()));
  const Val first_of_block = block_in_grid() * (threads_ / group_);
  const Val thread = thread_in_block();
  const Val task = group_ == threads_ ? first_of_block
                                      : first_of_block + (thread >> std::countr_zero(static_cast<unsigned>(group_)));
  when(task < tasks_, [&] { emit_task(task, group_ == 1 ? Val(0) : thread & (group_ - 1)); });
  function.finish();
}

BoundLaunch Kernel::bind(Gpu& gpu, Handle function) const {
  const auto blocks = static_cast<unsigned>(ceil_div(tasks_.value(), threads_ / group_));
  return {[&gpu, function, blocks, threads = threads_, words = parameters().with({})](
              std::span<std::byte* const> addresses, std::byte* /*workspace*/, Handle stream) {
    const std::byte* const fault_word = gpu.fault_word();
    boost::container::small_vector<const void*, 32> arguments;
    for (std::byte* const& address : addresses) arguments.push_back(static_cast<const void*>(&address));
    for (const int64_t& word : words) arguments.push_back(&word);
    arguments.push_back(static_cast<const void*>(&fault_word));
    if (blocks == 0) return;
    gpu.driver().launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, const_cast<void**>(arguments.data()),
                        nullptr);
  }};
}

}  // namespace relight::cuda
