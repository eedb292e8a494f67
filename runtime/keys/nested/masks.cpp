#include <algorithm>

#include "runtime/keys/functionalize.h"
#include "runtime/ops/nested/ragged.h"
#include "runtime/ops/spatial.h"

// How `nn.TransformerEncoder` turns a batch and its padding mask into a nested tensor.
namespace relight::nested {
namespace {

/// The number of tokens in each sequence.
Tensor lengths_of(const Tensor& batch, const Tensor& mask) {
  check(batch.dim() == 3 && mask.dtype() == DType::Bool && mask.sizes() == with_last_sizes(batch, 1, {}),
        "the mask {} must have a bool for each step of the input {}", mask, batch);
  return select(sum(cast(mask, DType::Long), {1}), 1, 0);
}

bool is_left_aligned(const Tensor& batch, const Tensor& mask) {
  const Tensor aligned = Ragged::padded(batch, lengths_of(batch, mask)).mask(mask.size(1));
  return item(sum(cast(aligned != mask, DType::Long), {0, 1})) == 0;
}

/// Whether `contents` would give the elements of `mask`, if only after it has ended a region.
bool can_read(const Tensor& batch, const Tensor& mask) {
  const Functionalizer* const capturing = ThreadState::current().functionalizer;
  return !is_batched(mask) && !mask.is_fake() && !batch.is_fake() && (!capturing || capturing->may_end_region());
}

Tensor pack_tokens(const Tensor& batch, const Dims& lengths) {
  Dims offsets{0};
  Size longest = 0;
  std::vector<int64_t> places;
  require_room<int64_t>(batch.size(0) * batch.size(1));
  for (int64_t sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    const int64_t first = sequence * batch.size(1);
    for (int64_t step = 0; step < lengths[sequence]; ++step) places.push_back(first + step);
    offsets.emplace_back(places.size());
    longest = std::max(longest, lengths[sequence]);
  }
  const Tensor rows = call<"aten::flatten.using_ints">(batch, 0, 1);
  const Tensor tokens = std::ssize(places) == rows.size(0) ? clone(rows) : index_select(rows, 0, index_tensor(places));
  return Ragged::packed(tokens, vector_of(offsets), 1, longest).tensor();
}

Tensor from_mask(const Tensor& batch, const Tensor& mask, bool checks_mask) {
  check(!is_nested(batch) && !is_nested(mask), "the input and the mask must not be nested already");
  check(!checks_mask || is_left_aligned(batch, mask), "the mask must keep a prefix of each sequence");
  const Tensor lengths = lengths_of(batch, mask);
  if (can_read(batch, mask)) return pack_tokens(batch, integers_in(lengths));
  const Ragged ragged = Ragged::padded(batch, lengths);
  return ragged.with(ragged.to_padded(ragged.longest, 0));  // A NaN in the padding would reach the weights' gradients.
}

const Family family("nested_masks", [](Library& library) {
  library.builtin("aten::_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask) -> bool", is_left_aligned);
  library.composite("aten::_nested_tensor_from_mask(Tensor t, Tensor mask, bool mask_check=True) -> Tensor", from_mask);
});

}  // namespace
}  // namespace relight::nested
