#pragma once

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/threads/space.h"
#include "runtime/ops/reduction/scans.h"

namespace relight::cuda {

/// How threads share the rows of a scan: a group takes a short row, and a block each *part* of a long one.
struct ScanShape {
  static ScanShape of(int64_t rows, int64_t length);

  int64_t parts() const { return ceil_div(length, part_length); }

  int64_t rows;
  int64_t length;
  int64_t part_length;
  Groups groups;
};

/// What one launch of a scan does. Both operands have the sizes `[rows, parts]`.
struct ScanPass {
  /// If this is given, the launch only leaves the total of each part there.
  std::optional<Operand> totals;
  /// These are the running totals of the parts. A launch that gives results needs them, if there are several parts.
  std::optional<Operand> carries;
};

/// A kernel that combines the elements of each row from the first on, in an order that never changes.
class ScanningKernel : public Kernel {
 protected:
  ScanningKernel(std::string kind, const ScanShape& shape, const ScanPass& pass);

  virtual emit::Val element(emit::Val row, emit::Val position) const = 0;
  /// It must be associative.
  virtual emit::Val join(emit::Val earlier, emit::Val later) const = 0;
  /// Emits what becomes of `running`, which covers the row up to and with the element `own`.
  virtual void deliver(emit::Val row, emit::Val position, emit::Val own, emit::Val running) const = 0;

 private:
  void emit_task(emit::Val task, emit::Val member) const final;

  Groups groups_;
  Space parts_;  ///< Its sizes are `[rows, parts of a row]`.
  Extent part_count_;
  Extent length_;
  Extent part_length_;
  std::optional<Strided> totals_;
  std::optional<Strided> carries_;
};

/// Adds the launches of `relight::scan`, for matrices of Longs or Doubles.
void add_scan(Launches& launches, Scan scan, const Operand& rows, const Operand& result);

}  // namespace relight::cuda
