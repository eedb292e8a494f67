#pragma once

#include "ir/support/scoped_value.h"
#include "ir/types/device.h"
#include "ir/types/dtype.h"

namespace relight {

/// How narrow the operands of a product with weights may be. See runtime/keys/autocast.h.
enum class Precision : uint8_t { Float, BFloat16, Int8 };

/// The switches that a model can set and query. Each call starts with the defaults, so none leaks to the next.
struct Modes {
  bool is_grad_enabled = false;
  bool is_autocast_enabled = false;
  bool is_cpu_autocast_enabled = false;
  DType autocast_dtype = DType::BFloat16;
  Precision precision = Precision::Float;
  /// What the model was loaded for, and so where it sees its tensors.
  Device device;
  /// Whether a GPU may round the operands of Float products to TF32.
  bool allows_tf32 = false;

  /// The modes of this thread.
  static Modes& current();

  bool operator==(const Modes&) const = default;
};

/// Replaces this thread's modes, for as long as it lives.
struct ScopedModes : ScopedValue<Modes> {
  explicit ScopedModes(const Modes& modes) : ScopedValue(Modes::current(), modes) {}
};

/// Sets whether this thread records gradients, for as long as it lives.
struct GradientMode : ScopedValue<bool> {
  explicit GradientMode(bool is_enabled) : ScopedValue(Modes::current().is_grad_enabled, is_enabled) {}
};

}  // namespace relight
