#pragma once

#include <utility>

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

  /// This thread's.
  static Modes& current();

  bool operator==(const Modes&) const = default;
};

/// Replaces this thread's modes, for as long as it lives.
class ScopedModes {
 public:
  explicit ScopedModes(const Modes& modes) : outer_(std::exchange(Modes::current(), modes)) {}
  ScopedModes(const ScopedModes&) = delete;
  ScopedModes& operator=(const ScopedModes&) = delete;
  ~ScopedModes() { Modes::current() = outer_; }

 private:
  Modes outer_;
};

}  // namespace relight
