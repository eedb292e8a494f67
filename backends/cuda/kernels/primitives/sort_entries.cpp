#include "backends/cuda/kernels/primitives/sort_entries.h"

#include "backends/cuda/kernels/kernel.h"

namespace relight::cuda {
namespace {

using namespace emit;

constexpr int position_bits = 31;
constexpr int64_t most_packed_positions = (int64_t{1} << position_bits) - 1;
constexpr int64_t word_bytes = sizeof(int64_t);

/// Slots are counted in 32 bits, which a GPU handles twice as fast.
Val narrow(Val number) { return convert(number, Element::I32); }

void over_slots(Val count, const std::function<void(Val)>& body) {
  loop(narrow(thread_in_block()), count, narrow(block_threads), body);
}

}  // namespace

Val sort_key(Val value, DType dtype) {
  if (dtype == DType::UInt64) return value ^ INT64_MIN;
  if (!value.shape().is_float()) return convert(value, Element::I64);
  const bool is_double = value.shape().element == Element::F64;
  const int64_t highest = is_double ? INT64_MAX : INT32_MAX;
  const Val bits = convert(bit_cast(value, is_double ? Element::I64 : Element::I32), Element::I64);
  const Val magnitude = bits & highest;
  const Val key = select(bits < 0, -magnitude, magnitude);
  return select(equal(value, value), key, highest);
}

int SortEntry::words_for(DType dtype, int64_t length) {
  return size_of(dtype) < word_bytes && length <= most_packed_positions ? 1 : 2;
}

SortEntry SortEntry::of(Val key, Val position, int words) {
  if (words == 1) return {{(key << position_bits) | position}};
  return {{key, position}};
}

SortEntry SortEntry::last(int words) { return {std::vector<Val>(words, INT64_MAX)}; }

SortEntry SortEntry::load(Val pointer, int words) {
  const Val vector = emit::load({Element::I64, words}, pointer);
  SortEntry entry;
  for (int word = 0; word < words; ++word) entry.words.push_back(lane(vector, word));
  return entry;
}

SortEntry SortEntry::select(Val condition, const SortEntry& if_true, const SortEntry& if_false) {
  SortEntry entry;
  for (size_t word = 0; word < if_true.words.size(); ++word)
    entry.words.push_back(emit::select(condition, if_true.words[word], if_false.words[word]));
  return entry;
}

void SortEntry::store(Val pointer) const {
  emit::store(words.size() == 1 ? words[0] : emit::select(equal(iota(Element::I32, 2), 0), words[0], words[1]),
              pointer);
}

Val SortEntry::position() const { return words.size() == 1 ? words[0] & most_packed_positions : words[1]; }

Val SortEntry::comes_before(const SortEntry& other) const {
  const Val is_less = words[0] < other.words[0];
  if (words.size() == 1) return is_less;
  const Val is_tied = equal(words[0], other.words[0]);
  return is_less | (is_tied & (words[1] < other.words[1]));
}

SortTile::SortTile(int words, Val count) : count_(narrow(count)) {
  for (int word = 0; word < words; ++word) planes_.push_back(shared_memory(capacity * word_bytes));
}

SortEntry SortTile::get(Val slot) const {
  SortEntry entry;
  for (const Val plane : planes_) entry.words.push_back(load(Element::I64, offset(plane, slot, word_bytes)));
  return entry;
}

void SortTile::set(Val slot, const SortEntry& entry) const {
  for (size_t word = 0; word < planes_.size(); ++word)
    store(entry.words[word], offset(planes_[word], slot, word_bytes));
}

void SortTile::fill(const std::function<SortEntry(Val)>& entry_at) const {
  over_slots(count_, [&](Val slot) { set(slot, entry_at(zero_extend(slot, Element::I64))); });
  synchronize_block();
}

void SortTile::drain(const std::function<void(Val, const SortEntry&)>& take) const {
  over_slots(count_, [&](Val slot) {
    const SortEntry entry = get(slot);
    take(zero_extend(slot, Element::I64), entry);
  });
}

void SortTile::exchange(Val distance, Val flipped) const {
  over_slots(count_ >> 1, [&](Val pair) {
    const Val low = pair + (pair & -distance);  // This makes room for a bit of zero.
    const Val high = low ^ flipped;
    const SortEntry first = get(low);
    const SortEntry second = get(high);
    when(second.comes_before(first), [&] {
      set(low, second);
      set(high, first);
    });
  });
  synchronize_block();
}

void SortTile::merge(Val length) const {
  // The first step meets the second half from its end, so that all steps can put the lesser entry first.
  const Val half = narrow(length) >> 1;
  const Variable distance(half);
  while_loop([&] { return distance.get() > 0; },
             [&] {
               const Val current = distance.get();
               exchange(current, select(equal(current, half), narrow(length) - 1, current));
               distance.set(current >> 1);
             });
}

void SortTile::sort(Val length) const {
  const Variable sorted(narrow(1));
  while_loop([&] { return sorted.get() < narrow(length); },
             [&] {
               sorted.set(sorted.get() << 1);
               merge(sorted.get());
             });
}

}  // namespace relight::cuda
