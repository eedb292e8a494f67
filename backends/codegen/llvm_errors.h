#pragma once

#include <llvm/Support/Error.h>

#include "ir/support/error.h"

namespace relight {

/// Throws an `InternalError` if LLVM has reported one.
inline void require(llvm::Error error) {
  if (error) internal_error("LLVM: {}", llvm::toString(std::move(error)));
}

template <class T>
T require(llvm::Expected<T> result) {
  if (!result) require(result.takeError());
  return std::move(*result);
}

}  // namespace relight
