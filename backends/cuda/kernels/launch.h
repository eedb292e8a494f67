#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/codegen/routine.h"
#include "backends/cuda/driver/nvidia_library.h"

namespace relight::cuda {

class Gpu;

/// A plan sees to it that its inputs, results, constants and intermediates all start at a multiple of this.
inline constexpr int64_t base_alignment = 16;

/// Elements that a launch reads or writes: within a value of the graph, or else within the plan's scratch memory.
struct Operand {
  /// Describes all of `value`.
  static Operand of(Value* value);
  /// All of a constant, which the plan copies to be dense in `order`.
  static Operand reordered(Value* constant, const Dims& order);

  /// Other elements of the same memory. The offset of `view` counts from this operand's first element.
  Operand viewed(Geometry view) const;
  /// The alignment of the address of the first element, up to `base_alignment`.
  int64_t alignment() const;

  Value* value = nullptr;
  DType dtype = DType::Float;
  Geometry geometry;  ///< Its offset counts from the first element of the value, or the start of the scratch memory.
  std::optional<Dims> constant_order;
};

/// A launch that is ready for one GPU. It refers to no graph.
struct BoundLaunch {
  /// Takes the address of each operand, a workspace and a stream. The GPU is current, and its `launch_mutex` is held.
  std::function<void(std::span<std::byte* const>, std::byte*, Handle)> enqueue;
  int64_t workspace_bytes = 0;
};

/// One kernel of ours or one call of a library. Describing it needs no GPU.
class Launch {
 public:
  virtual ~Launch() = default;

  const std::vector<Operand>& operands() const { return operands_; }
  /// Returns null for a call of a library.
  virtual const Routine* routine() const { return nullptr; }
  /// Whether it may find an index or a divisor invalid.
  virtual bool can_fault() const { return false; }
  /// Whether it runs only if the plan fails, to take back what the launches before it did to an input.
  virtual bool undoes() const { return false; }
  /// `function` is the loaded `routine`. The GPU is current, and its `launch_mutex` is held.
  virtual BoundLaunch bind(Gpu& gpu, Handle function) const = 0;

 protected:
  /// Returns its position.
  int add_operand(Operand operand) {
    operands_.push_back(std::move(operand));
    return static_cast<int>(operands_.size() - 1);
  }

 private:
  std::vector<Operand> operands_;
};

/// The launches that do the work of one node, in order.
struct Launches {
  /// A new stretch of scratch memory, which lasts until the next node's launches.
  Operand scratch(DType dtype, Geometry layout);
  /// `operand` if it is dense in `order` and aligned, and else a copy in scratch memory that is.
  Operand dense(const Operand& operand, const Dims& order);

  std::vector<std::unique_ptr<Launch>> all;
  int64_t scratch_bytes = 0;
};

}  // namespace relight::cuda
