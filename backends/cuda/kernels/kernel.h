#pragma once

#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/threads/groups.h"

namespace relight::cuda {

/// A kernel of ours. Its operands and parameters are the kernel's own arguments, so that a graph can hold them.
class Kernel : public Launch, public KernelDescription {
 public:
  const Routine* routine() const final { return this; }
  void emit(llvm::Module& module) const final;
  BoundLaunch bind(Gpu& gpu, Handle function) const final;

  /// An operand as the code sees it. Its methods emit code in the open function.
  struct Strided {
    /// The element at `indices`.
    emit::Val pointer(std::span<const emit::Val> indices) const;
    // These hold one real element as its compute type.
    emit::Val read(const std::vector<emit::Val>& indices) const;
    void write(const std::vector<emit::Val>& indices, emit::Val value) const;

    int operand;
    DType dtype;
    std::vector<Extent> strides;
  };

  Strided add_strided(const Operand& operand);

 protected:
  explicit Kernel(std::string kind) : KernelDescription(std::move(kind)) {}

  /// Whether there is one is part of the key.
  std::optional<Strided> add_if_given(const std::optional<Operand>& operand);
  std::vector<Extent> variables(const Dims& values);
  /// Has `group` neighbouring threads work on each of `count` tasks. `group` is 1, a warp or a block.
  void set_tasks(int64_t count, int group);
  /// Gives each of `count` tasks a block of its own, with this many threads.
  void set_block_tasks(int64_t count, int threads);

  /// Emits what thread number `member` of a group does for `task`.
  virtual void emit_task(emit::Val task, emit::Val member) const = 0;

 private:
  Extent tasks_;
  int group_ = 1;
  int threads_ = block_threads;
};

}  // namespace relight::cuda
