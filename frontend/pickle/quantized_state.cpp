#include "frontend/pickle/quantized_state.h"

#include <algorithm>
#include <array>

#include "ir/values/packed_layer.h"
#include "ir/values/quantizer.h"

namespace relight {
namespace {

using enum PackedClass;

constexpr std::array<std::pair<std::string_view, QuantizationScheme>, 3> schemes{{
    {"torch.per_tensor_affine", QuantizationScheme::PerTensor},
    {"torch.per_channel_affine", QuantizationScheme::PerChannel},
    {"torch.per_channel_affine_float_qparams", QuantizationScheme::PerChannelFloat},
}};

const IValue& part(const IValue& state, size_t index) {
  check(index < state.items().size(), "the state of a quantized tensor or layer has too few parts");
  return state.items()[index];
}

Tensor optional_tensor(const IValue& value) { return value.is_none() ? Tensor() : value.to_tensor(); }

IValue list_of(TypeKind kind, std::vector<IValue> items = {}) { return IValue::list(Type::of(kind), std::move(items)); }

/// The integers in a tensor, or in a list of integers or of tensors.
Dims integers_in(const IValue& value) {
  Dims all;
  for (const IValue& item : value.is_tensor() ? as_args(value) : Args(value.items())) {
    if (item.is_number()) all.push_back(item.to_int());
    if (!item.is_tensor()) continue;
    const Tensor& tensor = item.to_tensor();
    check(tensor.numel() <= tensor.storage()->bytes(), "{} holds no settings of a layer", tensor);
    for_each_element(tensor, [&](const std::byte* at) { all.push_back(Scalar::load(at, tensor.dtype()).to_int()); });
  }
  return all;
}

/// `settings` is the spatial rank; the stride, padding, dilation and output padding; the groups; and flags.
PackedLayer convolution_of(const IValue& weight, const IValue& bias, const Dims& settings) {
  const int64_t rank = (std::ssize(settings) - 3) / 4;
  check(settings.size() % 4 == 3 && settings[0] == rank, "{} are not the settings of a convolution", settings);
  const auto setting = [&](int64_t index) {
    return Dims(settings.begin() + 1 + (index * rank), settings.begin() + 1 + ((index + 1) * rank));
  };
  return {.weight = weight.to_tensor(),
          .bias = optional_tensor(bias),
          .stride = setting(0),
          .padding = setting(1),
          .output_padding = setting(3),
          .dilation = setting(2),
          .groups = settings[settings.size() - 2],
          .is_transposed = (settings.back() & 1) != 0};
}

PackedLayer read_convolution(const IValue& state) {
  const IValue& version = part(state, 0);
  if (identical(version, 3))
    return convolution_of(part(part(state, 2), 1), part(part(state, 2), 2), integers_in(part(state, 1)));
  if (identical(version, "2")) {
    const IValue bias = part(state, 2).items().empty() ? IValue() : part(part(state, 2), 0);
    return convolution_of(part(part(state, 1), 1), bias, integers_in(part(part(state, 1), 0)));
  }
  if (!version.is_tensor())
    fail(ErrorKind::Unsupported, "packed convolutions of version {} are not supported", version);
  const Dims groups = integers_in(part(state, 5));
  check(groups.size() == 1, "{} is no number of groups", groups);
  const Dims stride = integers_in(part(state, 2));
  return {.weight = version.to_tensor(),
          .bias = optional_tensor(part(state, 1)),
          .stride = stride,
          .padding = integers_in(part(state, 3)),
          .output_padding = Dims(stride.size(), 0),
          .dilation = integers_in(part(state, 4)),
          .groups = groups[0]};
}

IValue convolution_state(const PackedLayer& layer) {
  Dims settings{std::ssize(layer.stride)};
  for (const Dims* setting : {&layer.stride, &layer.padding, &layer.dilation, &layer.output_padding})
    settings.insert(settings.end(), setting->begin(), setting->end());
  settings.insert(settings.end(), {layer.groups, int64_t{layer.is_transposed}});
  const IValue none;
  const TypePtr optional = Type::optional(Type::of(TypeKind::Tensor));
  return IValue::tuple({3, settings, IValue::list(optional, {none, layer.weight, layer.bias})});
}

/// The state is the weight and the bias, a convolution's settings in the order of its arguments, and the bounds.
PackedLayer read_mobile(PackedClass packed, const IValue& state) {
  size_t count = 0;
  const auto next = [&]() -> const IValue& { return part(state, count++); };
  PackedLayer layer{.weight = next().to_tensor(), .bias = optional_tensor(next())};
  if (packed != MobileLinear) {
    layer.is_transposed = packed == MobileTransposedConv2d;
    layer.stride = next().to_dims();
    layer.padding = next().to_dims();
    layer.output_padding = layer.is_transposed ? next().to_dims() : Dims{0, 0};
    layer.dilation = next().to_dims();
    layer.groups = next().to_int();
    for (Dims* setting : {&layer.stride, &layer.padding, &layer.output_padding, &layer.dilation}) {
      if (setting->size() == 1) *setting = Dims(2, setting->front());
    }
  }
  layer.lowest = next();
  layer.highest = next();
  return layer;
}

IValue mobile_state(PackedClass packed, const PackedLayer& layer) {
  std::vector<IValue> state{layer.weight, layer.bias};
  if (packed != MobileLinear) state.insert(state.end(), {layer.stride, layer.padding});
  if (layer.is_transposed) state.emplace_back(layer.output_padding);
  if (packed != MobileLinear) state.insert(state.end(), {layer.dilation, layer.groups});
  state.insert(state.end(), {layer.lowest, layer.highest});
  return IValue::tuple(std::move(state));
}

/// In the oldest kind of cell, a layer is a matrix of integers with a scale, a zero point and a bias. `index` is 0 for
/// the input's layer, and 1 for the hidden state's.
IValue read_fbgemm_layer(const IValue& state, size_t index) {
  const Quantizer quantizer{QuantizedType::QInt8, part(part(state, 2), index).to_double(),
                            part(part(state, 3), index).to_int()};
  const IValue& tensors = part(state, 1);
  return PackedLayer{as_quantized(part(tensors, index).to_tensor(), quantizer), part(tensors, index + 2).to_tensor()}
      .pack(Linear);
}

/// The state is a kind, and lists of tensors, floats, integers and packed layers.
PackedCell read_cell(const IValue& state) {
  const std::string& kind = part(state, 0).to_str();
  if (kind == "quantized") return {read_fbgemm_layer(state, 0), read_fbgemm_layer(state, 1)};
  if (kind != "quantized_dynamic" && kind != "quantized_fp16")
    fail(ErrorKind::Unsupported, "recurrent cells that are packed as '{}' are not supported", kind);
  const Dims flags = part(state, 3).to_dims();
  return {part(part(state, 4), 0), part(part(state, 4), 1), !flags.empty() && flags[0] != 0};
}

IValue cell_state(const PackedCell& cell) {
  const IValue layers = IValue::list(type_of(Linear), {cell.from_input, cell.from_hidden});
  const IValue floats = list_of(TypeKind::Float);
  if (!PackedLayer::of(cell.from_input).weight.is_quantized())
    return IValue::tuple({"quantized_fp16", list_of(TypeKind::Tensor), floats, Dims(), layers});
  std::vector<Tensor> biases;  // PyTorch needs two tensors here, but adds those of the layers.
  for (const IValue& layer : layers.items()) {
    const Tensor bias = PackedLayer::of(layer).bias;
    biases.push_back(bias.defined() ? bias : Tensor::empty(DType::Float, Dims{0}));
  }
  return IValue::tuple({"quantized_dynamic", biases, floats, Dims{int64_t{cell.reduces_range}}, layers});
}

IValue restored(PackedClass packed, const IValue& state) {
  switch (packed) {
    case Linear: return PackedLayer{part(state, 0).to_tensor(), optional_tensor(part(state, 1))}.pack(packed);
    case Conv2d:
    case Conv3d: return read_convolution(state).pack(packed);
    case Embedding: return PackedLayer{part(part(state, 1), 0).to_tensor()}.pack(packed);
    case Cell: return read_cell(state).pack();
    default: return read_mobile(packed, state).pack(packed);
  }
}

}  // namespace

std::optional<int64_t> quantized_global(std::string_view name) {
  for (const auto& [global, scheme] : schemes) {
    if (name == global) return static_cast<int64_t>(scheme);
  }
  for (const QuantizedTypeInfo& row : all_quantized_types()) {
    if (name == fmt::format("torch.{}Storage", row.name)) return static_cast<int64_t>(row.type);
  }
  return std::nullopt;
}

std::pair<std::string, std::vector<IValue>> quantizer_state(const Tensor& tensor) {
  const Quantizer& quantizer = quantizer_of(tensor);
  const std::string global(
      std::ranges::find(schemes, quantizer.scheme(), [](const auto& row) { return row.second; })->first);
  if (!quantizer.is_per_channel()) return {global, {quantizer.scale, quantizer.zero_point}};
  return {global, {quantizer.scales, quantizer.zero_points, quantizer.axis}};
}

std::optional<Tensor> quantized_record(const std::shared_ptr<Storage>& record, int64_t code) {
  const QuantizedTypeInfo* type = find_quantized_type(code);
  if (!type) return std::nullopt;
  Tensor integers(record, type->integers, Geometry::contiguous({record->bytes() / size_of(type->integers)}));
  if (type->type == QuantizedType::QUInt4x2) {
    integers = Tensor::empty(DType::Byte, Dims{2 * record->bytes()});
    for (int64_t i = 0; i < integers.numel(); ++i)
      integers.bytes()[i] = (record->data()[i / 2] >> (i % 2 * 4)) & std::byte{15};
  }
  return as_quantized(integers, {type->type});
}

std::shared_ptr<Storage> record_of(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = tensor.storage();
  if (quantizer_of(tensor).type != QuantizedType::QUInt4x2) return storage;
  const std::shared_ptr<Storage> record = Storage::allocate(ceil_div(storage->bytes(), 2));
  std::fill_n(record->data(), record->bytes(), std::byte{0});
  for (int64_t i = 0; i < storage->bytes(); ++i) record->data()[i / 2] |= storage->data()[i] << (i % 2 * 4);
  return record;
}

IValue rebuild_quantized(Args args) {
  constexpr size_t quantizer_argument = 4;
  check(args.size() > quantizer_argument, "a quantized tensor has too few arguments");
  const Tensor& record = args[0].to_tensor();
  const IValue& state = args[quantizer_argument];
  Quantizer quantizer{quantizer_of(record).type};
  if (part(state, 0).to_int() == static_cast<int64_t>(QuantizationScheme::PerTensor)) {
    quantizer.scale = part(state, 1).to_double();
    quantizer.zero_point = part(state, 2).to_int();
  } else {
    quantizer.scales = part(state, 1).to_tensor();
    quantizer.zero_points = part(state, 2).to_tensor();
    quantizer.axis = part(state, 3).to_int();
  }
  return as_quantized(integers_of(record).view({args[2].to_dims(), args[3].to_dims(), args[1].to_int()}), quantizer);
}

void restore_packed(Object& object, const IValue& state) {
  object.slots = restored(find_packed_class(object.type->name()).value(), state).to_object()->slots;
}

IValue packed_state(const IValue& object) {
  const PackedClass packed = find_packed_class(object.to_object()->type->name()).value();
  if (packed == Cell) return cell_state(PackedCell::of(object));
  const PackedLayer layer = PackedLayer::of(object);
  switch (packed) {
    case Linear: return IValue::tuple({layer.weight, layer.bias});
    case Conv2d:
    case Conv3d: return convolution_state(layer);
    case Embedding: {
      const int64_t bits = quantizer_of(layer.weight).type == QuantizedType::QUInt4x2 ? 4 : 8;
      return IValue::tuple({1, std::vector{layer.weight}, list_of(TypeKind::Float), Dims{bits}});
    }
    default: return mobile_state(packed, layer);
  }
}

}  // namespace relight
