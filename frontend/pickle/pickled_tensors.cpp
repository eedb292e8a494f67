#include "frontend/pickle/pickled_tensors.h"

#include <map>

#include "frontend/files/file.h"
#include "frontend/files/npy.h"
#include "frontend/pickle/pickled_sparse.h"
#include "frontend/pickle/quantized_state.h"
#include "ir/support/limits.h"

namespace relight {
namespace {

constexpr auto argument = constructor_argument;

/// What a conjugate or negative view stands for. `torch.save` writes the elements as they are stored, and the `marks`.
Tensor resolved(const Tensor& view, const Dict& marks) {
  const bool is_conj = marks.find("conj") != nullptr;
  const double sign = marks.find("neg") ? -1 : 1;
  if (!is_conj && sign > 0) return view;
  const Tensor copy(copy_bytes(text_of(*view.storage())), view.dtype(), view.geometry());
  for_each_element(view, [&](const std::byte* element) {
    const Complex value = sign * Scalar::load(element, view.dtype()).to_complex();
    Scalar(is_conj ? std::conj(value) : value).store(copy.bytes() + (element - view.bytes()), view.dtype());
  });
  return copy;
}

/// `(storage, offset, sizes, strides, requires_grad, hooks, marks)`, where a flat tensor stands for the storage.
IValue rebuild_tensor(Args args) {
  Tensor tensor = argument(args, 0).to_tensor().view(
      {argument(args, 2).to_dims(), argument(args, 3).to_dims(), argument(args, 1).to_int()});
  if (args.size() > 6 && args[6].is(IValue::Kind::Dict) && tensor.has_data())
    tensor = resolved(tensor, args[6].to_dict());
  tensor.set_requires_grad(args.size() > 4 && args[4].to_bool());
  return tensor;
}

/// The same with the element type before the marks, and a storage of bytes. `torch.save` writes the newer types so.
IValue rebuild_untyped_tensor(Args args) {
  constexpr size_t type_position = 6;
  const Tensor& bytes = argument(args, 0).to_tensor();
  const DType dtype = dtype_from_code(argument(args, type_position).to_int());
  std::vector<IValue> typed(args.begin(), args.end());
  typed[0] =
      Tensor(bytes.storage(), dtype, Geometry::contiguous({bytes.storage()->bytes() / size_of(dtype)}), bytes.device());
  typed.erase(typed.begin() + type_position);
  return rebuild_tensor(typed);
}

/// `(tensor, requires_grad, hooks, attributes)`.
IValue rebuild_parameter(Args args) {
  argument(args, 0).to_tensor().set_requires_grad(argument(args, 1).to_bool());
  return args[0];
}

/// `(constructor, class, arguments, attributes)`, as for an `nn.Buffer` or any other tensor that has attributes.
IValue rebuild_from_type(Args args) {
  const Nested nested;
  const PickleConstructor construct = find_tensor_constructor(argument(args, 0).to_str());
  check(construct != nullptr, "it calls something that is no constructor");
  return construct(argument(args, 2).items());
}

/// `(elements, dtype, device, requires_grad)`, for a device such as `xla` whose memory cannot be saved as it is.
IValue rebuild_device_tensor(Args args) {
  const Tensor& saved = argument(args, 0).to_tensor();
  const DType dtype = dtype_from_code(argument(args, 1).to_int());
  Tensor tensor = saved;
  if (saved.dtype() != dtype) {  // NumPy has no bfloat16.
    check(saved.has_data() && saved.geometry().is_dense(), "a tensor's elements are not of its type");
    tensor = Tensor::empty(dtype, saved.sizes());
    int64_t index = 0;
    for_each_element(saved, [&](const std::byte* element) {
      Scalar::load(element, saved.dtype()).store(tensor.bytes() + (index++ * size_of(dtype)), dtype);
    });
  }
  tensor.set_requires_grad(argument(args, 3).to_bool());
  return tensor;
}

/// `(text, "latin1")`, which is how protocol 2 spells bytes: each is a character, and so one or two bytes of UTF-8.
IValue encode_latin1(Args args) {
  const std::string& text = argument(args, 0).to_str();
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<uint8_t>(text[i]);
    const bool is_pair = lead >= 0x80 && i + 1 < text.size();
    bytes += static_cast<char>(is_pair ? (lead << 6) | (text[++i] & 0x3F) : lead);
  }
  return bytes;
}

const std::map<std::string_view, PickleConstructor>& constructors() {
  constexpr PickleConstructor empty_array = [](Args) -> IValue { return Tensor::empty(DType::Byte, Dims{0}); };
  static const std::map<std::string_view, PickleConstructor> all{
      {"torch._utils._rebuild_tensor", rebuild_tensor},
      {"torch._utils._rebuild_tensor_v2", rebuild_tensor},
      {"torch._utils._rebuild_tensor_v3", rebuild_untyped_tensor},
      {"torch._utils._rebuild_qtensor", rebuild_quantized},
      {sparse_constructor, rebuild_sparse},
      {"torch.serialization._get_layout", layout_from_name},
      {"torch._utils._rebuild_parameter", rebuild_parameter},
      {"torch._utils._rebuild_parameter_with_state", rebuild_parameter},
      {"torch._tensor._rebuild_from_type", rebuild_from_type},
      {"torch._tensor._rebuild_from_type_v2", rebuild_from_type},
      {"torch.tensor._rebuild_from_type", rebuild_from_type},
      {"torch._utils._rebuild_device_tensor_from_cpu_tensor", rebuild_device_tensor},
      {"torch._utils._rebuild_device_tensor_from_numpy", rebuild_device_tensor},
      {"torch._utils._rebuild_xla_tensor", rebuild_device_tensor},
      {"torch._utils._rebuild_mlc_tensor", rebuild_device_tensor},
      {"torch._utils._rebuild_meta_tensor_no_storage", [](Args) -> IValue { refuse_meta_tensor(); }},
      // Its arguments name the class, and so the unpickler refuses that before it gets here.
      {"torch._utils._rebuild_wrapper_subclass", [](Args) -> IValue { fail("it holds a tensor subclass"); }},
      {"numpy.core.multiarray._reconstruct", empty_array},
      {"numpy._core.multiarray._reconstruct", empty_array},
      {"numpy.dtype", [](Args args) -> IValue { return argument(args, 0).to_str(); }},
      {"_codecs.encode", encode_latin1},
      {"__builtin__.bytes", [](Args) -> IValue { return std::string(); }},
  };
  return all;
}

/// The bytes of a `.npy` file, from the state `(version, shape, element type, is_fortran, elements)` of an array.
std::string as_npy(Args state) {
  std::string shape;
  for (const int64_t size : argument(state, 1).to_dims()) shape += fmt::format("{},", size);
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': ({})}}",
                  quoted(std::string_view(argument(state, 2).to_str())), argument(state, 3), shape);
  const auto length = static_cast<uint32_t>(header.size());
  return std::string("\x93NUMPY\x02\x00", 8).append(reinterpret_cast<const char*>(&length), sizeof length) + header +
         argument(state, 4).to_str();
}

}  // namespace

const IValue& constructor_argument(Args args, size_t index) {
  check(index < args.size(), "a constructor has too few arguments");
  return args[index];
}

PickleConstructor find_tensor_constructor(std::string_view global) {
  const auto found = constructors().find(global);
  return found == constructors().end() ? nullptr : found->second;
}

bool is_tensor_class(std::string_view global) {
  return global == "torch.Tensor" || global == "torch.nn.parameter.Parameter" || global == "numpy.ndarray";
}

void set_numpy_state(const IValue& object, Args state) {
  if (!object.is_tensor()) {
    check(argument(state, 1).to_str() != ">", "it holds a big-endian array");
    return;
  }
  check(object.to_tensor().numel() == 0, "it fills an array twice");
  object.to_tensor().rebind(read_npy(as_npy(state)));
}

void refuse_meta_tensor() {
  fail(ErrorKind::File, "it holds a tensor of the device meta, which was saved without elements");
}

}  // namespace relight
