#include "api/python/numpy_arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <array>

namespace relight {
namespace {

namespace nb = nanobind;

struct ElementType {
  DType dtype;
  int number;
};

constexpr auto element_types = std::to_array<ElementType>({{DType::Float, NPY_FLOAT32},
                                                           {DType::Long, NPY_INT64},
                                                           {DType::Double, NPY_FLOAT64},
                                                           {DType::Bool, NPY_BOOL},
                                                           {DType::Int, NPY_INT32},
                                                           {DType::Short, NPY_INT16},
                                                           {DType::Char, NPY_INT8},
                                                           {DType::Byte, NPY_UINT8},
                                                           {DType::UInt16, NPY_UINT16},
                                                           {DType::UInt32, NPY_UINT32},
                                                           {DType::UInt64, NPY_UINT64},
                                                           {DType::Half, NPY_FLOAT16},
                                                           {DType::ComplexFloat, NPY_COMPLEX64},
                                                           {DType::ComplexDouble, NPY_COMPLEX128}});

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

/// A reference that may be dropped on any thread, and after Python has ended.
std::shared_ptr<void> hold(nb::handle object) {
  return {object.inc_ref().ptr(), [](void* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire acquired;
            Py_DECREF(static_cast<PyObject*>(held));
          }};
}

}  // namespace

bool is_numpy_scalar(nb::handle object) {
  import_numpy();
  return PyArray_IsScalar(object.ptr(), Generic);
}

std::optional<Tensor> view_of_array(nb::handle object) {
  import_numpy();
  if (!PyArray_CheckExact(object.ptr())) return std::nullopt;
  auto* const array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const auto* const type = std::ranges::find(element_types, PyArray_TYPE(array), &ElementType::number);
  const bool is_behaved = PyArray_ISBEHAVED(array);
  if (type == element_types.end() || !is_behaved) return std::nullopt;

  const int64_t width = size_of(type->dtype);
  Geometry geometry{Dims(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array))};
  for (const int64_t stride : std::span(PyArray_STRIDES(array), PyArray_NDIM(array))) {
    if (stride < 0 || stride % width != 0) return std::nullopt;
    geometry.strides.push_back(stride / width);
  }
  // NumPy gives an empty array strides of zero.
  if (PyArray_SIZE(array) == 0) geometry = Geometry::contiguous(geometry.sizes);
  auto storage =
      std::make_shared<Storage>(static_cast<std::byte*>(PyArray_DATA(array)), geometry.span() * width, hold(object));
  return Tensor(std::move(storage), type->dtype, std::move(geometry));
}

nb::object array_over(const Elements& elements, std::shared_ptr<void> memory) {
  import_numpy();
  boost::container::small_vector<int64_t, 6> strides(elements.strides.begin(), elements.strides.end());
  for (int64_t& stride : strides) stride *= size_of(elements.dtype);
  const int type = std::ranges::find(element_types, elements.dtype, &ElementType::dtype)->number;
  nb::object array = nb::steal(PyArray_New(&PyArray_Type, static_cast<int>(strides.size()), elements.sizes.data(), type,
                                           strides.data(), elements.first, 0,
                                           elements.is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array.is_valid()) nb::raise_python_error();
  using Owner = std::shared_ptr<void>;
  nb::capsule owner(new Owner(std::move(memory)), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) < 0)
    nb::raise_python_error();
  return array;
}

nb::object array_over(const Tensor& tensor) {
  return array_over({tensor.bytes(), tensor.dtype(), as_integers(tensor.sizes()), as_integers(tensor.strides()),
                     !tensor.storage()->is_frozen},
                    tensor.storage());
}

}  // namespace relight
