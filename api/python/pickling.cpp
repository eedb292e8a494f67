#include "api/python/pickling.h"

#include <nanobind/stl/vector.h>

#include "api/optimizer.h"
#include "api/python/convert.h"
#include "frontend/files/file.h"
#include "runtime/ops/functional.h"

namespace relight {

void save_whole(const Session& session, const std::filesystem::path& path) {
  const std::shared_ptr<const Model> model = session.model();
  const LimitScope limits(model->options().limits);
  Optimizer(*model, session.snapshot({}), {.format = OutputFormat::Archive}).write(path);
}

nb::tuple tensor_state(const Tensor& tensor) {
  check_readable(tensor);
  const Tensor dense = contiguous(tensor);
  return nb::make_tuple(static_cast<int>(dense.dtype()), Converter().to_python(dense.sizes()),
                        nb::bytes(dense.bytes(), dense.numel() * size_of(dense.dtype())), tensor.requires_grad());
}

Tensor tensor_from_state(const nb::tuple& state) {
  const auto sizes = nb::cast<std::vector<int64_t>>(state[1]);
  const auto elements = nb::cast<nb::bytes>(state[2]);
  const Tensor tensor(copy_bytes({elements.c_str(), elements.size()}), dtype_from_code(nb::cast<int64_t>(state[0])),
                      Geometry::contiguous(Dims(sizes.begin(), sizes.end())));
  tensor.set_requires_grad(nb::cast<bool>(state[3]));
  return tensor;
}

}  // namespace relight
