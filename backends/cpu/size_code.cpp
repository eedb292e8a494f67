#include "backends/cpu/size_code.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "runtime/plan/plan_layout.h"

namespace relight {
namespace {

/// Values over some axes of a grid.
struct Table {
  std::vector<size_t> strides;  ///< An axis that is left out has a stride of zero.
  std::vector<std::optional<int64_t>> entries;
};

/// Returns nothing if the values depend on an axis that is not `kept`.
std::optional<Table> tabulate(const SizeGrid& grid, const std::vector<bool>& kept, std::span<const size_t> points,
                              std::span<const int64_t> values) {
  const std::vector<SizeGrid::Axis>& axes = grid.axes();
  Table table{std::vector<size_t>(axes.size())};
  size_t length = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (kept[axis]) table.strides[axis] = std::exchange(length, length * axes[axis].length());
  }
  table.entries.resize(length);
  for (size_t i = 0; i < points.size(); ++i) {
    size_t position = 0;
    for (size_t axis = axes.size(), rest = points[i]; axis-- > 0; rest /= axes[axis].length())
      position += rest % axes[axis].length() * table.strides[axis];
    if (std::exchange(table.entries[position], values[i]).value_or(values[i]) != values[i]) return std::nullopt;
  }
  return table;
}

Table smallest_table(const SizeGrid& grid, std::span<const size_t> points, std::span<const int64_t> values) {
  std::vector<bool> kept(grid.axes().size(), true);
  for (auto&& is_kept : kept) {
    is_kept = false;
    is_kept = !tabulate(grid, kept, points, values);
  }
  return tabulate(grid, kept, points, values).value();
}

/// The entries as an array of the first of these types that holds them all.
template <class Narrow, class... Wider>
llvm::Constant* narrowest_array(llvm::LLVMContext& context, const Table& table) {
  std::vector<std::make_unsigned_t<Narrow>> array;
  for (const std::optional<int64_t> entry : table.entries) {
    if constexpr (sizeof...(Wider) > 0) {
      if (!std::in_range<Narrow>(entry.value_or(0))) return narrowest_array<Wider...>(context, table);
    }
    array.push_back(entry.value_or(0));
  }
  return llvm::ConstantDataArray::get(context, array);
}

using Arguments = std::span<llvm::Value* const>;
using Emitter = llvm::Value* (*)(llvm::IRBuilderBase&, Arguments);

llvm::Value* emit_larger(llvm::IRBuilderBase& ir, Arguments given) {
  return ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, given[0], given[1]);
}

llvm::Value* emit_aligned_end(llvm::IRBuilderBase& ir, Arguments given) {
  llvm::Value* end = ir.CreateAdd(ir.CreateAdd(given[1], given[2]), ir.getInt64(Storage::alignment - 1));
  return emit_larger(ir, std::array{given[0], ir.CreateAnd(end, ir.getInt64(-Storage::alignment))});
}

/// A tape divides only by positive sizes.
llvm::Value* emit_floor_quotient(llvm::IRBuilderBase& ir, Arguments given) {
  llvm::Value* is_rounded_up = ir.CreateIsNeg(ir.CreateSRem(given[0], given[1]));
  return ir.CreateSub(ir.CreateSDiv(given[0], given[1]), ir.CreateZExt(is_rounded_up, ir.getInt64Ty()));
}

/// Returns null if the results of `function` must come from tables.
Emitter emitter_for(SizeFunction function) {
  if (function == size_function<larger_integer>) return emit_larger;
  if (function == size_function<aligned_end>) return emit_aligned_end;
  return function == size_function<floor_quotient> ? emit_floor_quotient : nullptr;
}

}  // namespace

llvm::Value* SizeCode::is_on_grid() const {
  llvm::Value* all = ir_.getTrue();
  for (size_t i = 0; const SizeGrid::Axis& axis : grid_.axes()) {
    llvm::Value* position = ir_.CreateSub(sizes_[i++], ir_.getInt64(axis.least));
    all = ir_.CreateAnd(ir_.CreateICmpULT(position, ir_.getInt64(axis.length())), all);
  }
  return all;
}

llvm::Value* SizeCode::look_up(std::span<const size_t> points, std::span<const int64_t> values) const {
  const Table table = smallest_table(grid_, points, values);
  if (table.entries.size() == 1) return ir_.getInt64(values.front());
  llvm::Value* position = ir_.getInt64(0);
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    llvm::Value* index = ir_.CreateSub(sizes_[axis], ir_.getInt64(grid_.axes()[axis].least));
    position = ir_.CreateAdd(position, ir_.CreateMul(index, ir_.getInt64(table.strides[axis])));
  }
  llvm::Constant* array = narrowest_array<int8_t, int16_t, int32_t, int64_t>(ir_.getContext(), table);
  auto* global = new llvm::GlobalVariable(*ir_.GetInsertBlock()->getModule(), array->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, array);
  llvm::Type* entry = array->getType()->getArrayElementType();
  return ir_.CreateSExt(ir_.CreateLoad(entry, ir_.CreateGEP(entry, global, position)), ir_.getInt64Ty());
}

llvm::Value* SizeCode::look_up(std::span<const int64_t> values) const {
  std::vector<size_t> points(values.size());
  std::iota(points.begin(), points.end(), 0);
  return look_up(points, values);
}

std::vector<llvm::Value*> SizeCode::run(const SizeProgram& program, std::span<const size_t> points) const {
  using Kind = SizeProgram::Instruction::Kind;
  if (program.input_count() == 0) return {};
  std::map<size_t, std::vector<int64_t>> columns;  // What each tabulated position holds at each point.
  for (const auto& [kind, target, a, b, c] : program.instructions()) {
    if (kind != Kind::Call || emitter_for(program.calls()[a].function)) continue;
    for (size_t i = 0; i < program.calls()[a].result_count; ++i) columns[target + i].reserve(points.size());
  }
  for (const size_t point : points) {
    const SizeValues at_point = program.run(grid_.sizes_at(point)).value();
    for (auto& [position, column] : columns) column.push_back(at_point[position]);
  }

  std::vector<llvm::Value*> values;
  for (const int64_t initial : program.initial_values()) values.push_back(ir_.getInt64(initial));
  std::ranges::copy(sizes_, values.begin());
  for (const auto& [position, column] : columns) values[position] = look_up(points, column);
  for (const auto& [kind, target, a, b, c] : program.instructions()) {
    if (kind == Kind::MultiplyAdd) values[target] = ir_.CreateAdd(ir_.CreateMul(values[a], values[b]), values[c]);
    if (kind != Kind::Call || columns.contains(target)) continue;
    std::vector<llvm::Value*> arguments;
    for (const SizeProgram::Index argument : program.arguments_of(program.calls()[a]))
      arguments.push_back(values[argument]);
    values[target] = emitter_for(program.calls()[a].function)(ir_, arguments);
  }
  return values;
}

}  // namespace relight
