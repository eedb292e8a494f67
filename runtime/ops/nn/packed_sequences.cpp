#include "runtime/ops/nn/packed_sequences.h"

#include <algorithm>
#include <numeric>

#include "ir/sizes/extents.h"
#include "runtime/dispatch/modes.h"
#include "runtime/fallback/cursor.h"
#include "runtime/ops/named_arguments.h"

namespace relight {

Dims descending_counts(const Tensor& counts, std::string_view name) {
  check(counts.dim() == 1 && counts.dtype() == DType::Long && counts.numel() > 0,
        "{} must be a Long vector that is not empty, but is {}", name, counts);
  require_room<int64_t>(counts.numel());
  Dims values(counts.numel());
  Cursor(contents(counts)).read(values.data(), counts.numel());
  check(values.back() > 0 && std::is_sorted(values.rbegin(), values.rend()),
        "{} must be greater than 0 and sorted in decreasing order, but is {}", name, values);
  return values;
}

PackedPlaces::PackedPlaces(const Tensor& batch_sizes, Size batch, Size rows) {
  const Tensors results = call<"relight::packed_places", Tensors>(batch_sizes, batch, rows);
  is_used = results[0];
  this->rows = results[1];
  places = results[2];
}

namespace {

Tensors places_of(const Tensor& batch_sizes, Size batch, Size rows, Tensor (*make)(DType, const Dims&)) {
  check(batch_sizes.dim() == 1 && batch_sizes.numel() > 0, "batch_sizes must be a vector that is not empty, but is {}",
        batch_sizes);
  const Dims padded{batch_sizes.size(0), batch};
  return {make(DType::Bool, padded), make(DType::Long, padded), make(DType::Long, {rows})};
}

IValue find_places(const Tensor& batch_sizes, int64_t batch, int64_t rows) {
  const Dims counts = descending_counts(batch_sizes, "batch_sizes");
  check(counts.front() == batch, "the batch sizes {} do not fit a hidden state of {} rows", counts, batch);
  const Tensors results = places_of(batch_sizes, batch, rows, Tensor::empty);
  check(std::accumulate(counts.begin(), counts.end(), Size(0)) == rows, "the batch sizes {} do not add up to {} rows",
        counts, rows);
  for (int64_t place = 0, row = 0; place < results[0].numel(); ++place) {
    const bool is_used = place % batch < counts[place / batch];
    results[0].data<bool>()[place] = is_used;
    results[1].data<int64_t>()[place] = is_used ? row : 0;
    if (is_used) results[2].data<int64_t>()[row++] = place;
  }
  return as_results(results);
}

/// Turns lengths into batch sizes, and batch sizes into lengths: entry `i` counts those that exceed `i`.
std::vector<int64_t> conjugate(const Dims& counts) {
  require_room<int64_t>(counts.front());
  std::vector<int64_t> result(counts.front());
  for (const int64_t count : counts) {
    checkpoint();
    for (int64_t i = 0; i < count; ++i) ++result[i];
  }
  return result;
}

std::pair<Tensor, Tensor> pack(const Tensor& input, const Tensor& lengths, bool is_batch_first) {
  // A capture could read lengths that follow from the sizes, but would then unroll the layers anew for each shape.
  // On a GPU they are unrolled either way.
  if (Modes::current().device.type != DeviceType::CUDA && (lengths.is_variable() || !lengths.has_data()))
    throw NeedsData("it reads lengths that can differ from call to call");
  const Dims counts = descending_counts(lengths, "lengths");
  const Tensor steps = is_batch_first ? transpose(input, 0, 1) : input;
  check(steps.dim() >= 2 && steps.size(1) == std::ssize(counts) && steps.size(0) >= counts.front(),
        "the lengths {} do not fit the input {}", counts, input);
  require_room<int64_t>(bounded_product(counts.front(), steps.size(1)));
  const std::vector<int64_t> batch_sizes = conjugate(counts);
  std::vector<int64_t> rows;
  for (int64_t step = 0; step < counts.front(); ++step) {
    for (int64_t i = 0; i < batch_sizes[step]; ++i) rows.push_back((step * steps.size(1)) + i);
  }
  return {index_select(call<"aten::flatten.using_ints">(steps, 0, 1), 0, index_tensor(rows)),
          clone(index_tensor(batch_sizes))};
}

std::pair<Tensor, Tensor> unpack(const Tensor& data, const Tensor& batch_sizes, bool is_batch_first, const Scalar& fill,
                                 int64_t total_length) {
  const Dims counts = descending_counts(batch_sizes, "batch_sizes");
  int64_t total = 0;
  for (const int64_t count : counts) total = bounded(total + bounded(count));
  check(total <= data.size(0), "the batch sizes {} do not fit the data {}", counts, data);
  const Dims sizes{total_length > 0 ? total_length : std::ssize(counts), counts.front()};
  check(sizes[0] >= std::ssize(counts), "total_length is {}, but the longest sequence has {} steps", total_length,
        counts.size());

  // The padding is read from one more row, after the data.
  Dims pads(2 * data.dim(), 0);
  pads.back() = 1;
  require_room<int64_t>(numel(sizes));
  std::vector<int64_t> rows(numel(sizes), data.size(0));
  for (int64_t step = 0, next = 0; step < std::ssize(counts); ++step) {
    for (int64_t i = 0; i < counts[step]; ++i) rows[(step * sizes[1]) + i] = next++;
  }
  const Tensor padded = unflatten(index_select(constant_pad(data, pads, fill), 0, index_tensor(rows)), 0, sizes);
  return {is_batch_first ? transpose(padded, 0, 1) : padded, clone(index_tensor(conjugate(counts)))};
}

Tensor pad_sequences(const Tensors& sequences, bool is_batch_first, double fill, const std::string& side) {
  check(!sequences.empty(), "it needs at least one sequence");
  check(side == "left" || side == "right", "padding_side must be 'left' or 'right', but is '{}'", side);
  Size longest = 0;
  for (const Tensor& sequence : sequences) longest = larger(longest, sequence.size(0));
  Tensors padded;
  for (const Tensor& sequence : sequences) {
    Dims pads(2 * sequence.dim(), 0);
    pads[pads.size() - (side == "left" ? 2 : 1)] = longest - sequence.size(0);
    padded.push_back(constant_pad(cast(sequence, sequences[0].dtype()), pads, fill));
  }
  return packed(stack(padded, is_batch_first ? 0 : 1));
}

const Family family("packed_sequences", [](Library& library) {
  library
      .opaque(
          "relight::packed_places(Tensor batch_sizes, SymInt batch, SymInt rows) -> (Tensor, Tensor, Tensor)",
          [](const Tensor& batch_sizes, Size batch, Size rows) {
            return as_results(places_of(batch_sizes, batch, rows, Tensor::meta));
          },
          find_places)
      .checks_values();
  library.composite("aten::_pack_padded_sequence(Tensor input, Tensor lengths, bool batch_first) -> (Tensor, Tensor)",
                    pack);
  library.composite(
      "aten::_pad_packed_sequence(Tensor data, Tensor batch_sizes, bool batch_first, Scalar padding_value, "
      "int total_length) -> (Tensor, Tensor)",
      unpack);
  library.composite(
      "aten::pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0.0, "
      "str padding_side='right') -> Tensor",
      pad_sequences);
});

}  // namespace
}  // namespace relight
