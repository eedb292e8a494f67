#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace relight {

/// The primitives that keys, passes or backends treat apart from others of their kind. Those with many arguments have a
/// view beside their schema, such as `MatmulNode`.
enum class Primitive : uint8_t {
  None,
  Empty,
  Copy,
  Write,
  Rebind,
  Contents,
  Allocate,
  CopyBytes,
  MaskedFill,
  Scatter,
  ScatterInPlace,
  CombineRows,
  Matmul,
  WideningMatmul,
  Int8Matmul,
  NarrowMatmul,
  SparseMatmul,
  Convolution,
  WideningConvolution,
  TransposedConvolution,
  Attention,
  RaggedAttention,
  Fourier,
  Recurrence,
  RecurrenceStep,
  EnterAutocast,
  ExitAutocast,
  ListLength,
  ListItem,
  SetListItem,
  AppendToList,
};

/// The sum of products that an operator computes.
///
/// A composite that is a convolution starts with the arguments `input, weight, bias`, has one named `groups`, and does
/// nothing after it has added the bias.
enum class Products : uint8_t {
  None,
  Matrix,                 ///< It multiplies its first argument by a matrix.
  AddedMatrix,            ///< It adds the product of its second and third arguments to the first.
  Convolution,            ///< It convolves its first argument with the second.
  TransposedConvolution,  ///< It computes the transposed convolution.
  GeneralConvolution,     ///< Its argument `transposed` chooses between those two, and its input is always a batch.
  Attention,              ///< Its first arguments are the query, the key and the value.
};

/// What autocast does to the tensors that are direct arguments of an operator.
enum class CastPolicy : uint8_t {
  Keep,
  Reduce,  ///< Floats take the scope's type.
  Widen,   ///< Half precision becomes float.
};

/// How an operator for plain tensors serves quantized ones. runtime/keys/quantized.cpp has a kernel for each form.
enum class QuantizedForm : uint8_t {
  None,
  Integers,         ///< It picks and moves the elements of one tensor, so it runs on the integers.
  Steps,            ///< It commutes with scaling, so it runs on the integers less the zero point.
  Average,          ///< It is a mean over dimensions, which PyTorch takes of steps or of real numbers.
  WindowAverage1d,  ///< It is a mean over windows, which PyTorch rounds according to the layout.
  WindowAverage2d,
  WindowAverage3d,
  Reals,            ///< It runs on the real numbers, and the result takes the quantizer of the first argument.
  RealsAndNumbers,  ///< It keeps an element or puts a number in its place.
  UnitRange,        ///< Its results lie between 0 and 1, and get the quantizer for that range.
  SignedUnitRange,  ///< Its results lie between -1 and 1, and get the quantizer for that range.
  PlainResult,      ///< It runs on the real numbers, and the result is not quantized.
};

/// How one call of a contraction or of a C++ kernel serves all samples of a batch. See runtime/keys/vmap/.
enum class BatchForm : uint8_t {
  None,         ///< It cannot. A contraction runs its reference, and a kernel is called for each sample.
  Leading,      ///< Its tensor arguments and results may have any leading dimensions, which count independent items.
  RowsOfFirst,  ///< The first dimension of its first argument and of its result counts items that share the others.
};

/// What keys, passes and backends must know of an operator beyond its schema.
struct Traits {
  Primitive primitive = Primitive::None;
  Products products = Products::None;
  CastPolicy cast_policy = CastPolicy::Keep;
  QuantizedForm quantized_form = QuantizedForm::None;
  BatchForm batch_form = BatchForm::None;

  /// The results may share memory with the arguments, although the schema does not say so.
  bool may_return_input = false;
  /// It draws from the generator, so calls are neither folded, merged nor reordered.
  bool is_random = false;
  /// It raises, warns, or reads or sets a mode. Calls stay where they are, and capture runs them.
  bool has_effects = false;
  /// It cannot run under capture, because it prints, or sees more of a tensor's storage than its sizes and strides.
  bool ends_region = false;
  /// It may write its arguments, keep them, and return any memory that it has seen.
  /// `may_return_input`, `has_effects` and `ends_region` are set with it.
  bool is_conservative = false;
  /// It sees which calls made its tensor arguments, so those are neither merged with equal ones nor frozen.
  bool reads_history = false;
  /// PyTorch differentiates this formula from its result: that must stay unwritten, and the operands need not.
  bool is_derived_from_result = false;
  /// Its kernel may raise because of its tensors' elements, as on a bad index. A plan runs it even if its results are
  /// unused.
  bool checks_values = false;
  /// The tensor that its `out=` overload writes may share no memory with an argument.
  bool needs_separate_output = false;
  /// It writes these arguments, although the schema does not say so, if the bool argument `writes_if` is true.
  std::vector<size_t> hidden_writes;
  size_t writes_if = 0;

  bool operator==(const Traits&) const = default;
};

}  // namespace relight
