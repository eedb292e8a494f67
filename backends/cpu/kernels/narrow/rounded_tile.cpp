#include "backends/cpu/kernels/narrow/rounded_tile.h"

#include <array>

#include "backends/cpu/kernels/narrow/row_rounder.h"

namespace relight::cpu {
namespace {

using namespace emit;
using enum Element;

enum TileArgument : uint8_t {
  Result,
  ResultStride,
  Records,
  RecordStride,
  RowCount,
  Panels,
  PanelCount,
  Groups,
  FetchBegin,
  FetchEnd,
  FetchStep
};

constexpr int64_t cache_line = 64;
constexpr int64_t word_bytes = RoundedGroup::word_bytes;
/// A byte times this fills a word.
constexpr int64_t each_byte = 0x01010101;

Val field_of(Val records, int row, int64_t position, Element element) {
  return load(element, offset(records, (row * RowRounder::record_bytes) + position, 1));
}

}  // namespace

RoundedTile::RoundedTile(const RoundedGroup& layout, const Context& context)
    : layout_(layout),
      has_vnni_(context.machine.multiplies_bytes),
      lanes_(context.lanes(DType::Float)),
      // Three quarters of the registers accumulate: an integer and a float for each result.
      rows_(context.machine.vector_registers * 3 / 4 / (2 * vectors)),
      key_(fmt::format("rounded_tile_int{}_{}x{}", layout.bits, rows_, layout.width)) {
  if (layout.width != width_for(context)) internal_error("the panels were not made for this machine");
}

Size RoundedTile::cycles(Size rows) const {
  constexpr int64_t bytes_per_cycle = 8;
  const int64_t cycles_per_vector = has_vnni_ ? 5 : 10;
  return larger(rows * vectors * cycles_per_vector, layout_.bytes() / bytes_per_cycle);
}

void RoundedTile::describe_to(KernelCode& kernel) const {
  for (const int choice : {layout_.bits, lanes_, rows_}) kernel.structural(choice);
}

void RoundedTile::emit_call(const Call& call) const {
  emit::call(key_, {call.result, call.result_stride, call.records, call.record_stride, call.row_count, call.panels,
                    call.panel_count, call.groups, call.prefetch.begin, call.prefetch.end, call.prefetch.step});
}

void RoundedTile::emit(llvm::Module& module) const {
  emit::Function function(module, key_, std::array{Pointer, I64, Pointer, I64, I64, Pointer, I64, I64, I64, I64, I64});
  for (int rows = 1; rows <= rows_; ++rows) when(equal(argument(RowCount), rows), [&] { emit_panels(rows); });
  function.finish();
}

void RoundedTile::emit_panels(int rows) const {
  const Variable group(argument(Panels));
  const Variable fetched(argument(FetchBegin));
  loop(argument(PanelCount), [&](Val panel) {
    std::vector<Variable> sums;
    for (int i = 0; i < rows * vectors; ++i) sums.emplace_back(constant({F32, lanes_}, 0));
    loop(argument(Groups), [&](Val index) {
      const Val wanted = min(fetched.get() + argument(FetchStep), argument(FetchEnd));
      loop(fetched.get(), wanted, cache_line, [&](Val position) { prefetch(offset(argument(Panels), position, 1)); });
      fetched.set(wanted);

      const Val records = offset(argument(Records), index * argument(RecordStride), RowRounder::record_bytes);
      const std::vector<Val> ranges = load_ranges(group.get());
      const std::vector<Val> products = multiply_steps(rows, records, group.get(), ranges);
      for (int i = 0; i < rows * vectors; ++i) {
        const Val of_columns = bit_cast((ranges[i % vectors] & ~layout_.zero_mask()) << RoundedGroup::scale_shift, F32);
        const Val scales = of_columns * field_of(records, i / vectors, RowRounder::scale_offset, F32);
        sums[i].set(multiply_add(convert(products[i], F32), scales, sums[i].get()));
      }
      group.set(offset(group.get(), layout_.bytes(), 1));
    });
    for (int i = 0; i < rows * vectors; ++i) {
      const Val place = (argument(ResultStride) * (i / vectors)) + (panel * layout_.width) + (i % vectors * lanes_);
      store(sums[i].get(), offset(argument(Result), place, size_of(DType::Float)));
    }
  });
}

std::vector<Val> RoundedTile::load_ranges(Val group) const {
  const Val first = offset(group, layout_.step_bytes(), 1);
  std::vector<Val> ranges;
  for (int v = 0; v < vectors; ++v)
    ranges.push_back(zero_extend(load({I16, lanes_}, offset(first, v * lanes_, RoundedGroup::range_bytes)), I32));
  return ranges;
}

std::vector<Val> RoundedTile::multiply_steps(int rows, Val records, Val group, std::span<const Val> ranges) const {
  std::vector<Val> products;
  for (int i = 0; i < rows * vectors; ++i)
    products.push_back(broadcast(field_of(records, i / vectors, RowRounder::correction_offset, I32), lanes_));
  // Nibbles become bytes with the usual zero, so that one correction serves all columns.
  std::vector<Val> lifts;
  for (const Val range : ranges) lifts.push_back((RoundedGroup::byte_zero - (range & layout_.zero_mask())) * each_byte);

  for (int line = 0; line < layout_.lines(); ++line) {
    std::vector<Val> words;
    for (int v = 0; v < vectors; ++v)
      words.push_back(load({I32, lanes_}, offset(group, (line * layout_.width) + (int64_t{v} * lanes_), word_bytes)));
    for (int half = 0; half < 8 / layout_.bits; ++half) {
      std::vector<Val> weights = words;
      for (int v = 0; layout_.has_nibbles() && v < vectors; ++v)
        weights[v] = ((words[v] >> (4 * half)) & (15 * each_byte)) + lifts[v];
      for (int row = 0; row < rows; ++row) {
        const Val steps =
            broadcast(field_of(records, row, ((half * layout_.lines()) + line) * word_bytes, I32), lanes_);
        for (int v = 0; v < vectors; ++v) {
          Val& product = products[(row * vectors) + v];
          product = dot_bytes(weights[v], steps, product, has_vnni_);
        }
      }
    }
  }
  return products;
}

}  // namespace relight::cpu
