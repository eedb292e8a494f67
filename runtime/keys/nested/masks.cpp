#include <algorithm>
#include <numeric>

#include "runtime/fallback/cursor.h"
#include "runtime/keys/functionalize.h"
#include "runtime/ops/nested/ragged.h"
#include "runtime/ops/spatial.h"

// How `nn.TransformerEncoder` turns a batch and its padding mask into a nested tensor.
namespace relight::nested {
namespace {

void check_mask(const Tensor& batch, const Tensor& mask) {
  check(!is_nested(batch) && !is_nested(mask), "the input and the mask must not be nested already");
  check(batch.dim() == 3 && mask.dtype() == DType::Bool && mask.sizes() == with_last_sizes(batch, 1, {}),
        "the mask {} must have a bool for each step of the input {}", mask, batch);
}

/// What the elements of a mask say.
struct Tokens {
  explicit Tokens(const Tensor& mask) {
    require_room<int64_t>(mask.size(0) + mask.size(1));
    const Tensor elements = contents(mask);
    Cursor cursor(elements);
    std::vector<uint8_t> row(mask.size(1));
    while (std::ssize(lengths) < mask.size(0)) {
      checkpoint();
      cursor.read(row.data(), std::ssize(row));
      lengths.emplace_back(std::ranges::count(row, 1));
      are_left_aligned = are_left_aligned && std::ranges::is_sorted(row, std::greater());
    }
  }

  Dims lengths;
  bool are_left_aligned = true;
};

bool is_left_aligned(const Tensor& batch, const Tensor& mask) {
  check_mask(batch, mask);
  return Tokens(mask).are_left_aligned;
}

/// Whether `contents` would give the elements of `mask`, if only after it has ended a region.
bool can_read(const Tensor& batch, const Tensor& mask) {
  const Functionalizer* const capturing = ThreadState::current().functionalizer;
  return !is_batched(mask) && !mask.is_fake() && !batch.is_fake() && (!capturing || capturing->may_end_region());
}

/// The rows of the flattened `batch` that hold tokens.
Tensor places_of_tokens(const Tensor& batch, const Dims& lengths, int64_t total) {
  const Tensor places = Tensor::empty(DType::Long, Dims{total});
  auto* next = places.data<int64_t>();
  for (int64_t sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    int64_t* const first = std::exchange(next, next + int64_t{lengths[sequence]});
    std::iota(first, next, int64_t{sequence * batch.size(1)});
  }
  return places;
}

Tensor pack_tokens(const Tensor& batch, const Dims& lengths) {
  Dims offsets{0};
  for (const Size length : lengths) offsets.push_back(offsets.back() + length);
  const Size total = offsets.back();
  const Tensor rows = reshape(batch, {batch.size(0) * batch.size(1), batch.size(2)});
  const Tensor tokens = index_select(rows, 0, places_of_tokens(batch, lengths, total));
  return Ragged::packed(tokens, vector_of(offsets), 1, lengths.empty() ? total : std::ranges::max(lengths)).tensor();
}

Tensor from_mask(const Tensor& batch, const Tensor& mask, bool checks_mask) {
  check_mask(batch, mask);
  check(!checks_mask || Tokens(mask).are_left_aligned, "the mask must keep a prefix of each sequence");
  if (can_read(batch, mask)) return pack_tokens(batch, Tokens(mask).lengths);
  const Ragged ragged = Ragged::padded(batch, select(sum(cast(mask, DType::Long), {1}), 1, 0));
  return ragged.with(ragged.to_padded(ragged.longest, 0));  // A NaN in the padding would reach the weights' gradients.
}

const Family family("nested_masks", [](Library& library) {
  library.builtin("aten::_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask) -> bool", is_left_aligned);
  library.composite("aten::_nested_tensor_from_mask(Tensor t, Tensor mask, bool mask_check=True) -> Tensor", from_mask);
});

}  // namespace
}  // namespace relight::nested
