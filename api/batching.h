#pragma once

#include <functional>

#include "ir/schema.h"

namespace relight {

/// Where the samples lie in the arguments and in the results of `Session::vmap`.
struct BatchDims {
  /// A dimension that serves all tensors among the positional arguments, or None if the samples share those. It may
  /// also be a tuple, a list or a dict, with such an entry for each argument or for each item of one.
  IValue in = 0;
  int64_t out = 0;
};

/// Has `run` call a method on batched tensors, and returns its result with the samples of each tensor in it.
///
/// `arguments` are one for each of `schema`, of which `positional` after `self` were given by position. Throws an
/// `ErrorKind::Usage` error if `dims` do not fit them, or if an argument or state that the samples share has come to
/// differ among them.
IValue run_on_batch(const FunctionSchema& schema, Args arguments, size_t positional, const BatchDims& dims,
                    const std::function<IValue(Args)>& run);

}  // namespace relight
