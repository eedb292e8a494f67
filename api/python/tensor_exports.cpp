#include "api/python/tensor_exports.h"

#include <nanobind/ndarray.h>

#include "api/python/convert.h"
#include "api/python/numpy_arrays.h"
#include "ir/types/dtype_traits.h"
#include "runtime/devices.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using namespace nb::literals;

/// Tells the consumer that the memory is its own, if `capsule` is of a version of DLPack that can say so.
void mark_as_copied(nb::handle capsule) {
  struct Head {  // How a `DLManagedTensorVersioned` starts.
    uint64_t version;
    void* context;
    void (*deleter)(void*);
    uint64_t flags;
  };
  constexpr uint64_t is_copied = 2;
  constexpr const char* name = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), name) != 0)
    static_cast<Head*>(PyCapsule_GetPointer(capsule.ptr(), name))->flags |= is_copied;
}

}  // namespace

nb::object export_dlpack(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                         std::optional<bool> copy) {
  const bool moves = tensor.storage()->is_on_gpu() && device.equal(nb::make_tuple(nb::device::cpu::value, 0));
  if (moves && copy == false) throw nb::buffer_error("a tensor on a GPU cannot reach the CPU without a copy");
  Tensor exported = moves ? placed_on(tensor, {}) : tensor;
  if (copy == true && !moves) exported = clone(tensor);
  nb::object capsule =
      as_dlpack(exported, stream).attr("__dlpack__")("max_version"_a = max_version, "dl_device"_a = device);
  if (moves || copy == true) mark_as_copied(capsule);
  return capsule;
}

nb::object export_array(const Tensor& tensor, nb::handle dtype, std::optional<bool> copy) {
  Tensor readable = tensor.storage()->is_on_gpu() ? placed_on(tensor, {}) : tensor;
  check_readable(readable);
  readable = cast(readable, numpy_type(readable.dtype()));
  const bool is_view = readable.storage() == tensor.storage();
  const nb::object own = array_over(readable);
  nb::object array =
      own.attr("astype")(dtype.is_none() ? own.attr("dtype") : nb::borrow(dtype), "copy"_a = is_view && copy == true);
  if (copy == false && !(is_view && array.is(own)))
    throw nb::value_error(
        fmt::format("{} on {} cannot become this array without a copy", tensor, tensor.device()).c_str());
  return array;
}

}  // namespace relight
