#include "runtime/capture/region.h"

#include <algorithm>
#include <unordered_set>

#include "runtime/dispatch/modes.h"

namespace relight {
namespace {

int64_t word_of(const Modes& modes) {
  return int64_t{modes.is_grad_enabled} | int64_t{modes.is_autocast_enabled} << 1 |
         int64_t{modes.is_cpu_autocast_enabled} << 2;
}

}  // namespace

Region::Region(const Sequence& sequence, size_t begin, size_t end)
    : instructions(std::span(sequence.instructions).subspan(begin, end - begin)) {
  std::unordered_set<Register> seen;
  std::unordered_set<Register> released;
  for (const Instruction& instruction : instructions) {
    for (const Register id : instruction.reads) {
      if (seen.insert(id).second) inputs.push_back(id);
    }
    seen.insert(instruction.outputs.begin(), instruction.outputs.end());
    outputs.insert(outputs.end(), instruction.outputs.begin(), instruction.outputs.end());
    released.insert(instruction.releases.begin(), instruction.releases.end());
  }
  const auto is_released = [&](Register id) { return released.contains(id); };
  std::erase_if(outputs, is_released);
  std::ranges::copy_if(inputs, std::back_inserter(releases), is_released);
}

void describe_region(const Region& region, Snapshot& snapshot) {
  snapshot.add_word(static_cast<int64_t>(region.instructions.front().number));
  snapshot.add_word(std::ssize(region.instructions));
  snapshot.add_word(word_of(Modes::current()));
}

bool needs_dispatch(const IValue& value) {
  if (!value.is_dense_tensor() || value.to_tensor().is_plain() || value.to_tensor().is_zero()) return false;
  const Tensor& tensor = value.to_tensor();
  if (tensor.is_quantized()) return !tensor.is_on_host();
  return !tensor.storage()->is_on_gpu() || tensor.device() != Modes::current().device || tensor.is_conj() ||
         tensor.is_neg();
}

std::vector<IValue> values_left(const Region& region, const Frame& frame, std::span<const IValue> references) {
  std::vector<IValue> values(references.begin(), references.end());
  for (const Register output : region.outputs) values.push_back(frame.read(output));
  return values;
}

}  // namespace relight
