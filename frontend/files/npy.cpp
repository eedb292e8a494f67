#include "frontend/files/npy.h"

#include <algorithm>
#include <cstring>

#include "frontend/files/file.h"
#include "frontend/files/zip.h"
#include "ir/schema/scanner.h"
#include "ir/types/dtype_traits.h"

namespace relight {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view extension = ".npy";
constexpr int64_t header_alignment = 64;

/// Returns NumPy's letter for the kind of number and its size in bytes, such as `f4`.
std::string type_code(DType dtype) {
  const char letter = is_unsigned(dtype) ? 'u' : std::string_view("bifc")[static_cast<size_t>(category(dtype))];
  return fmt::format("{}{}", letter, size_of(dtype));
}

DType dtype_of(std::string_view description) {
  for (const DTypeInfo& row : all_dtypes()) {
    if (numpy_type(row.dtype) == row.dtype && description.ends_with(type_code(row.dtype))) return row.dtype;
  }
  fail(ErrorKind::File, "its elements are '{}', which a tensor cannot hold", description);
}

}  // namespace

Tensor read_npy(std::string_view bytes) {
  const auto take = [&](size_t count) {
    if (count > bytes.size()) fail(ErrorKind::File, "the .npy data is truncated");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  if (!bytes.starts_with(magic)) fail(ErrorKind::File, "it is not in NumPy's .npy format");
  const bool is_version_1 = take(magic.size() + 2)[magic.size()] == 1;
  const std::string_view length_bytes = take(is_version_1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());

  std::string text(take(length));
  std::erase(text, 'L');  // Python 2 wrote sizes as `3L`. No key and no type of a tensor has that letter.
  Scanner scanner(std::make_shared<Source>(Source{"<npy header>", std::move(text)}));
  const IValue header = scanner.literal(*Type::of(TypeKind::Any));
  const auto field = [&](const char* name, IValue::Kind kind) {
    const IValue* value = header.is(IValue::Kind::Dict) ? header.to_dict().find(name) : nullptr;
    if (!value || !value->is(kind)) fail(ErrorKind::File, "the .npy header has no plain '{}'", name);
    return *value;
  };
  const std::string description = field("descr", IValue::Kind::String).to_str();
  const DType dtype = dtype_of(description);
  const Dims sizes = field("shape", IValue::Kind::Tuple).to_dims();
  Dims order = identity_order(std::ssize(sizes));
  if (field("fortran_order", IValue::Kind::Bool).to_bool()) std::ranges::reverse(order);

  const Geometry geometry = Geometry::dense(sizes, order);
  const std::shared_ptr<Storage> storage = copy_bytes(take(Tensor::meta(dtype, geometry).storage()->bytes()));
  const int64_t word = size_of(real_type(dtype));
  for (int64_t at = 0; description.starts_with('>') && at < storage->bytes(); at += word) {
    std::reverse(storage->data() + at, storage->data() + at + word);
  }
  return {storage, dtype, geometry};
}

NamedTensors read_npz(const Input& input) {
  const ZipReader zip(input);
  NamedTensors tensors;
  for (const std::string& name : zip.names()) {
    if (name.ends_with(extension)) {
      tensors.emplace_back(name.substr(0, name.size() - extension.size()), read_npy(text_of(*zip.read(name))));
    }
  }
  return tensors;
}

std::string to_npy(const Tensor& tensor) {
  const DType dtype = numpy_type(tensor.dtype());
  std::string shape;
  for (const int64_t size : tensor.sizes()) shape += fmt::format("{},", size);
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type_code(dtype), shape);
  const int64_t preamble = std::ssize(magic) + 4;
  header.resize(round_up(preamble + std::ssize(header) + 1, header_alignment) - preamble, ' ');
  header.back() = '\n';

  std::string bytes = std::string(magic) +
                      std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)} +
                      header;
  size_t at = bytes.size();
  bytes.resize(at + tensor.numel() * size_of(dtype));
  for_each_element(tensor, [&](const std::byte* element) {
    Scalar::load(element, tensor.dtype()).store(reinterpret_cast<std::byte*>(&bytes[at]), dtype);
    at += size_of(dtype);
  });
  return bytes;
}

void write_npz(const std::filesystem::path& path, const NamedTensors& tensors) {
  ZipMembers members;
  for (const auto& [name, tensor] : tensors)
    members.emplace_back(name + std::string(extension), copy_bytes(to_npy(tensor)));
  replace_file(path, [&](const std::filesystem::path& target) { return write_zip(target, members); });
}

}  // namespace relight
