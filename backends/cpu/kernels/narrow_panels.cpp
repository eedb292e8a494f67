#include "backends/cpu/kernels/narrow_panels.h"

#include <array>

#include "backends/codegen/element_code.h"
#include "backends/codegen/machine.h"
#include "runtime/ops/quantized/narrow_products.h"

namespace relight::cpu {
namespace {

using namespace emit;

enum ExpanderArgument : uint8_t { Floats, Weights, Ranges, PanelCount, Depth };

/// Decoding fills the processor's window of instructions, so its own loads do not reach far enough ahead.
constexpr int64_t prefetch_bytes = 2048;

}  // namespace

NarrowPanels::NarrowPanels(const Format& format, int lanes, int vectors)
    : format_(format),
      lanes_(lanes),
      vectors_(vectors),
      key_(fmt::format("expand_{}_{}", has_nibbles() ? "int4" : info(format.weights).python_name, width())) {
  if (format.range_rows > 0)
    key_ += fmt::format("_{}x{}_per_{}", info(format.ranges).python_name, format.range_rows, format.group);
}

NarrowPanels::Panel NarrowPanels::advanced(const Panel& first, Val count, Val depth) const {
  const Val rows = has_nibbles() ? (depth + 1) >> 1 : depth;
  const Val range_rows =
      format_.range_rows > 0 ? (depth + (format_.group - 1)) / format_.group * format_.range_rows : 0;
  return {offset(first.weights, count * rows, width() * size_of(format_.weights)),
          offset(first.ranges, count * range_rows, width() * size_of(format_.ranges))};
}

std::vector<Val> NarrowPanels::load_row(DType dtype, Val panel, Val row) const {
  const Val start = offset(panel, row, width() * size_of(dtype));
  std::vector<Val> vectors;
  for (int64_t column = 0; column < width(); column += lanes_) {
    const Val pointer = offset(start, column, size_of(dtype));
    if (is_floating(dtype)) {
      vectors.push_back(load_consecutive(dtype, pointer, lanes_));
    } else {
      const Val bytes = load({Element::I8, lanes_}, pointer);
      vectors.push_back(dtype == DType::Byte ? zero_extend(bytes, Element::I32) : convert(bytes, Element::I32));
    }
  }
  return vectors;
}

NarrowPanels::Range NarrowPanels::load_range(Val ranges, Val group) const {
  Range range{load_row(format_.ranges, ranges, group * format_.range_rows)};
  if (format_.range_rows == 1) return range;
  range.offsets = load_row(format_.ranges, ranges, (group * format_.range_rows) + 1);
  // The offsets take up the zero of the nibbles, which spares a subtraction for each.
  for (int v = 0; has_nibbles() && v < vectors_; ++v)
    range.offsets[v] = multiply_add(range.scales[v], -nibble_zero, range.offsets[v]);
  return range;
}

std::vector<Val> NarrowPanels::decode(Val weights, Val first, Val place, const Range& range) const {
  std::vector<Val> row =
      load_row(format_.weights, weights, has_nibbles() ? (first >> 1) + (place >> 1) : first + place);
  for (int v = 0; v < vectors_; ++v) {
    Val& weight = row[v];
    if (has_nibbles()) weight = (weight >> convert((place & 1) * 4, Element::I32)) & 15;
    if (has_nibbles() && range.offsets.empty()) weight = weight - nibble_zero;
    weight = convert(weight, Element::F32);
    if (range.scales.empty()) continue;
    weight = range.offsets.empty() ? weight * range.scales[v] : multiply_add(weight, range.scales[v], range.offsets[v]);
  }
  return row;
}

void NarrowPanels::for_rows_in_range(Val weights, Val begin, Val end, const Range& range,
                                     const RowVisitor& visit) const {
  const int64_t row_bytes = has_nibbles() ? width() / 2 : width() * size_of(format_.weights);
  const Val whole_rounds = end & -round_depth;
  loop(begin, whole_rounds, round_depth, [&](Val first) {
    const Val round = offset(weights, first, row_bytes);
    for (int64_t line = 0; line < round_depth * row_bytes; line += cache_line)
      prefetch(offset(round, prefetch_bytes + line, 1));
    for (int place = 0; place < round_depth; ++place) visit(first + place, place, decode(weights, first, place, range));
  });
  loop(end - whole_rounds,
       [&](Val place) { visit(whole_rounds + place, 0, decode(weights, whole_rounds, place, range)); });
}

void NarrowPanels::for_each_row(const Panel& panel, Val begin, Val end, const RowVisitor& visit) const {
  if (format_.range_rows == 0) return for_rows_in_range(panel.weights, begin, end, {}, visit);
  loop(begin / format_.group, (end + (format_.group - 1)) / format_.group, 1, [&](Val group) {
    const Val start = group * format_.group;
    for_rows_in_range(panel.weights, max(start, begin), min(start + format_.group, end),
                      load_range(panel.ranges, group), visit);
  });
}

void NarrowPanels::emit_call(Val floats, const Panel& first, Val count, Val depth) const {
  call(key_, {floats, first.weights, first.ranges, count, depth});
}

void NarrowPanels::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, Pointer, Pointer, I64, I64});
  loop(argument(PanelCount), [&](Val index) {
    const Panel panel = advanced({argument(Weights), argument(Ranges)}, index, argument(Depth));
    for_each_row(panel, 0, argument(Depth), [&](Val row, int /*place*/, std::span<const Val> vectors) {
      const Val start = offset(argument(Floats), (index * argument(Depth)) + row, width() * size_of(DType::Float));
      for (int v = 0; v < vectors_; ++v) store(vectors[v], offset(start, v * lanes_, size_of(DType::Float)));
    });
  });
  function.finish();
}

}  // namespace relight::cpu
