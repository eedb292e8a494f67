#include "runtime/capture/trip_index.h"

#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/views.h"

namespace relight {
namespace {

std::string_view name_of(const Instruction& instruction) {
  return instruction.op ? std::string_view(instruction.op->schema.name.str()) : "";
}

}  // namespace

bool TripIndex::moves(const Registers& registers) const {
  return std::ranges::any_of(registers, [&](Register id) { return lines_.contains(id); });
}

std::optional<TripIndex::Line> TripIndex::line_in(Register id, const Frame& frame) const {
  if (const auto known = lines_.find(id); known != lines_.end()) return known->second;
  const IValue& value = frame.read(id);
  return value.is(IValue::Kind::Int) ? std::optional(Line{bounded(value.to_size()), 0}) : std::nullopt;
}

Size TripIndex::last_of(const Line& line) const { return line.start + bounded_product(line.slope, count_ - 1); }

bool TripIndex::follow(const Instruction& instruction, const Frame& frame) {
  if (instruction.outputs.size() != 1 || !instruction.node->output()->type()->is(TypeKind::Int)) return false;
  std::vector<Line> operands;
  for (const Register input : instruction.inputs) {
    const std::optional<Line> line = line_in(input, frame);
    if (!line) return false;
    operands.push_back(*line);
  }
  const auto sum = [](const Line& a, const Line& b) {
    return Line{bounded(a.start + b.start), bounded(a.slope + b.slope)};
  };
  const auto scaled = [](const Line& a, Size factor) {
    return Line{bounded_product(a.start, factor), bounded_product(a.slope, factor)};
  };
  const auto is_fixed = [&](size_t operand) { return is_same(operands[operand].slope, 0); };
  const auto is = [&](std::string_view name, size_t arity) {
    return name_of(instruction) == name && operands.size() == arity;
  };

  std::optional<Line> result;
  if (is("aten::add", 2)) result = sum(operands[0], operands[1]);
  if (is("aten::sub", 2)) result = sum(operands[0], scaled(operands[1], -1));
  if (is("aten::neg", 1)) result = scaled(operands[0], -1);
  if (is("aten::mul", 2) && is_fixed(0)) result = scaled(operands[1], operands[0].start);
  if (is("aten::mul", 2) && is_fixed(1)) result = scaled(operands[0], operands[1].start);
  if (is("aten::__derive_index", 3) && is_fixed(2)) result = sum(operands[1], scaled(operands[0], operands[2].start));
  if (result) lines_[instruction.outputs[0]] = *result;
  return result.has_value();
}

std::optional<TripIndex::Item> TripIndex::item_of(const Instruction& instruction, const Frame& frame) const {
  const Registers& inputs = instruction.inputs;
  const std::string_view name = name_of(instruction);
  const bool is_select = name == "aten::select";
  const bool is_slice = name == "aten::slice";
  if (!(is_select || is_slice || name == "aten::narrow") || !frame.read(inputs[0]).is_dense_tensor() ||
      moves({inputs[1]}))
    return std::nullopt;
  const Tensor& tensor = frame.read(inputs[0]).to_tensor();
  const int64_t dim = frame.read(inputs[1]).to_int();
  std::optional<Line> start = line_in(inputs[2], frame);
  const std::optional<Line> bound = is_select ? Line{1, 0} : line_in(inputs[3], frame);
  if (!start || !bound || (is_slice && moves({inputs[4]})) || bound->slope != (is_slice ? start->slope : Size(0)))
    return std::nullopt;

  const Size length = is_slice ? bound->start - start->start : bound->start;
  if (is_select && start->start < 0) start->start += tensor.size(dim);
  const auto fits = [&](Size position) { return position >= 0 && position + length <= tensor.size(dim); };
  if (length <= 0 || !fits(start->start) || !fits(last_of(*start))) return std::nullopt;

  const int64_t step = is_slice ? frame.read(inputs[4]).to_int() : 1;
  return Item{
      is_select ? select(tensor, dim, start->start) : slice(tensor, dim, start->start, start->start + length, step),
      bounded_product(start->slope, tensor.stride(dim)), start->slope < length && -start->slope < length};
}

}  // namespace relight
