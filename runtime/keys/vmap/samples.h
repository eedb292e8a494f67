#pragma once

#include <string_view>

#include "runtime/dispatch/operator.h"

/// Going between batched tensors, and the dense ones whose first dimension counts the samples.
namespace relight {

/// Thrown where all samples would have to agree, and do not or may not.
struct DiffersAmongSamples : Error {
  explicit DiffersAmongSamples(std::string_view what)
      : Error(ErrorKind::Unsupported,
              fmt::format("{}, which may differ among the samples of a vmap; call the model on each sample", what)) {}
};

/// The samples of `tensor` if it is batched, and else a view that repeats it `count` times.
Tensor all_samples(const Tensor& tensor, Size count);
/// The samples of `tensor` if it is batched, with dimensions of size 1 put in so that each has `rank` of them. Else it
/// is `tensor`, which broadcasts with such samples as it is.
Tensor aligned_samples(const Tensor& tensor, int64_t rank);

/// The dense layout `one` for each of `count` samples, one after the other.
Geometry batch_layout(const Geometry& one, Size count);

/// Does what `copy_` does for each sample. `target` is batched.
void write_samples(const Tensor& target, const Tensor& source);

/// The fallback of all operators: it makes the call once for each sample, and stacks the results as batched tensors.
IValue call_for_each_sample(const Operator& op, Args args, Size count);

/// What the call returns for one sample, without data. Throws `NeedsData` if that is not known.
IValue shapes_for_one(const Operator& op, Args args);

}  // namespace relight
