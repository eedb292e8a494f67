#include "backends/cuda/kernels/primitives/suppression.h"

#include <bit>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/primitives/sort.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// A set of a batch's boxes is a word of 32 bits for each thread of a warp.
constexpr int64_t batch_length = int64_t{warp_size} * warp_size;
constexpr int64_t corners = 4;

/// It computes as the CPU does, since rounding decides whether two boxes overlap too much.
struct Box {
  static Box read(const Kernel::Strided& boxes, Val index) {
    return {boxes.read({index, 0}), boxes.read({index, 1}), boxes.read({index, 2}), boxes.read({index, 3})};
  }

  void write(const Kernel::Strided& boxes, Val index) const {
    int corner = 0;
    for (const Val coordinate : {left, top, right, bottom}) boxes.write({index, corner++}, coordinate);
  }

  Val area() const { return (right - left) * (bottom - top); }

  /// The intersection over the union.
  Val overlap(const Box& other) const {
    const Val width = max(0.0, min(right, other.right) - max(left, other.left));
    const Val height = max(0.0, min(bottom, other.bottom) - max(top, other.top));
    return width * height / (area() + other.area() - (width * height));
  }

  Val left;
  Val top;
  Val right;
  Val bottom;
};

/// The memory that the launches of all batches share.
struct Suppression {
  Operand boxes;
  Operand order;  ///< It lists the boxes from the best score down.
  Operand kept;
  Operand kept_boxes;
  Operand count;
  /// For each box of a batch, this is the set of the later ones that it would suppress. It has its own bit if a box of
  /// an earlier batch suppresses it.
  Operand victims;
};

/// What both kernels know of the batch that starts at the rank `first`.
class BatchKernel : public Kernel {
 protected:
  BatchKernel(std::string kind, const Suppression& all, int64_t first)
      : Kernel(std::move(kind)),
        kept_boxes(add_strided(all.kept_boxes)),
        count(add_strided(all.count)),
        victims(add_strided(all.victims)),
        length(variable(std::min<int64_t>(batch_length, all.order.geometry.numel() - first))),
        boxes_(add_strided(all.boxes)),
        order_(add_strided(all.order)),
        first_(variable(first)) {}

  /// The index of a box of the batch. A `rank` beyond its end stands for the last.
  Val index_of(Val rank) const { return order_.read({0, Val(first_) + min(rank, Val(length) - 1)}); }
  Box box_at(Val index) const { return Box::read(boxes_, index); }

  Val kept_before() const {
    const Variable number(0);
    when(Val(first_) > 0, [&] { number.set(count.read({0})); });
    return number.get();
  }

  Strided kept_boxes, count, victims;
  Extent length;

 private:
  Strided boxes_, order_;
  Extent first_;
};

/// A block finds the victims of one box.
class OverlapKernel final : public BatchKernel {
 public:
  OverlapKernel(const Suppression& all, int64_t first, double threshold)
      : BatchKernel("overlap", all, first), threshold_(variable_bits(std::bit_cast<int64_t>(threshold))) {
    set_tasks(length.value(), block_threads);
  }

 private:
  static Val either(Val a, Val b) { return a | b; }

  Val suppresses(const Box& better, const Box& worse) const {
    return convert(better.overlap(worse), Element::F64) > bit_cast(threshold_, Element::F64);
  }

  Val is_suppressed_already(const Box& box, Val thread) const {
    const Variable is_found(constant(Element::Bit, 0));
    loop(thread, kept_before(), block_threads, [&](Val index) {
      const Val overlaps = suppresses(Box::read(kept_boxes, index), box);
      is_found.set(is_found.get() | overlaps);
    });
    return Teamwork({block_threads}).fold(is_found.get(), either);
  }

  void emit_task(Val rank, Val thread) const override {
    const Box box = box_at(index_of(rank));
    const Val is_suppressed = is_suppressed_already(box, thread);
    Teamwork warp({warp_size});
    loop(warp.group(), (Val(length) + (warp_size - 1)) / warp_size, block_threads / warp_size, [&](Val word) {
      const Val other = (word * warp_size) + warp.member();
      const Val overlaps = suppresses(box, box_at(index_of(other)));
      const Val is_victim = select(other > rank, overlaps, equal(other, rank) & is_suppressed);
      const Val bit = convert(is_victim, Element::I32) << convert(warp.member(), Element::I32);
      const Val bits = warp.fold(bit, either);
      when(equal(warp.member(), 0), [&] { store(bits, victims.pointer(std::array{rank, word})); });
    });
  }

  Extent threshold_;
};

/// One warp keeps each box that no kept one has for a victim. Each thread holds one word of the set of victims.
class DecisionKernel final : public BatchKernel {
 public:
  DecisionKernel(const Suppression& all, int64_t first)
      : BatchKernel("decide", all, first), kept_(add_strided(all.kept)) {
    set_tasks(1, warp_size);
  }

 private:
  /// Decides on the boxes of one word of the set. Returns where this thread's box goes among the kept ones, or -1.
  Val decide(Val word, Val lane, const Variable& removed, const Variable& total) const {
    const Val last = Val(length) - 1;
    std::vector<Val> sets;  // All loads come first, so that no decision waits for one.
    for (int bit = 0; bit < warp_size; ++bit) {
      const std::array place{min((word * warp_size) + bit, last), min(lane, last / warp_size)};
      sets.push_back(load(Element::I32, victims.pointer(place)));
    }
    Val place = -1;
    for (int bit = 0; bit < warp_size; ++bit) {
      const Val joined = removed.get() | sets[bit];
      const Val is_spared = equal((read_in_warp(joined, word) >> bit) & 1, 0);
      const Val is_kept = is_spared & ((word * warp_size) + bit <= last);
      removed.set(select(is_kept, joined, removed.get()));
      place = select(is_kept & equal(lane, bit), total.get(), place);
      total.set(total.get() + convert(is_kept, Element::I64));
    }
    return place;
  }

  void emit_task(Val /*task*/, Val lane) const override {
    const Variable total(kept_before());
    const Variable removed(constant(Element::I32, 0));
    loop((Val(length) + (warp_size - 1)) / warp_size, [&](Val word) {
      const Val index = index_of((word * warp_size) + lane);
      const Box box = box_at(index);
      const Val place = decide(word, lane, removed, total);
      when(place >= 0, [&] {
        kept_.write({place}, index);
        box.write(kept_boxes, place);
      });
    });
    when(equal(lane, 0), [&] { count.write({0}, total.get()); });
  }

  Strided kept_;
};

}  // namespace

void add_suppression(Launches& launches, const Operand& boxes, const Operand& scores, double threshold,
                     const Operand& kept, const Operand& count) {
  const int64_t length = scores.geometry.numel();
  const Suppression all{
      .boxes = boxes,
      .order = launches.scratch(DType::Long, Geometry::contiguous({1, length})),
      .kept = kept,
      .kept_boxes = launches.scratch(compute_type(boxes.dtype), Geometry::dense({length, corners}, {1, 0})),
      .count = count,
      .victims = launches.scratch(DType::Int, Geometry::contiguous({batch_length, warp_size}))};
  add_sort(launches, scores.viewed({{1, length}, {0, scores.geometry.strides[0]}}), true, all.order);
  for (int64_t first = 0; first < length; first += batch_length) {
    launches.all.push_back(std::make_unique<OverlapKernel>(all, first, threshold));
    launches.all.push_back(std::make_unique<DecisionKernel>(all, first));
  }
}

}  // namespace relight::cuda
