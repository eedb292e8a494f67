#pragma once

#include <span>
#include <vector>

#include "backends/cpu/size_grid.h"
#include "ir/sizes/size_program.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace relight {

/// Emits the arithmetic by which an exported function gets from the sizes that it takes to all that follow from them.
class SizeCode {
 public:
  /// `sizes` holds a 64-bit integer for each axis of `grid`. Code goes wherever `ir` stands at the time.
  SizeCode(llvm::IRBuilderBase& ir, const SizeGrid& grid, std::vector<llvm::Value*> sizes)
      : ir_(ir), grid_(grid), sizes_(std::move(sizes)) {}

  /// Whether the sizes are a point of the grid. The code of the other methods relies on that.
  llvm::Value* is_on_grid() const;

  /// A 64-bit integer that is `values[i]` at `points[i]`, and anything elsewhere. It comes from a table over the axes
  /// on which it depends.
  llvm::Value* look_up(std::span<const size_t> points, std::span<const int64_t> values) const;
  /// The same with a value for each point.
  llvm::Value* look_up(std::span<const int64_t> values) const;

  /// The values of `program` by their positions, for `points`, at which its guards hold. A library cannot call the
  /// program's functions, so all but the simplest become tables.
  std::vector<llvm::Value*> run(const SizeProgram& program, std::span<const size_t> points) const;

 private:
  llvm::IRBuilderBase& ir_;
  const SizeGrid& grid_;
  std::vector<llvm::Value*> sizes_;
};

}  // namespace relight
