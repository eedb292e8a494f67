#include "runtime/ops/shape/copies.h"

#include <algorithm>
#include <cstring>

#include "ir/values/element_values.h"
#include "runtime/devices.h"
#include "runtime/fallback/evaluate.h"
#include "runtime/fallback/evaluate_number.h"
#include "runtime/fallback/number_ranges.h"
#include "runtime/fallback/overlap.h"
#include "runtime/ops/functional.h"

namespace relight {

Tensor copy_as(const Tensor& self, DType dtype, const Dims& strides) {
  return call<"relight::copy">(self, dtype, strides);
}

Tensor clone(const Tensor& self) { return copy_as(self, self.dtype(), layout_for(self).strides); }

Tensor cast(const Tensor& self, DType dtype) {
  return self.dtype() == dtype ? self : copy_as(self, dtype, layout_for(self).strides);
}

Tensor contiguous(const Tensor& self) { return self.is_contiguous() ? self : contiguous_copy(self); }

Tensor reshape(const Tensor& self, const Dims& sizes) {
  std::optional<Tensor> same_memory = try_view(self, sizes);
  return same_memory ? std::move(*same_memory) : view(contiguous(self), sizes);
}

Tensor widen(const Tensor& self) { return is_floating(self.dtype()) ? cast(self, compute_type(self.dtype())) : self; }

Tensor packed(const Tensor& self) { return in_layout(self, Geometry::contiguous(self.sizes())); }

Tensor in_layout(const Tensor& self, const Geometry& layout) {
  const bool is_whole = self.storage()->bytes() == self.numel() * size_of(self.dtype());
  const bool is_ready = is_whole && (self.numel() == 0 || self.geometry().is_equivalent(layout));
  return is_ready ? self.view(layout) : copy_as(self, self.dtype(), layout.strides);
}

void copy_(const Tensor& self, const Tensor& source) { call<"relight::write">(self, source); }

void fill_(const Tensor& self, const Scalar& value) {
  check_fill(value, self.dtype(), self.numel());
  copy_(without_repeats(self), Tensor::scalar(value, self.dtype()));
}

void check_byte_spans(const Tensor& to, const Tensor& from) {
  const auto is_span = [](const Tensor& tensor) { return tensor.dtype() == DType::Byte && tensor.is_contiguous(); };
  check(is_span(to) && is_span(from) && to.numel() == from.numel(), "cannot copy {} to {} as bytes", from, to);
}

void rebind(const Tensor& self, const Tensor& other) { call<"relight::rebind">(self, other); }

Tensor contents(const Tensor& self) { return call<"relight::contents">(self); }

Scalar item(const Tensor& self) {
  check(self.numel() == 1, "a tensor with {} elements is not one number", self.numel());
  return element_value(only_element(contents(self)), self.dtype());
}

Geometry layout_for(const Tensor& self, std::optional<int64_t> format) {
  switch (format ? static_cast<MemoryFormat>(*format) : MemoryFormat::Preserve) {
    case MemoryFormat::Contiguous: return Geometry::contiguous(self.sizes());
    case MemoryFormat::ChannelsLast:
    case MemoryFormat::ChannelsLast3d: {
      const int64_t rank = format == static_cast<int64_t>(MemoryFormat::ChannelsLast) ? 4 : 5;
      check(self.dim() == rank, "this channels-last format needs {} dimensions", rank);
      return Geometry::channels_last(self.sizes());
    }
    case MemoryFormat::Preserve: break;
  }
  if (self.geometry().is_always_dense()) return {self.sizes(), self.strides()};
  return pointwise_geometry(self.sizes(), std::array{IValue(self)});
}

bool is_channels_last(const Tensor& self) {
  if ((self.dim() != 4 && self.dim() != 5) || self.numel() == 0 || self.strides()[1] == 0) return false;
  Size lowest = 0;
  for (Dims order = channels_last_order(self.dim()); !order.empty(); order.pop_back()) {
    const int64_t dim = order.back();
    // One pixel of one channel fits either format, and counts as contiguous.
    if (self.strides()[dim] < lowest || (dim == 0 && lowest == self.strides()[1])) return false;
    lowest = self.strides()[dim] * self.sizes()[dim];
  }
  return true;
}

Tensor in_layout_of(const Tensor& input, const Tensor& result) {
  if (!is_channels_last(input) || result.dim() != input.dim()) return packed(result);
  return movedim(packed(movedim(result, 1, -1)), -1, 1);
}

void check_same_dtype(std::initializer_list<Tensor> tensors) {
  const Tensor& first = *tensors.begin();
  for (const Tensor& other : tensors) {
    if (other.defined())
      check(other.dtype() == first.dtype(), "the tensors must have the same dtype, but are {} and {}", first, other);
  }
}

namespace {

/// Checks a write, and returns `source` with the sizes of `self`.
Tensor source_for(const Tensor& self, const Tensor& source) {
  check_no_repeats(self);
  return source.view(source.geometry().broadcast_to(self.sizes()));
}

void write(const Tensor& self, const Tensor& source) {
  const bool is_one_run = self.dtype() == source.dtype() && self.sizes() == source.sizes() && self.is_contiguous() &&
                          source.is_contiguous();
  if (const int64_t bytes = is_one_run ? int64_t{self.numel()} * size_of(self.dtype()) : 0; bytes > 0) {
    std::memmove(self.bytes(), source.bytes(), bytes);
    return;
  }
  const Tensor from = source_for(self, spans_overlap(self, source) ? clone(source) : source);
  ExprGraph graph;
  evaluate(cast(graph.input(0, from.dtype()), self.dtype()), std::array{IValue(from)}, self);
}

void copy_bytes(const Tensor& self, const Tensor& source) {
  check_byte_spans(self, source);
  std::memmove(self.bytes(), source.bytes(), self.numel());
}

Tensor to(const Tensor& self, std::optional<DType> dtype, bool copy, std::optional<int64_t> format = std::nullopt) {
  const DType target = dtype.value_or(self.dtype());
  const auto wanted = static_cast<MemoryFormat>(format.value_or(static_cast<int64_t>(MemoryFormat::Preserve)));
  const bool keeps_layout =
      wanted == MemoryFormat::Preserve || is_channels_last(self) == (wanted != MemoryFormat::Contiguous);
  return !copy && target == self.dtype() && keeps_layout ? self
                                                         : copy_as(self, target, layout_for(self, format).strides);
}

using Format = std::optional<int64_t>;
using Ignored = const IValue&;
using OptionalDevice = std::optional<Device>;

Tensor moved(const Tensor& self, OptionalDevice device) {
  if (!device || self.device() == *device) return self;
  const bool stays = self.device().is_default() && device->is_default();
  return to_device(stays || self.geometry().is_dense() ? self : clone(self), *device);
}

void define_primitives(Library& library) {
  const auto convert = [](Unpromoted x, DType dtype) { return cast(x, dtype); };
  library
      .pointwise("relight::copy(Tensor self, ScalarType dtype, int[] strides) -> Tensor", Promotion::AsWritten, convert)
      .is(Primitive::Copy);
  library
      .opaque(
          "relight::write(Tensor(a!) self, Tensor source) -> ()",
          [](const Tensor& self, const Tensor& source) { source_for(self, source); }, write)
      .is(Primitive::Write);
  library
      .view("relight::rebind(Tensor(a!) self, Tensor(a) other) -> ()",
            [](const Tensor& self, const Tensor& other) { self.rebind(other); })
      .is(Primitive::Rebind);
  library.opaque("relight::contents(Tensor(a) self) -> Tensor(a)", [](const Tensor& self) { return self; })
      .is(Primitive::Contents)
      .quantized(QuantizedForm::PlainResult);

  // See runtime/devices.h.
  library
      .opaque("relight::allocate(int bytes, Device device) -> Tensor",
              [](int64_t bytes) { return Tensor::empty(DType::Byte, Dims{bytes}); })
      .is(Primitive::Allocate);
  library.opaque("relight::copy_bytes(Tensor(a!) self, Tensor source) -> ()", copy_bytes).is(Primitive::CopyBytes);
}

void define_conversions(Library& library) {
  library.composite(
      "aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& self, Device device, DType dtype, Ignored, bool copy, Format format) {
        return moved(to(self, dtype, copy, format), device);
      });
  library.composite(
      "aten::to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& self, DType dtype, Ignored, bool copy, Format format) { return to(self, dtype, copy, format); });
  library.composite(
      "aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& self, const Tensor& other, Ignored, bool copy, Format format) {
        return moved(to(self, other.dtype(), copy, format), other.device());
      });
  library.composite(
      "aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& self, std::optional<DType> dtype, Ignored, OptionalDevice device, Ignored, Ignored, bool copy,
         Format format) { return moved(to(self, dtype, copy, format), device); });
  library.composite(
      "aten::to.prim_Device(Tensor(a) self, Device? device, int? dtype=None, bool non_blocking=False, bool copy=False) "
      "-> Tensor(b|a)",
      [](const Tensor& self, OptionalDevice device, std::optional<DType> dtype, Ignored, bool copy) {
        return moved(to(self, dtype, copy), device);
      });
  library.composite(
      "aten::to.prim_dtype(Tensor(a) self, int? dtype=None, bool non_blocking=False, bool copy=False) -> Tensor(b|a)",
      [](const Tensor& self, std::optional<DType> dtype, Ignored, bool copy) { return to(self, dtype, copy); });
  library.composite("aten::to.prim_other(Tensor(a) self, bool non_blocking=False, bool copy=False) -> Tensor(b|a)",
                    [](const Tensor& self, Ignored, bool copy) { return to(self, std::nullopt, copy); });
  library.composite(
      "aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
      [](const Tensor& self, std::optional<DType> dtype, Ignored, Ignored, Ignored, Ignored, Format format) {
        return to(self, dtype, true, format);
      });
  library.composite("aten::as_tensor(Tensor(a) data, *, ScalarType? dtype=None, Device? device=None) -> Tensor(b|a)",
                    [](const Tensor& self, std::optional<DType> dtype, OptionalDevice device) {
                      return moved(to(self, dtype, false), device);
                    });
  for (const DType dtype :
       {DType::Byte, DType::Char, DType::Short, DType::Int, DType::Long, DType::Half, DType::Float, DType::Double}) {
    library
        .composite(fmt::format("aten::_cast_{}(Tensor self, bool non_blocking=False) -> Tensor", dtype),
                   [dtype](const Tensor& self) { return cast(self, dtype); })
        .may_return_input();
  }
  library
      .composite("aten::chalf(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
                 [](const Tensor& self, Format format) { return to(self, DType::ComplexHalf, false, format); })
      .may_return_input();
  library
      .composite(
          "aten::type_as(Tensor self, Tensor other) -> Tensor",
          [](const Tensor& self, const Tensor& other) { return moved(cast(self, other.dtype()), other.device()); })
      .may_return_input();
  library
      .composite("aten::cpu(Tensor(a) self) -> Tensor(b|a)", [](const Tensor& self) { return moved(self, Device()); })
      .also("aten::cuda");
  library.view("aten::pin_memory(Tensor(a) self, Device? device=None) -> Tensor(a)",
               [](const Tensor& self) { return self; });
}

const Family family("copies", [](Library& library) {
  define_primitives(library);
  define_conversions(library);
  library.composite("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
                    [](const Tensor& self, Format format) { return to(self, std::nullopt, true, format); });
  library.composite("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)",
                    [](const Tensor& self, int64_t format) {
                      const Geometry layout = layout_for(self, format);
                      return self.geometry().is_dense_in(layout.order()) ? self
                                                                         : copy_as(self, self.dtype(), layout.strides);
                    });
  library.composite("aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
                    [](const Tensor& self, const Tensor& source) {
                      check_no_partial_overlap(self, source);
                      const bool is_same = self.storage() == source.storage() && self.geometry() == source.geometry();
                      is_same ? copy_(without_repeats(self), without_repeats(source)) : copy_(self, source);
                      return self;
                    });
  library.composite({"aten::copy_.int(Tensor(a!) self, int other) -> Tensor(a!)",
                     "aten::copy_.float(Tensor(a!) self, float other) -> Tensor(a!)",
                     "aten::fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)"},
                    [](const Tensor& self, const Scalar& value) {
                      fill_(self, value);
                      return self;
                    });
  library.composite("aten::fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)",
                    [](const Tensor& self, const Tensor& value) {
                      check(value.dim() == 0, "the value must have no dimensions, but has {}", value.dim());
                      copy_(without_repeats(self), value);
                      return self;
                    });
  library.composite("aten::zero_(Tensor(a!) self) -> Tensor(a!)",
                    [](const Tensor& self) { return call<"aten::fill_.Scalar">(self, 0); });

  library.composite({"aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor",
                     "aten::fill.Tensor(Tensor self, Tensor value) -> Tensor"},
                    [](const Tensor& self, const Tensor& source) {
                      return copy_as(expand(source, self.sizes()), self.dtype(), layout_for(self).strides);
                    });
  library.composite(
      "aten::fill.Scalar(Tensor self, Scalar value) -> Tensor",
      [](const Tensor& self, const Scalar& value) { return full(layout_for(self), value, self.dtype()); });
  library.composite("aten::zero(Tensor self) -> Tensor",
                    [](const Tensor& self) { return full(layout_for(self), 0, self.dtype()); });
});

}  // namespace
}  // namespace relight
