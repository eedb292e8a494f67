#include "runtime/ops/nested/ragged_attention.h"

#include <cmath>

#include "ir/sizes/extents.h"
#include "runtime/ops/indexing/indexing.h"

namespace relight::nested {
namespace {

constexpr int64_t ragged_dim = 2;

/// Whether the sequences are packed and all as long as the longest. It leaves a guard only if they are.
bool is_full(const Ragged& ragged) {
  return !ragged.is_padded && assume_equal(ragged.values.size(ragged_dim), ragged.count() * ragged.longest);
}

/// The padding is zero, since a NaN in it would spread even with a weight of zero.
Tensor as_batch(const Ragged& ragged) {
  if (!is_full(ragged)) return ragged.to_padded(ragged.longest, 0);
  return transpose(unflatten(select(ragged.values, 0, 0), 1, {ragged.count(), ragged.longest}), 0, 1);
}

Tensor attend_with_padding(const Ragged& query, const Ragged& key, const Tensor& value, double scale) {
  Ragged values = key;
  values.values = value;
  AttentionCall attention{.query = as_batch(query), .key = as_batch(key), .value = as_batch(values), .scale = scale};
  if (!is_full(key)) {
    const Tensor bias = cast(where(key.mask(key.longest), 0.0, -HUGE_VAL), value.dtype());
    attention.bias = expand(with_unit_dims(bias, 1, 2), {key.count(), value.size(1), query.longest, key.longest});
  }
  const Tensor result = relight::attend(attention);
  if (!is_full(query)) return query.values_from(result);
  return unsqueeze(transpose(call<"aten::flatten.using_ints">(transpose(result, 1, 2), 0, 1), 0, 1), 0);
}

/// The heads of a row lie together, since they are about to be joined.
Tensor ragged_shape(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& query_offsets,
                    const Tensor& key_offsets, Size longest_query, Size longest_key) {
  const Tensor result = attention_shape(query, key, value);
  check(query.dim() == 3 && key.dim() == 3 && value.dim() == 3 && key.size(0) == query.size(0) &&
            value.size(0) == query.size(0),
        "the query, key and value must be matrices for the same heads, but are {}, {} and {}", query, key, value);
  check(query_offsets.dtype() == DType::Long && key_offsets.dtype() == DType::Long && query_offsets.dim() == 1 &&
            key_offsets.sizes() == query_offsets.sizes() && query_offsets.size(0) > 1,
        "the offsets must be Long vectors for the same sequences, but are {} and {}", query_offsets, key_offsets);
  check(longest_query <= query.size(1) && longest_key <= key.size(1) && longest_query > 0 && longest_key > 0,
        "the longest sequences cannot have {} of the queries {} and {} of the keys {}", longest_query, query,
        longest_key, key);
  return Tensor::meta(result.dtype(), Geometry::dense(result.sizes(), {1, 0, 2}));
}

Ragged sequences_of(const Tensor& rows, const Tensor& offsets, Size longest) {
  if (offsets.has_data() && !offsets.is_variable())
    check(check_offsets(offsets, rows.size(1)) <= longest, "a sequence is longer than {}", longest);
  return Ragged::packed(rows, offsets, ragged_dim, longest);
}

Tensor ragged_reference(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& query_offsets,
                        const Tensor& key_offsets, Size longest_query, Size longest_key, double scale) {
  const Tensor shape = ragged_shape(query, key, value, query_offsets, key_offsets, longest_query, longest_key);
  const Tensor result = attend_with_padding(sequences_of(query, query_offsets, longest_query),
                                            sequences_of(key, key_offsets, longest_key), unsqueeze(value, 0), scale);
  return in_layout(select(result, 0, 0), shape.geometry());
}

const Family family("ragged_attention", [](Library& library) {
  library
      .contraction(
          "relight::ragged_attention(Tensor query, Tensor key, Tensor value, Tensor query_offsets, Tensor key_offsets, "
          "int longest_query, int longest_key, float scale) -> Tensor",
          ragged_shape, ragged_reference)
      .is(Primitive::RaggedAttention);
});

}  // namespace

Tensor attend(const Ragged& query, const Ragged& key, const Tensor& value, double scale) {
  const Tensor shape = attention_shape(query.values, key.values, value);
  if (query.longest == 0 || key.longest == 0) return full(shape.sizes(), 0, shape.dtype());
  if (query.is_padded) return attend_with_padding(query, key, value, scale);
  const auto rows = [](const Tensor& values) { return select(values, 0, 0); };
  return unsqueeze(call<"relight::ragged_attention">(rows(query.values), rows(key.values), rows(value), query.bounds,
                                                     key.bounds, query.longest, key.longest, scale),
                   0);
}

}  // namespace relight::nested
