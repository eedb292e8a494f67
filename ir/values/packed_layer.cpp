#include "ir/values/packed_layer.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/values/quantizer.h"

namespace relight {
namespace {

constexpr std::string_view prefix = "__torch__.torch.classes.";

/// The names are in the order of `PackedClass`.
constexpr std::array<std::string_view, 8> names{"quantized.LinearPackedParamsBase",
                                                "quantized.Conv2dPackedParamsBase",
                                                "quantized.Conv3dPackedParamsBase",
                                                "quantized.EmbeddingPackedParamsBase",
                                                "rnn.CellParamsBase",
                                                "xnnpack.LinearOpContext",
                                                "xnnpack.Conv2dOpContext",
                                                "xnnpack.TransposeConv2dOpContext"};

std::shared_ptr<const ClassType> define(PackedClass packed) {
  const QualifiedName name(fmt::format("{}{}", prefix, names[static_cast<size_t>(packed)]));
  const auto type = std::make_shared<ClassType>(TypeKind::Class, name, false);
  const auto add = [&](std::initializer_list<const char*> attributes) {
    for (const char* attribute : attributes) type->add_attribute({attribute, Type::of(TypeKind::Any)});
  };
  if (packed == PackedClass::Cell) {
    add({"from_input", "from_hidden", "reduces_range"});
  } else {
    add({"weight", "bias", "stride", "padding", "output_padding", "dilation", "groups", "is_transposed", "lowest",
         "highest", "sums"});
  }
  return type;
}

IValue instance(PackedClass packed, std::vector<IValue> slots) {
  const auto object = std::make_shared<Object>(type_of(packed));
  object->slots = std::move(slots);
  return object;
}

int64_t spatial_rank(PackedClass packed) {
  using enum PackedClass;
  if (packed == Conv3d) return 3;
  return packed == Conv2d || packed == MobileConv2d || packed == MobileTransposedConv2d ? 2 : 0;
}

bool suits_integer_kernels(const Tensor& weight) {
  if (!weight.is_quantized() || weight.dtype() != DType::Char) return false;
  const Quantizer& quantizer = quantizer_of(weight);
  if (quantizer.scheme() != QuantizationScheme::PerChannel)
    return !quantizer.is_per_channel() && quantizer.zero_point == 0;
  const std::span zero_points(quantizer.zero_points.data<int64_t>(), quantizer.zero_points.numel());
  return std::ranges::all_of(zero_points, [](int64_t zero_point) { return zero_point == 0; });
}

Tensor filter_sums(const Tensor& weight) {
  const Tensor sums = Tensor::empty(DType::Int, Dims{weight.size(0)});
  Geometry filter{{weight.sizes().begin() + 1, weight.sizes().end()},
                  {weight.strides().begin() + 1, weight.strides().end()}};
  const bool is_dense = filter.is_dense();
  for (int64_t index = 0; index < weight.size(0); ++index) {
    const int8_t* first = weight.data<int8_t>() + (index * weight.stride(0));
    int64_t sum = is_dense ? std::accumulate(first, first + filter.numel(), int64_t{0}) : 0;
    if (!is_dense) {
      filter.offset = weight.offset() + (index * weight.stride(0));
      for_each_element(weight.view(filter), [&](const std::byte* element) { sum += static_cast<int8_t>(*element); });
    }
    sums.data<int32_t>()[index] = static_cast<int32_t>(sum);
  }
  return sums;
}

}  // namespace

const std::shared_ptr<const ClassType>& type_of(PackedClass packed) {
  static const auto types = [] {
    std::array<std::shared_ptr<const ClassType>, names.size()> all;
    for (size_t i = 0; i < all.size(); ++i) all[i] = define(static_cast<PackedClass>(i));
    return all;
  }();
  return types[static_cast<size_t>(packed)];
}

std::optional<PackedClass> find_packed_class(std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const auto* found = std::ranges::find(names, name.substr(prefix.size()));
  return found == names.end() ? std::nullopt : std::optional(static_cast<PackedClass>(found - names.begin()));
}

PackedLayer PackedLayer::of(const IValue& object) {
  check(is_packed(object) && object.to_object()->type != type_of(PackedClass::Cell), "{} is no packed layer", object);
  const std::vector<IValue>& slots = object.to_object()->slots;
  const auto optional = [](const IValue& value) { return value.is_none() ? Tensor() : value.to_tensor(); };
  return {slots[0].to_tensor(), optional(slots[1]), slots[2].to_dims(), slots[3].to_dims(), slots[4].to_dims(),
          slots[5].to_dims(),   slots[6].to_int(),  slots[7].to_bool(), slots[8],           slots[9],
          optional(slots[10])};
}

IValue PackedLayer::pack(PackedClass packed) const {
  const int64_t rank = spatial_rank(packed);
  check(weight.dim() == rank + 2, "the weight must have {} dimensions, but is {}", rank + 2, weight);
  for (const Dims* setting : {&stride, &padding, &output_padding, &dilation}) {
    check(std::ssize(*setting) == rank, "the weight {} needs {} entries in each setting, but one is {}", weight, rank,
          *setting);
  }
  check(groups > 0 && weight.size(0) % groups == 0, "the weight {} cannot form {} groups", weight, groups);
  const Dims filters{is_transposed ? weight.size(1) * groups : weight.size(0)};
  if (bias.defined()) {
    check(bias.dtype() == DType::Float && bias.sizes() == filters, "the bias {} does not fit the weight {}", bias,
          weight);
  }
  if (weight.is_quantized() && quantizer_of(weight).is_per_channel()) {
    const Quantizer& quantizer = quantizer_of(weight);
    check(quantizer.axis == (is_transposed ? 1 : 0) && quantizer.scales.sizes() == filters,
          "the weight {} must have one scale for each output channel", weight);
  }
  const bool has_sums = !is_transposed && suits_integer_kernels(weight);
  return instance(packed, {weight, bias, stride, padding, output_padding, dilation, groups, is_transposed, lowest,
                           highest, has_sums ? filter_sums(integers_of(weight)) : Tensor()});
}

PackedCell PackedCell::of(const IValue& object) {
  check(object.to_object()->type == type_of(PackedClass::Cell), "{} is no packed cell", object);
  const std::vector<IValue>& slots = object.to_object()->slots;
  return {slots[0], slots[1], slots[2].to_bool()};
}

IValue PackedCell::pack() const {
  for (const IValue* layer : {&from_input, &from_hidden})
    check(layer->to_object()->type == type_of(PackedClass::Linear), "{} is no packed linear layer", *layer);
  return instance(PackedClass::Cell, {from_input, from_hidden, reduces_range});
}

}  // namespace relight
