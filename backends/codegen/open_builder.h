#pragma once

namespace llvm {
class IRBuilderBase;
}  // namespace llvm

namespace relight::emit {

/// The builder of the `Function` that is open on this thread, through which a backend can add its machine's own
/// instructions to the language of backends/emit.h.
llvm::IRBuilderBase& open_builder();

}  // namespace relight::emit
