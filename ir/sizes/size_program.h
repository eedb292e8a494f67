#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/sizes/size_values.h"

namespace relight {

/// A finished `SizeTape` as straight code, which computes its slots and checks its guards. Any thread may run it.
class SizeProgram {
 public:
  /// The position of a value. The inputs come first, then the other slots, and then what the code needs besides.
  using Index = uint32_t;

  struct Instruction {
    enum class Kind : uint8_t {
      MultiplyAdd,  ///< `target = a * b + c`.
      Call,         ///< It is `calls_[a]`, whose results start at `target`.
      Within,       ///< It guards `a <= target <= b`.
      Differs,      ///< It guards `target != a`.
    };

    Kind kind;
    Index target, a, b = 0, c = 0;
  };
  struct Call {
    SizeFunction function;
    Index first_argument;
    Index argument_count;
    size_t result_count;
  };

  /// Returns nothing if a guard fails or a size overflows.
  std::optional<SizeValues> run(std::span<const int64_t> inputs) const;
  int64_t bytes() const;

  // These let an export translate it. The first values are placeholders for the inputs.
  size_t input_count() const { return input_ranges_.size(); }
  std::span<const int64_t> initial_values() const { return initial_values_; }
  std::span<const Instruction> instructions() const { return instructions_; }
  std::span<const Call> calls() const { return calls_; }
  std::span<const Index> arguments_of(const Call& call) const {
    return std::span(arguments_).subspan(call.first_argument, call.argument_count);
  }

 private:
  friend class SizeTape;

  bool execute(std::vector<int64_t>& values) const;

  /// The guards of each input, which turn most other templates' sizes away before anything is allocated.
  std::vector<std::pair<int64_t, int64_t>> input_ranges_;
  std::vector<int64_t> initial_values_;
  std::vector<Instruction> instructions_;
  std::vector<Call> calls_;
  /// Those of all calls lie together, since a program mostly runs when a model has pushed it out of the caches.
  std::vector<Index> arguments_;
};

}  // namespace relight
