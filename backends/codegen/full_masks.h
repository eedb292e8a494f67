#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace relight {

/// Makes each masked load and store a plain one whenever its mask has all lanes.
///
///     masked_load(p, mask)   becomes   all(mask) ? load(p) : masked_load(p, mask)
///
/// It is for machines that have no masks, on which LLVM moves such vectors lane by lane, with a branch for each.
void bypass_full_masks(llvm::Module& module);

}  // namespace relight
