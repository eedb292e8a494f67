#pragma once

#include "tensor.h"

// A program that looks into these includes DLPack's own header.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/// Tensors on the CPU pass to and from other libraries without a copy.
namespace at {
inline namespace on_relight {

/// The result keeps the memory alive until its deleter is called.
DLManagedTensor* toDLPack(const Tensor& tensor);
DLManagedTensorVersioned* toDLPackVersioned(const Tensor& tensor);

/// The deleter of `managed` is called once the result and its views have ended. If this throws, it is not called.
Tensor fromDLPack(DLManagedTensor* managed);
Tensor fromDLPackVersioned(DLManagedTensorVersioned* managed);

}  // namespace on_relight
}  // namespace at
