#include "api/triton/array.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "runtime/ops/functional.h"

namespace relight::triton {
namespace {

struct TypeName {
  DataType type;
  std::string_view name;
  std::optional<DType> dtype;
};

constexpr auto type_names = std::to_array<TypeName>({
    {DataType::Bool, "TYPE_BOOL", DType::Bool},
    {DataType::UInt8, "TYPE_UINT8", DType::Byte},
    {DataType::UInt16, "TYPE_UINT16", DType::UInt16},
    {DataType::UInt32, "TYPE_UINT32", DType::UInt32},
    {DataType::UInt64, "TYPE_UINT64", DType::UInt64},
    {DataType::Int8, "TYPE_INT8", DType::Char},
    {DataType::Int16, "TYPE_INT16", DType::Short},
    {DataType::Int32, "TYPE_INT32", DType::Int},
    {DataType::Int64, "TYPE_INT64", DType::Long},
    {DataType::Fp16, "TYPE_FP16", DType::Half},
    {DataType::Fp32, "TYPE_FP32", DType::Float},
    {DataType::Fp64, "TYPE_FP64", DType::Double},
    {DataType::Bf16, "TYPE_BF16", DType::BFloat16},
    {DataType::Bytes, "TYPE_STRING", std::nullopt},
});

template <class Key, class Member>
const TypeName& find_type(const Key& key, Member TypeName::* member, const auto& shown) {
  const auto* const found = std::ranges::find(type_names, key, member);
  if (found == type_names.end()) fail(ErrorKind::Unsupported, "the element type {} has no counterpart", shown);
  return *found;
}

const TypeName& row_of(DataType type) { return find_type(type, &TypeName::type, static_cast<int>(type)); }

IValue string_list(std::vector<IValue> strings) { return IValue::list(Type::of(TypeKind::String), std::move(strings)); }

IValue decode_strings(std::string_view bytes, int64_t count) {
  std::vector<IValue> strings;
  for (uint32_t length = 0; bytes.size() >= sizeof length; bytes.remove_prefix(sizeof length + length)) {
    std::memcpy(&length, bytes.data(), sizeof length);
    if (bytes.size() - sizeof length < length) break;
    strings.emplace_back(std::string(bytes.substr(sizeof length, length)));
  }
  if (!bytes.empty() || std::ssize(strings) != count) fail(ErrorKind::Usage, "its bytes are not {} strings", count);
  return string_list(std::move(strings));
}

}  // namespace

DataType parse_data_type(std::string_view name) { return find_type(name, &TypeName::name, name).type; }

std::string_view to_string(DataType type) { return row_of(type).name; }

DType dtype_of(DataType type) { return row_of(type).dtype.value(); }

Array Array::of(const IValue& value) {
  if (value.is_dense_tensor())
    return {value.to_tensor().sizes(), view(contiguous(value.to_tensor()), {value.to_tensor().numel()})};
  if (!has_type(value, *Type::list(Type::of(TypeKind::String))))
    fail(ErrorKind::Usage, "it must be a dense tensor or a list of strings, but is {}", annotation(*value.type()));
  return {{std::ssize(value.items())}, value};
}

Array Array::decode(DataType type, Dims shape, std::span<const std::string_view> buffers) {
  const int64_t count = numel(shape);
  if (type == DataType::Bytes)
    return {std::move(shape), decode_strings(fmt::format("{}", fmt::join(buffers, "")), count)};
  const size_t bytes = std::transform_reduce(buffers.begin(), buffers.end(), size_t{0}, std::plus(),
                                             std::mem_fn(&std::string_view::size));
  const DType dtype = dtype_of(type);
  if (bytes % size_of(dtype) != 0 || std::cmp_not_equal(bytes / size_of(dtype), count))
    fail(ErrorKind::Usage, "its {} bytes are not {} elements of {}", bytes, count, to_string(type));
  const Tensor elements = Tensor::empty(dtype, Dims{count});
  char* next = elements.data<char>();
  for (const std::string_view buffer : buffers) next = std::ranges::copy(buffer, next).out;
  // A client may send any byte for true, and generated code takes a bool to be 0 or 1.
  if (dtype == DType::Bool) std::replace_if(elements.data<char>(), next, std::identity(), 1);
  return {std::move(shape), elements};
}

Array Array::join(std::span<const Array> parts, Dims shape) {
  if (parts.size() == 1) return {std::move(shape), parts[0].elements};
  std::vector<IValue> all;
  for (const Array& part : parts) {
    const Args items = part.elements.is_tensor() ? as_args(part.elements) : Args(part.elements.items());
    all.insert(all.end(), items.begin(), items.end());
  }
  if (!parts[0].elements.is_tensor()) return {std::move(shape), string_list(std::move(all))};
  return {std::move(shape), cat(unbox<Tensors>(IValue::tuple(std::move(all))), 0)};
}

DataType Array::type() const {
  if (!elements.is_tensor()) return DataType::Bytes;
  const DType dtype = elements.to_tensor().dtype();
  return find_type(dtype, &TypeName::dtype, dtype).type;
}

Array Array::piece(int64_t first, Dims part) const {
  const int64_t count = numel(part);
  if (first + count > numel(shape)) fail(ErrorKind::Usage, "its sizes {} hold too little for the requests", shape);
  if (elements.is_tensor()) return {std::move(part), narrow(elements.to_tensor(), 0, first, count)};
  const auto begin = elements.items().begin() + first;
  return {std::move(part), string_list({begin, begin + count})};
}

IValue Array::as_argument() const {
  return elements.is_tensor() ? IValue(view(elements.to_tensor(), shape)) : string_list(elements.items());
}

std::string_view Array::encode(std::string& scratch) const {
  if (elements.is_tensor()) {
    const Tensor& tensor = elements.to_tensor();
    return {tensor.data<char>(), static_cast<size_t>(int64_t{tensor.numel()} * size_of(tensor.dtype()))};
  }
  for (const IValue& item : elements.items()) {
    const auto length = static_cast<uint32_t>(item.to_str().size());
    scratch.append(reinterpret_cast<const char*>(&length), sizeof length).append(item.to_str());
  }
  return scratch;
}

}  // namespace relight::triton
