#pragma once

#include <optional>
#include <vector>

#include "runtime/dispatch/library.h"
#include "runtime/ops/views.h"

/// The vocabulary of composites: the most used operators as plain functions. `call<"aten::name">` reaches the rest.
namespace relight {

using Tensors = std::vector<Tensor>;

// Copies and conversions.

/// A fresh tensor with these strides, which must be dense.
Tensor copy_as(const Tensor& self, DType dtype, const Dims& strides);
/// A fresh tensor with the same order of dimensions in memory.
Tensor clone(const Tensor& self);
// These return `self` if it already is as asked.
Tensor cast(const Tensor& self, DType dtype);
Tensor contiguous(const Tensor& self);
Tensor reshape(const Tensor& self, const Dims& sizes);
/// Half precision as float, in which it must be accumulated; any other type as it is.
Tensor widen(const Tensor& self);
/// Contiguous and covering its storage, as a composite's result must be. `self` is an intermediate, not an argument.
Tensor packed(const Tensor& self);
/// The same for any dense `layout`.
Tensor in_layout(const Tensor& self, const Geometry& layout);

/// The one operator that writes elements. `source` is broadcast and converted.
void copy_(const Tensor& self, const Tensor& source);
/// Writes `value` to every element, of which several may share their memory. Throws if the type cannot hold it.
void fill_(const Tensor& self, const Scalar& value);
/// The one operator that changes a tensor's sizes, strides or storage: `self` comes to view what `other` does.
void rebind(const Tensor& self, const Tensor& other);
/// A tensor whose elements C++ code can read. Under capture, that ends the region unless they are known.
Tensor contents(const Tensor& self);
/// The only element, read through `contents`.
Scalar item(const Tensor& self);

// New tensors.

Tensor empty(const Geometry& geometry, DType dtype);
Tensor empty(const Dims& sizes, DType dtype);
/// Throws if `dtype` cannot hold `value`.
Tensor full(const Geometry& geometry, const Scalar& value, DType dtype);
Tensor full(const Dims& sizes, const Scalar& value, DType dtype);
/// A number, or a tensor without dimensions, as such a tensor of `dtype`. Throws if that cannot hold it.
Tensor as_element(const IValue& value, DType dtype);
/// `0, 1, ..., count - 1`, as Long.
Tensor iota(Size count);
/// A Long vector with these elements, for indices that follow from sizes alone.
Tensor index_tensor(const std::vector<int64_t>& elements);

/// The `MemoryFormat` argument of operators.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
/// The dense layout that `format` gives a copy of `self`. None means Preserve.
Geometry layout_for(const Tensor& self, std::optional<int64_t> format = std::nullopt);
/// Whether PyTorch takes this image or volume to be channels-last, and so lays out what it computes from it that way.
bool is_channels_last(const Tensor& self);
/// A fresh `result` in the layout that PyTorch gives an image computed from `input`.
Tensor in_layout_of(const Tensor& input, const Tensor& result);

/// Throws unless all of `tensors` that are defined have one element type.
void check_same_dtype(std::initializer_list<Tensor> tensors);

// Arithmetic. An operand is a tensor or a number.

/// Either, as the dispatcher takes it.
struct Operand : IValue {
  Operand(const Tensor& tensor) : IValue(tensor) {}
  Operand(const Scalar& number) : IValue(number) {}
  template <class Number>
    requires std::is_arithmetic_v<Number> || std::same_as<Number, Size>
  Operand(Number number) : IValue(Scalar(number)) {}
};

template <class A, class B>
concept TensorOperands = (std::same_as<A, Tensor> || std::same_as<B, Tensor>) && std::convertible_to<A, Operand> &&
                         std::convertible_to<B, Operand>;

/// Calls the overload that suits `b`. If `a` is a number, it becomes a tensor of the result's type.
template <OperatorName WithTensor, OperatorName WithNumber>
Tensor call_binary(const Operand& a, const Operand& b) {
  if (!a.is_tensor())
    return call<WithTensor>(Tensor::scalar(a.to_scalar(), result_type(std::array<IValue, 2>{a, b})), b);
  return b.is_tensor() ? call<WithTensor>(a, b) : call<WithNumber>(a, b);
}

#define RELIGHT_BINARY_TENSOR(function, name)                 \
  template <class A, class B>                                 \
    requires TensorOperands<A, B>                             \
  Tensor function(const A& a, const B& b) {                   \
    return call_binary<name ".Tensor", name ".Scalar">(a, b); \
  }
RELIGHT_BINARY_TENSOR(operator+, "aten::add")
RELIGHT_BINARY_TENSOR(operator-, "aten::sub")
RELIGHT_BINARY_TENSOR(operator*, "aten::mul")
RELIGHT_BINARY_TENSOR(operator/, "aten::div")
RELIGHT_BINARY_TENSOR(operator==, "aten::eq")
RELIGHT_BINARY_TENSOR(operator!=, "aten::ne")
RELIGHT_BINARY_TENSOR(operator<, "aten::lt")
RELIGHT_BINARY_TENSOR(operator<=, "aten::le")
RELIGHT_BINARY_TENSOR(operator>, "aten::gt")
RELIGHT_BINARY_TENSOR(operator>=, "aten::ge")
RELIGHT_BINARY_TENSOR(operator&, "aten::bitwise_and")
RELIGHT_BINARY_TENSOR(operator|, "aten::bitwise_or")
#undef RELIGHT_BINARY_TENSOR

inline Tensor exp(const Tensor& self) { return call<"aten::exp">(self); }
inline Tensor log(const Tensor& self) { return call<"aten::log">(self); }
inline Tensor sqrt(const Tensor& self) { return call<"aten::sqrt">(self); }
inline Tensor rsqrt(const Tensor& self) { return call<"aten::rsqrt">(self); }
inline Tensor tanh(const Tensor& self) { return call<"aten::tanh">(self); }
inline Tensor sigmoid(const Tensor& self) { return call<"aten::sigmoid">(self); }
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

// Reductions. They keep the element type, and leave each of `dims` with size 1. An empty `dims` reduces nothing.

Tensor sum(const Tensor& self, const Dims& dims);
Tensor prod(const Tensor& self, const Dims& dims);
Tensor amax(const Tensor& self, const Dims& dims);
Tensor amin(const Tensor& self, const Dims& dims);
Tensor mean(const Tensor& self, const Dims& dims);

// Larger building blocks.

/// `result[i...] = source[i..., indices[0][i...], indices[1][i...], ...]`. The indices are integers. They and all but
/// the last `indices.size()` dimensions of `source` broadcast together. One that is out of range is an error;
/// with `wraps`, negative ones count from the end.
Tensor gather(const Tensor& source, const Tensors& indices, bool wraps = false);
Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index);
Tensor cat(const Tensors& tensors, int64_t dim);
Tensor stack(const Tensors& tensors, int64_t dim);
/// `pads` holds the amounts before and after each dimension, from the last one backward. A negative one crops.
Tensor constant_pad(const Tensor& self, const Dims& pads, const Scalar& value);
Tensor matmul(const Tensor& a, const Tensor& b);
/// `bias` may be undefined.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias);

}  // namespace relight
