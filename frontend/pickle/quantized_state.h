#pragma once

#include <optional>
#include <string_view>

#include "ir/values/ivalue.h"

/// How pickles spell quantized tensors and packed layers.
namespace relight {

/// The number that a global such as `torch.QInt8Storage` or `torch.per_tensor_affine` stands for.
std::optional<int64_t> quantized_global(std::string_view name);
/// The global that names the scheme of a quantized tensor, and the numbers and vectors that follow it.
std::pair<std::string, std::vector<IValue>> quantizer_state(const Tensor& tensor);

/// A flat tensor that stands for a record of the quantized type `code`. It is absent if that is another `ScalarType`.
std::optional<Tensor> quantized_record(const std::shared_ptr<Storage>& record, int64_t code);
/// The reverse: the record that holds the integers of `tensor`.
std::shared_ptr<Storage> record_of(const Tensor& tensor);

/// `torch._utils._rebuild_qtensor`, whose first argument comes from `quantized_record`.
IValue rebuild_quantized(Args args);

/// The `__setstate__` of a packed class, for all versions that PyTorch has written.
void restore_packed(Object& object, const IValue& state);
/// What the `__getstate__` of a packed layer returns.
IValue packed_state(const IValue& object);

}  // namespace relight
