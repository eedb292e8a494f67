#pragma once

#include "runtime/ops/indexing/index_primitives.h"

namespace relight {

/// `relight::update`: a vector with some of its elements replaced. Capture makes it of a write to a part of an argument
/// or of state, and `update_in_place` lets a plan do it in that tensor's own memory.
///
/// Element `i` of `source` goes to `offset + i * strides`, and further by `starts[i[0]]` if there are those.
template <class Operand>
struct UpdateView {
  static std::optional<UpdateView> of(CallReader<Operand> call) {
    static const Operator& op = find_operator("relight::update");
    if (call.op() != &op) return std::nullopt;
    return UpdateView{call.operand(), call.operand(), call.operand(), call.constant().to_dims(),
                      unbox<Size>(call.constant())};
  }

  Operand self;
  Operand source;
  Operand starts;  ///< It may be absent. A negative one is an error.
  Dims strides;
  Size offset;
};

using UpdateCall = UpdateView<Tensor>;
using UpdateNode = UpdateView<Value*>;

/// Makes the call.
Tensor update(const UpdateCall& update);

// These describe a write as an update of all of its target's storage, and leave `self` undefined.

UpdateCall as_update(const Tensor& target, const Tensor& source);
/// `scatter` replaces elements, and has indices.
UpdateCall as_update(const ScatterCall& scatter);

}  // namespace relight
