#include "api/c/tensors.h"

#include <algorithm>
#include <cstring>

#include "api/c/errors.h"
#include "ir/support/limits.h"
#include "runtime/ops/functional.h"

namespace relight::c {
namespace {

constexpr bool agree(relight_dtype code, DType dtype) { return code == static_cast<relight_dtype>(dtype); }
static_assert(agree(RELIGHT_UINT8, DType::Byte) && agree(RELIGHT_INT8, DType::Char) &&
              agree(RELIGHT_INT16, DType::Short) && agree(RELIGHT_INT32, DType::Int) &&
              agree(RELIGHT_INT64, DType::Long) && agree(RELIGHT_FLOAT16, DType::Half) &&
              agree(RELIGHT_FLOAT32, DType::Float) && agree(RELIGHT_FLOAT64, DType::Double) &&
              agree(RELIGHT_COMPLEX64, DType::ComplexFloat) && agree(RELIGHT_COMPLEX128, DType::ComplexDouble) &&
              agree(RELIGHT_BOOL, DType::Bool) && agree(RELIGHT_BFLOAT16, DType::BFloat16));

Dims dims_of(const int64_t* first, size_t rank, std::string_view name) {
  const std::span<const int64_t> dims = array_of(first, rank, name);
  return {dims.begin(), dims.end()};
}

Geometry geometry_of(const relight_tensor& description) {
  const Dims sizes = dims_of(description.sizes, description.rank, "sizes");
  numel(sizes);  // Refuses sizes that are negative or overflow.
  if (!description.strides) return Geometry::contiguous(sizes);
  const Dims strides = dims_of(description.strides, description.rank, "strides");
  if (std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; }))
    fail("the strides {} run backwards", strides);
  return {sizes, strides};
}

Tensor tensor_over(const relight_tensor& description) {
  const DType dtype = dtype_from_code(description.dtype);
  Geometry geometry = geometry_of(description);
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(int64_t{geometry.span()}, size_of(dtype), &bytes),
        "the sizes {} and strides {} overflow", geometry.sizes, geometry.strides);
  const int64_t alignment = size_of(real_type(dtype));
  check(reinterpret_cast<uintptr_t>(description.data) % alignment == 0, "'data' is not aligned to {} bytes", alignment);
  check(!description.requires_grad || !is_integral(dtype), "a tensor of {} cannot require a gradient",
        info(dtype).python_name);

  std::shared_ptr<Storage> storage =
      bytes == 0
          ? Storage::allocate(0)
          : std::make_shared<Storage>(static_cast<std::byte*>(required(description.data, "data")), bytes, nullptr);
  Tensor tensor(std::move(storage), dtype, std::move(geometry));
  tensor.set_requires_grad(description.requires_grad);
  return tensor;
}

void collect_tensors(const IValue& value, std::vector<Tensor>& tensors) {
  if (value.is_tensor()) {
    tensors.push_back(value.to_tensor());
  } else if (value.is(IValue::Kind::List) || value.is(IValue::Kind::Tuple)) {
    const Nested nested;
    for (const IValue& item : value.items()) collect_tensors(item, tensors);
  } else if (value.is(IValue::Kind::Dict)) {
    const Nested nested;
    for (const auto& [key, item] : value.to_dict().entries()) collect_tensors(item, tensors);
  }
}

void check_fit(const Tensor& output, const Tensor& source, size_t index) {
  if (source.is_wrapper()) fail(ErrorKind::Unsupported, "outputs[{}] is dense, and cannot take {}", index, source);
  if (output.dtype() != source.dtype() || output.sizes() != source.sizes()) {
    fail(ErrorKind::Usage, "outputs[{}] is {} {}, but the tensor for it is {} {}", index,
         info(output.dtype()).python_name, output.sizes(), info(source.dtype()).python_name, source.sizes());
  }
  for (int64_t dim = 0; dim < output.dim() && output.numel() > 0; ++dim) {
    if (output.size(dim) > 1 && output.stride(dim) == 0)
      fail(ErrorKind::Usage, "outputs[{}] has the strides {}, so its elements overlap", index, output.strides());
  }
}

void copy_elements(const Tensor& output, const Tensor& source) {
  if (output.numel() == 0) return;
  if (output.geometry().is_dense() && output.geometry().is_equivalent({source.sizes(), source.strides()})) {
    std::memcpy(output.bytes(), source.bytes(), output.numel() * size_of(output.dtype()));
  } else {
    copy_(output, source);
  }
}

}  // namespace

Tensor borrow(const relight_tensor& description) {
  try {
    return tensor_over(description);
  } catch (const Error& error) {  // Tensors take a wrong geometry for the model's fault.
    fail(ErrorKind::Usage, "{}", error.message());
  }
}

std::vector<Tensor> borrow_all(const relight_tensor* descriptions, size_t count, std::string_view name) {
  std::vector<Tensor> tensors;
  for (const relight_tensor& description : array_of(descriptions, count, name)) {
    try {
      tensors.push_back(borrow(description));
    } catch (Error& error) {
      error.add_subject(fmt::format("{}[{}]", name, tensors.size()));
      throw;
    }
  }
  return tensors;
}

relight_tensor describe(const Tensor& tensor) {
  return {.data = tensor.bytes(),
          .dtype = static_cast<relight_dtype>(tensor.dtype()),
          .rank = tensor.sizes().size(),
          .sizes = as_integers(tensor.sizes()).data(),
          .strides = as_integers(tensor.strides()).data(),
          .requires_grad = tensor.requires_grad()};
}

void copy_tensors(const IValue& value, std::span<const Tensor> outputs) {
  std::vector<Tensor> sources;
  collect_tensors(value, sources);
  if (sources.size() != outputs.size())
    fail(ErrorKind::Usage, "the number of outputs is {}, but that of tensors is {}", outputs.size(), sources.size());
  for (size_t i = 0; i < outputs.size(); ++i) check_fit(outputs[i], sources[i], i);
  for (Tensor& source : sources) {
    if (std::ranges::any_of(outputs, [&](const Tensor& output) { return spans_overlap(output, source); }))
      source = clone(source);
  }
  for (size_t i = 0; i < outputs.size(); ++i) copy_elements(outputs[i], sources[i]);
}

}  // namespace relight::c
