#include "api/python/convert.h"

#include <nanobind/ndarray.h>

#include <algorithm>

#include "api/compile/plan_compiler.h"
#include "api/python/numpy_arrays.h"
#include "backends/cuda/boundary.h"
#include "ir/graph/module.h"
#include "ir/support/limits.h"
#include "ir/types/dtype_traits.h"
#include "ir/values/custom_class.h"
#include "ir/values/parts.h"

namespace relight {
namespace {

constexpr int deepest_nesting = 100;
// Streams, as DLPack numbers them.
constexpr int64_t legacy_default_stream = 1;
constexpr int64_t no_stream = -1;

/// The helpers that are easier written in Python.
nb::handle helpers() {
  static nb::handle module;  // Not initialized here, where a thread would wait for another that has let go of the GIL.
  if (!module) module = nb::module_::import_("relight._values").release();
  return module;
}

nb::object helper(const char* name) { return helpers().attr(name); }

nb::dlpack::dtype_code dlpack_code(DType dtype) {
  using enum nb::dlpack::dtype_code;
  constexpr std::array by_category{Bool, Int, Float, Complex};
  switch (dtype) {
    case DType::BFloat16: return Bfloat;
    case DType::Float8E5M2: return Float8_E5M2;
    case DType::Float8E4M3Fn: return Float8_E4M3FN;
    case DType::Float8E5M2Fnuz: return Float8_E5M2FNUZ;
    case DType::Float8E4M3Fnuz: return Float8_E4M3FNUZ;
    case DType::Float8E8M0Fnu: return Float8_E8M0FNU;
    default: return is_unsigned(dtype) ? UInt : by_category[static_cast<size_t>(category(dtype))];
  }
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  return {static_cast<uint8_t>(dlpack_code(dtype)), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

/// `dtype` if NumPy has it, and else integers of the same size.
DType carrier_type(DType dtype) {
  if (numpy_type(dtype) == dtype) return dtype;
  if (is_float8(dtype)) return DType::Char;
  return is_complex(dtype) ? DType::Int : DType::Short;
}

DType dtype_of(nb::dlpack::dtype wanted) {
  for (const DTypeInfo& row : all_dtypes()) {
    if (dlpack_dtype(row.dtype) == wanted) return row.dtype;
  }
  fail(ErrorKind::Usage, "a tensor cannot hold the argument's {}-bit elements; convert them to another dtype",
       wanted.bits);
}

GpuStream torch_stream(Device gpu) {
  return {gpu, PyLong_AsVoidPtr(helper("torch_stream")(static_cast<int>(gpu.index)).ptr())};
}

/// What `object` exports, as a NumPy array whatever its layout, and the type of its elements. The array is of their
/// `carrier_type`. It is absent if `object` exports no elements that DLPack can describe, such as byte-swapped ones.
std::optional<std::pair<nb::object, DType>> exported_array(nb::handle object) {
  const auto array = std::make_shared<nb::ndarray<nb::ro>>();
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(object, writable, false);
  if (is_writable) *array = nb::ndarray<nb::ro>(writable);
  if (!is_writable && !nb::try_cast(object, *array, false)) return std::nullopt;
  if (array->device_type() != nb::device::cpu::value)
    fail(ErrorKind::Unsupported,
         "an argument that is not on the CPU must be writable, aligned and not reversed; pass a copy");
  const DType dtype = dtype_of(array->dtype());
  const Elements elements{const_cast<void*>(array->data()),
                          carrier_type(dtype),
                          {array->shape_ptr(), array->ndim()},
                          {array->stride_ptr(), array->ndim()},
                          is_writable};
  return std::pair(array_over(elements, array), dtype);
}

template <class... Traits>
nb::object export_as(const Tensor& tensor, std::shared_ptr<void> memory) {
  using Owner = std::shared_ptr<void>;
  const nb::capsule owner(new Owner(std::move(memory)), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const boost::container::small_vector<size_t, 6> sizes(tensor.sizes().begin(), tensor.sizes().end());
  const bool is_on_gpu = tensor.storage()->is_on_gpu();
  return nb::ndarray<Traits...>(tensor.address(), sizes.size(), sizes.data(), owner,
                                as_integers(tensor.strides()).data(), dlpack_dtype(tensor.dtype()),
                                is_on_gpu ? nb::device::cuda::value : nb::device::cpu::value,
                                is_on_gpu ? tensor.device().index : 0)
      .cast(nb::rv_policy::reference);
}

/// Exports a tensor on a GPU for work on `stream`.
nb::object export_to(void* stream, StreamLife life, const Tensor& tensor) {
  if (tensor.is_conj() || tensor.is_neg() || tensor.is_quantized()) check_readable(tensor);
  return export_as<nb::array_api>(tensor, lend_to(stream, life, tensor.storage()));
}

/// A name that is looked up for each tensor, and so had better be made and hashed once. It is never freed.
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

bool is_torch_tensor(nb::handle object) {
  static const nb::handle module_name = interned("torch");
  static const nb::handle class_name = interned("Tensor");
  const nb::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), module_name.ptr());
  return torch && nb::isinstance(object, torch.attr(class_name));
}

bool is_parts(nb::handle object) {
  static const nb::handle class_name = interned("Parts");
  return !PyCapsule_CheckExact(object.ptr()) && nb::isinstance(object, helpers().attr(class_name));
}

std::string from_python_string(nb::handle text) {
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) nb::raise_python_error();
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

void check_readable(const Tensor& tensor) {
  if (!tensor.is_plain()) fail(ErrorKind::Unsupported, "Python cannot read a tensor with {}", tensor.keys());
}

nb::object as_dlpack(const Tensor& tensor, nb::handle stream) {
  if (tensor.storage()->is_on_gpu()) {
    const int64_t number = stream.is_none() ? legacy_default_stream : nb::cast<int64_t>(stream);
    if (number == legacy_default_stream || number == no_stream) return export_to(nullptr, StreamLife::Lasting, tensor);
    return export_to(PyLong_AsVoidPtr(nb::int_(number).ptr()), StreamLife::Unknown, tensor);
  }
  check_readable(tensor);
  if (tensor.storage()->is_frozen) return export_as<nb::array_api, nb::ro>(tensor, tensor.storage());
  return export_as<nb::array_api>(tensor, tensor.storage());
}

nb::object dlpack_device(const Tensor& tensor) {
  if (tensor.storage()->is_on_gpu())
    return nb::make_tuple(nb::device::cuda::value, static_cast<int>(tensor.device().index));
  return as_dlpack(tensor).attr("__dlpack_device__")();
}

nb::str to_python_string(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

Tensor Converter::remember(nb::handle object, const Tensor& tensor) {
  return imported_.try_emplace(object.ptr(), nb::borrow(object), tensor).first->second.second;
}

std::optional<Tensor> Converter::try_view(nb::handle object, bool is_from_torch) {
  nb::ndarray<> array;
  if (!nb::try_cast(object, array, false)) return std::nullopt;
  std::optional<GpuStream> stream;
  if (array.device_type() == nb::device::cuda::value) {
    stream = {open_gpu({DeviceType::CUDA, static_cast<int8_t>(array.device_id())})};
    if (is_from_torch) {
      stream = torch_stream_ = torch_stream(stream->gpu);
    } else {
      has_other_gpu_tensor_ = true;
      // Told a stream, the producer has that wait for the elements.
      array = nb::cast<nb::ndarray<>>(object.attr("__dlpack__")(nb::arg("stream") = legacy_default_stream), false);
    }
  } else if (array.device_type() != nb::device::cpu::value) {
    fail(ErrorKind::Unsupported, "an argument is neither on the CPU nor on a CUDA device");
  }
  const DType dtype = dtype_of(array.dtype());
  Geometry geometry{Dims(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                    Dims(array.stride_ptr(), array.stride_ptr() + array.ndim())};
  auto* const data = static_cast<std::byte*>(array.data());
  const bool is_aligned = reinterpret_cast<uintptr_t>(data) % size_of(real_type(dtype)) == 0;
  if (!is_aligned || std::ranges::any_of(geometry.strides, [](int64_t stride) { return stride < 0; }))
    return std::nullopt;
  const int64_t bytes = geometry.span() * size_of(dtype);
  if (!data && bytes > 0) fail(ErrorKind::Usage, "an argument has no memory, as a ZeroTensor has none; pass a copy");
  const auto owner = std::make_shared<nb::ndarray<>>(std::move(array));
  return Tensor(stream ? borrow_from(*stream, data, bytes, owner) : std::make_shared<Storage>(data, bytes, owner),
                dtype, std::move(geometry));
}

std::optional<Tensor> Converter::import_copy(nb::handle object) {
  const auto exported = exported_array(object);
  const nb::object original = exported ? exported->first : nb::borrow(object);
  const nb::object array = copies_.emplace_back(original, helper("viewable_copy")(original)).second;
  std::optional<Tensor> copy = view_of_array(array);
  if (!copy) copy = try_view(array);
  return copy && exported ? Tensor(copy->storage(), exported->second, copy->geometry()) : copy;
}

Tensor Converter::import_tensor(nb::handle object) {
  if (const auto known = imported_.find(object.ptr()); known != imported_.end()) return known->second.second;
  nb::object source = nb::borrow(object);
  bool requires_grad = false;
  const bool is_from_torch = is_torch_tensor(object);
  if (is_from_torch) {
    has_seen_torch_ = true;
    static const nb::handle flag_name = interned("requires_grad");
    static const nb::handle helper_name = interned("plain_torch_tensor");
    requires_grad = nb::cast<bool>(object.attr(flag_name));
    source = helpers().attr(helper_name)(object, requires_grad);
    if (is_parts(source)) return import_wrapper(object, source);
  }
  std::optional<Tensor> tensor = try_view(source, is_from_torch);
  if (!tensor) tensor = import_copy(is_from_torch ? object.attr("detach")() : source);  // A capsule is used up.
  if (!tensor) fail(ErrorKind::Usage, "a tensor cannot hold the elements of this {}", nb::inst_name(object).c_str());
  tensor->set_requires_grad(requires_grad);
  return remember(object, *tensor);
}

IValue Converter::from_python(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (const std::optional<Tensor> view = view_of_array(object)) return remember(object, *view);
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyComplex_Check(raw)) return Complex(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  if (PyUnicode_Check(raw)) return from_python_string(object);
  if (PyLong_Check(raw)) {
    int64_t value = 0;
    if (!nb::try_cast(object, value)) fail(ErrorKind::Usage, "an integer argument does not fit in 64 bits");
    return value;
  }
  if (nb::isinstance<Tensor>(object)) {
    const auto& tensor = nb::cast<const Tensor&>(object);
    has_other_gpu_tensor_ |= tensor.storage()->is_on_gpu();
    return tensor;
  }
  static const nb::handle protocol_name = interned("__dlpack__");
  if ((nb::hasattr(object, protocol_name) && !is_numpy_scalar(object)) || PyMemoryView_Check(raw))
    return import_tensor(object);

  if (++depth_ > deepest_nesting) fail(ErrorKind::Usage, "an argument nests more than {} deep", deepest_nesting);
  const TypePtr& any = Type::of(TypeKind::Any);
  IValue result;
  if (PyTuple_Check(raw) || PyList_Check(raw)) {
    std::vector<IValue> items;
    for (const nb::handle item : object) items.push_back(from_python(item));
    result = PyTuple_Check(raw) ? IValue::tuple(std::move(items)) : IValue::list(any, std::move(items));
  } else if (PyDict_Check(raw)) {
    result = std::make_shared<Dict>(any, any);
    for (const auto [key, item] : nb::borrow<nb::dict>(object))
      result.to_dict().set(from_python(key), from_python(item));
  } else {
    const nb::object simpler = helper("simplify")(object);
    result = is_parts(simpler) ? import_wrapper(object, simpler) : from_python(simpler);
  }
  --depth_;
  return result;
}

nb::object Converter::export_tensor(const Tensor& tensor) const {
  if (wraps(tensor, Parts::Kind::Nested)) return export_nested(tensor);
  if (tensor.is_wrapper()) return export_wrapper(tensor);
  if (tensor.storage()->is_on_gpu()) {
    if (!has_seen_torch_) return nb::cast(tensor, nb::rv_policy::copy);
    const nb::object exported = export_to(torch_stream(tensor.device()).handle, StreamLife::Lasting, tensor);
    return nb::module_::import_("torch").attr("from_dlpack")(exported.attr("__dlpack__")());
  }
  check_readable(tensor);
  if (has_seen_torch_) return export_as<nb::pytorch>(tensor, tensor.storage());
  return numpy_type(tensor.dtype()) != tensor.dtype() ? nb::cast(tensor, nb::rv_policy::copy) : array_over(tensor);
}

nb::object Converter::to_python(const IValue& value) const {
  const auto list_of = [&](const auto& items, auto convert) {
    nb::list list;
    for (const auto& item : items) list.append(convert(item));
    return list;
  };
  const auto values = [&](const std::vector<IValue>& items) {
    const Nested nested;
    return list_of(items, [&](const IValue& item) { return to_python(item); });
  };
  switch (value.kind()) {
    case IValue::Kind::None: return nb::none();
    case IValue::Kind::Bool: return nb::bool_(value.to_bool());
    case IValue::Kind::Int: return nb::int_(value.to_int());
    case IValue::Kind::Float: return nb::float_(value.to_double());
    case IValue::Kind::Complex: {
      const Complex number = value.to_scalar().to_complex();
      return nb::steal(PyComplex_FromDoubles(number.real(), number.imag()));
    }
    case IValue::Kind::String: return to_python_string(value.to_str());
    case IValue::Kind::Device: {
      const nb::str name = to_python_string(to_string(value.to_device()));
      return has_seen_torch_ ? nb::module_::import_("torch").attr("device")(name) : nb::object(name);
    }
    case IValue::Kind::Tensor: return export_tensor(value.to_tensor());
    case IValue::Kind::List: return values(value.items());
    case IValue::Kind::Tuple: {
      const TypePtr& type = value.to_tuple().named_type;
      if (!type) return nb::tuple(values(value.items()));
      const nb::tuple fields(list_of(type->fields(), to_python_string));
      return helper("named_tuple_class")(to_python_string(type->name()), fields)(*values(value.items()));
    }
    case IValue::Kind::Dict: {
      const Nested nested;
      nb::dict dict;
      for (const auto& [key, item] : value.to_dict().entries()) dict[to_python(key)] = to_python(item);
      return dict;
    }
    case IValue::Kind::Enum: {
      const auto& [type, index] = value.to_enum();
      const auto member = [&](const ClassType::Member& each) {
        return nb::make_tuple(to_python_string(each.name), to_python(each.value));
      };
      return helper("enum_class")(to_python_string(type->name()),
                                  nb::tuple(list_of(type->members(), member)))(to_python(type->members()[index].value));
    }
    case IValue::Kind::Object: break;
  }
  const Object& object = *value.to_object();
  if (is_custom(value)) fail(ErrorKind::Unsupported, "Python cannot hold {}, whose class is written in C++", value);
  const auto name = [](const ClassType::Attribute& attribute) { return to_python_string(attribute.name); };
  return helper("record")(list_of(object.type->attributes(), name), values(object.slots));
}

void Converter::write_back() const {
  for (const auto& [original, copy] : copies_) helper("write_back")(original, copy);
  write_back_wrappers();
}

}  // namespace relight
