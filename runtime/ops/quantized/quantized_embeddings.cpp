#include "runtime/ops/named_arguments.h"
#include "runtime/ops/quantized/quantization.h"

/// Tables with 8, 4 or 2 bits an element, and a scale and a zero point for each row.
namespace relight {
namespace {

Tensor look_up(const IValue& packed, const Tensor& indices) {
  const Tensor table = PackedLayer::of(packed).weight;
  const Quantizer& quantizer = quantizer_of(table);
  check(quantizer.scheme() == QuantizationScheme::PerChannelFloat, "the table needs a float zero point for each row");
  const auto rows_of = [&](const Tensor& matrix) { return call<"aten::embedding">(matrix, indices); };
  Tensor scales = rows_of(unsqueeze(quantizer.scales, 1));
  Tensor shifts = rows_of(unsqueeze(quantizer.zero_points, 1)) * scales;
  if (quantizer.type == QuantizedType::QUInt4x2) {  // PyTorch keeps these two in half precision.
    scales = widen(cast(scales, DType::Half));
    shifts = widen(cast(shifts, DType::Half));
  }
  return (cast(rows_of(integers_of(table)), DType::Float) * scales) - shifts;
}

/// A table as a plain matrix of bytes. Each row holds its integers, lowest bits first, then its scale, and then the
/// value that 0 stands for.
struct RowFormat {
  int64_t bits;

  int64_t per_byte() const { return 8 / bits; }
  int64_t highest() const { return (1 << bits) - 1; }
  /// The type of the two numbers that end a row.
  DType range_type() const { return bits == 8 ? DType::Float : DType::Half; }

  Tensor unpack(const Tensor& rows) const {
    const int64_t ending = 2 * size_of(range_type());
    check(rows.dtype() == DType::Byte && rows.dim() >= 2 && rows.size(-1) >= ending, "{} is no packed table", rows);
    const Tensors parts = split(rows, {rows.size(-1) - ending, ending}, -1);
    const Tensor range = widen(call<"aten::view_copy.dtype">(parts[1], range_type()));
    const Tensor shifted = call<"aten::__rshift__.Tensor">(unsqueeze(parts[0], -1), iota(per_byte()) * bits);
    const Tensor integers = call<"aten::flatten.using_ints">(cast(shifted & highest(), DType::Float), -2);
    return packed((integers * narrow(range, -1, 0, 1)) + narrow(range, -1, 1, 1));
  }

  Tensor pack(const Tensor& weight) const {
    check(is_floating(weight.dtype()) && weight.dim() >= 2 && weight.size(-1) % per_byte() == 0,
          "the rows of {} cannot be packed with {} bits an element", weight, bits);
    const auto stored = [&](const Tensor& number) { return widen(cast(number, range_type())); };
    const Tensor values = cast(weight, DType::Float);
    const Tensor low = stored(amin(values, {-1}));
    const Tensor extent = amax(values, {-1}) - low;
    Tensor scale = stored(extent / highest());
    if (bits < 8) scale = where(scale == 0, 1, scale);
    const Tensor steps = (values - low) * (bits == 8 ? highest() / (extent + 1e-8) : 1 / scale);
    const Tensor integers = cast(call<"aten::clamp">(call<"aten::round">(steps), 0, highest()), DType::Long);
    const Tensor by_byte = unflatten(integers, -1, {weight.size(-1) / per_byte(), per_byte()});
    const Tensor bytes = squeeze(sum(call<"aten::__lshift__.Tensor">(by_byte, iota(per_byte()) * bits), {-1}), {-1});
    const Tensor range = call<"aten::view_copy.dtype">(cast(cat({scale, low}, -1), range_type()), DType::Byte);
    return packed(cat({cast(bytes, DType::Byte), range}, -1));
  }
};

/// PyTorch sums each bag, whatever the mode. `rows_at` looks up a vector of indices.
Tensor sum_bags(const NamedArguments& given, const std::function<Tensor(const Tensor&)>& rows_at) {
  const Tensor indices = given.get("indices");
  Tensor offsets = given.get("offsets");
  check(offsets.defined() ? indices.dim() == 1 : indices.dim() == 2,
        "indices need 1 dimension with offsets, and else 2");
  if (!offsets.defined()) offsets = iota(indices.size(0)) * indices.size(1);

  // A pruned table maps each index to the row that it has now, or to -1. A map of one entry stands for none.
  const Tensor map = given.get("compressed_indices_mapping");
  const bool is_pruned = given.get<bool>("pruned_weights") && map.defined() && map.numel() != 1;
  const Tensor words = reshape(indices, {indices.numel()});
  const Tensor places = is_pruned ? index_select(map, 0, words) : words;
  const Tensor rows =
      is_pruned ? where(unsqueeze(places == -1, 1), 0, rows_at(where(places == -1, 0, places))) : rows_at(places);
  return call<"aten::embedding_bag", Tensors>(rows, iota(indices.numel()), offsets, false, 0, false,
                                              given.get("per_sample_weights"),
                                              given.get<bool>("include_last_offset"))[0];
}

std::string bag_schema(std::string_view name, std::string_view table_type) {
  return fmt::format(
      "quantized::embedding_bag_{}({} weight, Tensor indices, Tensor? offsets=None, bool scale_grad_by_freq=False, int "
      "mode=0, bool pruned_weights=False, Tensor? per_sample_weights=None, Tensor? compressed_indices_mapping=None, "
      "bool "
      "include_last_offset=False) -> Tensor",
      name, table_type);
}

void define_plain_tables(Library& library, const std::string& name, RowFormat format) {
  composite_by_name(
      library,
      fmt::format("quantized::embedding_bag_{}_prepack(Tensor weight{}) -> Tensor", name,
                  format.bits == 8 ? "" : ", bool optimized_qparams=False, int nbins=200, float ratio=0.16"),
      [format](const NamedArguments& given) {
        if (given.get<bool>("optimized_qparams"))
          fail(ErrorKind::Unsupported,
               "the search for the best range is not supported; pack the table before saving it");
        return format.pack(given.get("weight"));
      });
  library.composite(fmt::format("quantized::embedding_bag_{}_unpack(Tensor weight) -> Tensor", name),
                    [format](const Tensor& table) { return format.unpack(table); });
  composite_by_name(library, bag_schema(name + "_rowwise_offsets", "Tensor"), [format](const NamedArguments& given) {
    return sum_bags(
        given, [&](const Tensor& indices) { return format.unpack(call<"aten::embedding">(given.first(), indices)); });
  });
}

const Family family("quantized_embeddings", [](Library& library) {
  const std::string& packed = name_of(PackedClass::Embedding);
  library.builtin(fmt::format("quantized::embedding_bag_prepack(Tensor weight) -> {} W_prepack", packed),
                  [](const Tensor& weight) { return PackedLayer{fixed(weight)}.pack(PackedClass::Embedding); });
  library.builtin(fmt::format("quantized::embedding_bag_unpack({} W_prepack) -> Tensor W_origin", packed),
                  [](const IValue& table) { return clone(PackedLayer::of(table).weight); });
  library
      .composite(
          fmt::format("quantized::embedding_byte({} weight, Tensor indices, bool pruned_weights=False) -> Tensor",
                      packed),
          look_up)
      .also("quantized::embedding_4bit");
  composite_by_name(library, bag_schema("byte", packed), [](const NamedArguments& given) {
    return sum_bags(given, [&](const Tensor& indices) { return look_up(given.first(), indices); });
  }).also("quantized::embedding_bag_4bit");
  define_plain_tables(library, "byte", {8});
  define_plain_tables(library, "4bit", {4});
  define_plain_tables(library, "2bit", {2});
});

}  // namespace
}  // namespace relight
