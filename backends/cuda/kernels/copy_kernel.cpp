#include "backends/cuda/kernels/copy_kernel.h"

#include <bit>

#include "backends/cuda/kernels/direct_call.h"
#include "backends/cuda/kernels/transposing_kernel.h"
#include "backends/cuda/kernels/vectors.h"
#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// An element's bits, as integers. A complex number has two, since it is aligned only for its parts.
std::vector<Val> load_words(DType dtype, Val pointer) {
  constexpr std::array words{Element::I8, Element::I16, Element::I32, Element::I64};
  const int64_t width = size_of(real_type(dtype));
  std::vector<Val> parts;
  for (int64_t part = 0; part < size_of(dtype) / width; ++part)
    parts.push_back(load(words[std::countr_zero(static_cast<uint64_t>(width))], offset(pointer, part, width)));
  return parts;
}

void store_words(std::span<const Val> parts, Val pointer) {
  for (size_t part = 0; part < parts.size(); ++part)
    store(parts[part], offset(pointer, part, parts[part].shape().element_bytes()));
}

/// A thread takes `lanes` elements: one, or as many as fill the widest vector.
class CopyKernel final : public Kernel {
 public:
  CopyKernel(const Operand& to, const Operand& from, int lanes)
      : Kernel("copy"),
        lanes_(structural(lanes)),
        steps_(in_vectors(to.geometry.sizes, to.geometry.rank() - 1, lanes), *this),
        to_(add_strided(to)),
        from_(add_strided(from)) {
    set_tasks(to.geometry.numel() / lanes, 1);
  }

 private:
  void emit_task(Val task, Val /*member*/) const override {
    std::vector<Val> indices = steps_.unravel(task);
    indices.back() = indices.back() * lanes_;
    const Val source = from_.pointer(indices);
    const Val destination = to_.pointer(indices);
    if (lanes_ == 1) {
      store_words(load_words(to_.dtype, source), destination);
    } else {
      store(load({Element::I32, vector_bytes / sizeof(int32_t)}, source), destination);
    }
  }

  int lanes_;
  Space steps_;
  Strided to_;
  Strided from_;
};

class TransposingCopy final : public TransposingKernel {
 public:
  TransposingCopy(const Operand& to, const Operand& from, const Transposition& transposition)
      : TransposingKernel("transposing_copy", to.geometry.sizes, transposition),
        to_(add_strided(to)),
        from_(add_strided(from)) {}

 private:
  std::vector<Val> read(std::span<const Val> indices) const override {
    return load_words(from_.dtype, from_.pointer(indices));
  }
  void write(std::span<const Val> indices, std::span<const Val> staged) const override {
    store_words(staged, to_.pointer(indices));
  }

  Strided to_;
  Strided from_;
};

/// Gives both as few dimensions as can be, but at least one, in the order in which `to` lies in memory.
void merge_dimensions(Geometry& to, Geometry& from) {
  Geometry written{{1}, {0}, to.offset};
  Geometry read{{1}, {0}, from.offset};
  for (const int64_t dim : to.order()) {
    const int64_t size = to.sizes[dim];
    if (size == 1) continue;
    const bool continues = written.sizes.back() == 1 || (written.strides.back() == to.strides[dim] * size &&
                                                         read.strides.back() == from.strides[dim] * size);
    if (continues) {
      written.sizes.back() *= size;
      written.strides.back() = to.strides[dim];
      read.strides.back() = from.strides[dim];
    } else {
      written.sizes.push_back(size);
      written.strides.push_back(to.strides[dim]);
      read.strides.push_back(from.strides[dim]);
    }
  }
  read.sizes = written.sizes;
  to = std::move(written);
  from = std::move(read);
}

}  // namespace

std::unique_ptr<Launch> make_copy_kernel(Operand to, Operand from) {
  merge_dimensions(to.geometry, from.geometry);
  if (const std::optional<Transposition> transposition = Transposition::of(from.geometry))
    return std::make_unique<TransposingCopy>(to, from, *transposition);
  const auto lanes = static_cast<int>(vector_bytes / size_of(to.dtype));
  const auto suits = [&](const Operand& operand) {
    return operand.geometry.strides.back() == 1 && suits_vectors(operand, operand.geometry.rank() - 1, lanes);
  };
  const bool has_vectors = !is_complex(to.dtype) && to.geometry.numel() >= enough_points && suits(to) && suits(from);
  return std::make_unique<CopyKernel>(to, from, has_vectors ? lanes : 1);
}

void copy_elements(Gpu& gpu, const Tensor& to, const Tensor& from) {
  const int64_t width = size_of(to.dtype());
  const Geometry layout{to.sizes(), to.strides()};
  if (layout.is_dense() && layout.is_equivalent({from.sizes(), from.strides()})) {
    gpu.copy_bytes(to.storage(), to.offset() * width, from.storage(), from.offset() * width, to.numel() * width);
    return;
  }
  if (to.is_on_host()) {
    const LocalKeys unrecorded({});
    copy_(to, placed_on(from, {}));
    return;
  }
  DirectCall call(gpu);
  Launches launches;
  launches.all.push_back(make_copy_kernel(call.output(to), call.input(from)));
  call.run(launches);
}

}  // namespace relight::cuda
