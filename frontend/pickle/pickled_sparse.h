#pragma once

#include "ir/values/ivalue.h"

/// Sparse tensors, as pickles hold them. Reading checks the sizes of the parts, and leaves their elements to the
/// kernels.
namespace relight {

inline constexpr const char* sparse_constructor = "torch._utils._rebuild_sparse_tensor";

/// That constructor. `torch.jit.save` gives it `(layout, sizes, requires_grad, parts..., hooks)`, and `torch.save`
/// gives it `(layout, (parts..., sizes, is_coalesced))`, where only newer coordinate tensors have the last.
IValue rebuild_sparse(Args args);

/// `torch.serialization._get_layout`, which takes a name such as `torch.sparse_coo`.
IValue layout_from_name(Args args);

}  // namespace relight
