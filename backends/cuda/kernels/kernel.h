#pragma once

#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

inline constexpr int block_threads = 256;

/// A kernel of ours. Its operands and parameters are the kernel's own arguments, so that a graph can hold them.
class Kernel : public Launch, public KernelDescription {
 public:
  const Routine* routine() const final { return this; }
  void emit(llvm::Module& module) const final;
  BoundLaunch bind(Gpu& gpu, Handle function) const final;

 protected:
  explicit Kernel(std::string kind) : KernelDescription(std::move(kind)) {}

  /// An operand as the code sees it.
  struct Strided {
    /// The element at `indices`, in the open function.
    emit::Val pointer(std::span<const emit::Val> indices) const;

    int operand;
    DType dtype;
    std::vector<Extent> strides;
  };

  Strided add_strided(const Operand& operand);
  std::vector<Extent> variables(const Dims& values);
  /// Has `group` neighbouring threads work on each of `count` tasks. `group` is 1, a warp or a block.
  void set_tasks(int64_t count, int group);

  /// Emits what thread number `member` of a group does for `task`.
  virtual void emit_task(emit::Val task, emit::Val member) const = 0;

 private:
  Extent tasks_;
  int group_ = 1;
};

/// Folds `value` over a group of threads, all of which get the result.
emit::Val fold_group(emit::Val value, int group, const std::function<emit::Val(emit::Val, emit::Val)>& fold);

}  // namespace relight::cuda
