#include "backends/cpu/kernels/narrow/rounded_tile.h"

#include <array>
#include <bit>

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

constexpr int byte_zero_shift = std::countr_zero(unsigned{RoundedGroup::byte_zero});
constexpr int64_t word_bytes = RoundedGroup::word_bytes;
// A byte or a half times these fills a word.
constexpr int64_t each_byte = 0x01010101;
constexpr int each_half = 0x00010001;

Val field_of(Val records, int row, Val position, Shape shape) {
  return load(shape, offset(records, (row * RowRounder::record_bytes) + position, 1));
}

/// The low or the high half of each byte.
Val nibbles_of(Val words, int half) { return (words >> (4 * half)) & (15 * each_byte); }

}  // namespace

RoundedTile::RoundedTile(const RoundedGroup& layout, const Context& context)
    : layout_(layout),
      dots_(context.machine),
      is_arm_(context.machine.is_arm()),
      lanes_(context.lanes(DType::Float)),
      // Three quarters of the registers accumulate: an integer and a float for each result. On Arm half of them do,
      // since others hold the rows.
      rows_(context.machine.vector_registers * (is_arm_ ? 2 : 3) / 4 / (2 * vectors)),
      key_(fmt::format("rounded_tile_int{}_{}x{}", layout.bits, rows_, layout.width)) {}

Size RoundedTile::cycles(Size rows) const {
  constexpr int64_t bytes_per_cycle = 8;
  const int64_t cycles_per_vector = dots_.has_byte_instruction() ? 5 : 10;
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
      const std::vector<Val> products = multiply(rows, records, group.get(), ranges);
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

Val RoundedTile::load_words(Val group, Val line, int vector) const {
  return load({I32, lanes_}, offset(group, (line * layout_.width) + (int64_t{vector} * lanes_), word_bytes));
}

Val RoundedTile::load_steps(Val records, int row, Val line, int half) const {
  return broadcast(field_of(records, row, ((half * layout_.lines()) + line) * word_bytes, I32), lanes_);
}

std::vector<Val> RoundedTile::corrections(int rows, Val records, std::span<const Val> ranges) const {
  std::vector<Val> products;
  for (int i = 0; i < rows * vectors; ++i) {
    const Val correction = broadcast(field_of(records, i / vectors, RowRounder::correction_offset, I32), lanes_);
    products.push_back(layout_.has_nibbles()
                           ? (correction >> byte_zero_shift) * (ranges[i % vectors] & layout_.zero_mask())
                           : correction);
  }
  return products;
}

std::vector<Val> RoundedTile::multiply(int rows, Val records, Val group, std::span<const Val> ranges) const {
  if (!dots_.has_byte_instruction()) return multiply_nibbles(rows, records, group, ranges);
  return is_arm_ ? multiply_by_lanes(rows, records, group, ranges) : multiply_bytes(rows, records, group, ranges);
}

std::vector<Val> RoundedTile::multiply_bytes(int rows, Val records, Val group, std::span<const Val> ranges) const {
  std::vector<Val> products;
  for (int i = 0; i < rows * vectors; ++i)
    products.push_back(broadcast(field_of(records, i / vectors, RowRounder::correction_offset, I32), lanes_));
  // Nibbles become bytes with the usual zero, so that one correction serves all columns.
  std::vector<Val> lifts;
  for (const Val range : ranges) lifts.push_back((RoundedGroup::byte_zero - (range & layout_.zero_mask())) * each_byte);

  for (int line = 0; line < layout_.lines(); ++line) {
    for (int half = 0; half < 8 / layout_.bits; ++half) {
      for (int i = 0; i < rows * vectors; ++i) {
        const Val words = load_words(group, line, i % vectors);
        const Val weights = layout_.has_nibbles() ? nibbles_of(words, half) + lifts[i % vectors] : words;
        products[i] = dots_.of_bytes(weights, load_steps(records, i / vectors, line, half), products[i]);
      }
    }
  }
  return products;
}

std::vector<Val> RoundedTile::multiply_by_lanes(int rows, Val records, Val group, std::span<const Val> ranges) const {
  // Centered bytes have lost their zero. Nibbles keep theirs, since they are the same with and without a sign.
  const bool is_centered = dots_.centers_bytes() && !layout_.has_nibbles();
  std::vector<Val> products = is_centered ? std::vector(size_t{vectors} * rows, constant({I32, lanes_}, 0))
                                          : corrections(rows, records, ranges);
  for (int word = 0; word < rounding_group / word_bytes; ++word) {
    for (int i = 0; i < rows * vectors; ++i) {
      const Val steps = field_of(records, i / vectors, (word - (word % lanes_)) * word_bytes, {I32, lanes_});
      const Val words = load_words(group, word % layout_.lines(), i % vectors);
      const Val weights =
          layout_.has_nibbles() ? nibbles_of(words, word / layout_.lines()) : dots_.unsigned_operand(words);
      products[i] = dots_.of_bytes(weights, broadcast(lane(steps, word % lanes_), lanes_), products[i]);
    }
  }
  return products;
}

std::vector<Val> RoundedTile::multiply_nibbles(int rows, Val records, Val group, std::span<const Val> ranges) const {
  std::vector<Val> products = corrections(rows, records, ranges);
  // Bytes take a pass for each half, since the registers would not hold the sums of both.
  for (int pass = 0; pass < layout_.bits / 4; ++pass) {
    std::vector<Variable> sums;
    for (int i = 0; i < rows * vectors; ++i) sums.emplace_back(constant({I32, lanes_}, 0));
    loop(layout_.lines(), [&](Val line) {
      for (int half = 0; half < 8 / layout_.bits; ++half) {
        for (int i = 0; i < rows * vectors; ++i) {
          const Val nibbles = nibbles_of(load_words(group, line, i % vectors), pass + half);
          sums[i].set(dots_.of_nibbles(nibbles, load_steps(records, i / vectors, line, half), sums[i].get()));
        }
      }
    });
    const Val worth = constant({I32, lanes_}, each_half << (4 * pass));
    for (int i = 0; i < rows * vectors; ++i) products[i] = dots_.of_halves(sums[i].get(), worth, products[i]);
  }
  return products;
}

}  // namespace relight::cpu
