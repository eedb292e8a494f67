#include "backends/cpu/fourier/fourier_kernel.h"

#include <algorithm>
#include <ranges>

#include "backends/cpu/fourier/block_transform.h"
#include "backends/cpu/fourier/complex_vectors.h"
#include "backends/cpu/fourier/transposer.h"
#include "backends/cpu/kernels/epilogue.h"
#include "runtime/ops/linalg/fourier_tables.h"

namespace relight::cpu {
namespace {

using namespace emit;

bool has_contiguous_signals(const Geometry& geometry) {
  return is_same(geometry.sizes.back(), 1) || assume_equal(geometry.strides.back(), 1);
}

/// Whether enough signals lie side by side to be worth a vector.
bool has_signals_abreast(const Geometry& geometry) {
  constexpr int64_t least_neighbours = 6;
  const Geometry present = geometry.hint();
  int64_t neighbours = 1;
  for (const int64_t dim : std::views::reverse(present.order())) {
    if (dim + 1 < present.rank() && present.strides[dim] == neighbours) neighbours *= present.sizes[dim];
  }
  return neighbours >= least_neighbours;
}

/// The signals as `[outer..., across...]`. A block takes its lanes from the dimensions `across`, counted as if they
/// were one. Where each signal is contiguous, a block is transposed on its way in or out. Elsewhere its lanes are
/// neighbours.
struct Batch {
  /// Puts the space of `form` in the order that its epilogue needs.
  Batch(LoopForm& form, Value* input)
      : reads_rows(has_contiguous_signals(input->type()->geometry())),
        writes_rows(!has_signals_abreast({form.sizes, form.accesses[0].strides})) {
    form.accesses.push_back({input, input->type()->geometry().strides});
    const Dims& leader = (reads_rows ? form.accesses.front() : form.accesses.back()).strides;
    const int64_t signal = std::ssize(form.sizes) - 1;
    Dims order;
    std::ranges::copy_if(identity_order(signal), std::back_inserter(order),
                         [&](int64_t dim) { return !is_same(form.sizes[dim], 1); });
    std::ranges::sort(order, {}, [&](int64_t dim) {
      return std::tuple(leader[dim].hint() != 0, -leader[dim].hint(), form.sizes[dim].hint() > 1, dim);
    });
    order.push_back(signal);
    form.permute(order);
    const int64_t rank = form.merge(0, std::ssize(order) - 1);
    outer_rank = reads_rows && writes_rows ? 0 : rank - 1;
    geometry = {form.sizes, form.accesses.back().strides};
    form.accesses.pop_back();
    order = identity_order(rank + 1);
    if (!writes_rows) std::swap(order[rank - 1], order[rank]);
    form.permute(order);
  }

  bool reads_rows;
  bool writes_rows;
  int64_t outer_rank;
  Geometry geometry;  ///< These are the input's strides, with the signal last.
};

class FourierKernel final : public KernelCode {
 public:
  FourierKernel(LoopForm form, const FourierNode& transform, const Context& context)
      : KernelCode("fourier"),
        form_(std::move(form)),
        batch_(form_, transform.input),
        side_(structural(transform.real_side)),
        input_type_(structural(transform.input->type()->dtype())),
        vector_(register_type(input_type_), structural(context.lanes(real_type(input_type_)))),
        transform_(vector_, side_),
        transposer_(vector_),
        epilogue_(form_, batch_.outer_rank, vector_.lanes, vector_.lanes, *this),
        input_(add_operand({transform.input})),
        roots_(add_operand({transform.roots})),
        schedule_(add_operand({transform.schedule})),
        length_(variable(transform.length)),
        points_(variable(complex_points(transform.length, side_))),
        period_(variable(fourier_period(points_.value()))),
        given_length_(variable(transform.input->type()->geometry().sizes.back())),
        input_length_(variable(transform.input_length())),
        result_length_(variable(transform.result_length())),
        sign_(variable(transform.is_inverse ? -1 : 1)),
        divisor_(variable(static_cast<int64_t>(transform.divisor))) {
    structural(batch_.reads_rows);
    structural(batch_.writes_rows);
    describe_batch();
    // Transposing, and the epilogue, move whole vectors past the end of each signal.
    const Size block_bytes =
        ((2 * (period_.value() + 1)) + (3 * vector_.lanes)) * vector_.element_bytes() * vector_.lanes;
    signals_ = add_scratch(block_bytes);
    spare_ = add_scratch(block_bytes);
    constexpr int64_t cycles_per_point = 32;
    call().cycles = (call().tasks * period_.value() * cycles_per_point) + epilogue_.cycles();
  }

  std::vector<const Routine*> callees() const override {
    if (batch_.reads_rows || batch_.writes_rows) return {&transform_, &transposer_};
    return {&transform_};
  }

 private:
  /// The signals of one task.
  struct Block {
    std::vector<Val> outer;
    Val first;
    Val count;
  };

  void describe_batch() {
    const int64_t rank = structural(batch_.geometry.rank() - 1);
    Size across = 1;
    for (int64_t dim = 0; dim < rank; ++dim) {
      const Size size = batch_.geometry.sizes[dim];
      const bool is_outer = dim < batch_.outer_rank;
      (is_outer ? task_sizes_ : across_sizes_).push_back(variable(size));
      const Size step = batch_.geometry.strides[dim];
      strides_.push_back(is_outer || batch_.reads_rows ? variable(step) : stride(step));
      if (!is_outer) across *= size;
    }
    sample_stride_ = variable(batch_.geometry.strides.back());
    across_ = variable(across);
    task_sizes_.push_back(variable(ceil_div(across, vector_.lanes)));
    for (const Extent size : task_sizes_) call().tasks *= size.value();
  }

  int64_t input_slots() const { return side_ == RealSide::Input ? 1 : 2; }
  int64_t result_slots() const { return side_ == RealSide::Output ? 1 : 2; }
  Slots signals() const { return {scratch_pointer(signals_), vector_}; }

  /// The first element of signal number `index` among those across.
  Val input_pointer(const Block& block, Val index) const {
    std::vector<Val> indices = block.outer;
    std::ranges::copy(unravel(index, across_sizes_), std::back_inserter(indices));
    return offset(operand_pointer(input_), dot(indices, strides_), size_of(input_type_));
  }

  void emit_read(const Block& block) const {
    const Slots slots = signals();
    const Val samples = min(given_length_, input_length_);
    if (batch_.reads_rows) {
      const auto row = [&](Val lane) { return input_pointer(block, block.first + min(lane, block.count - 1)); };
      transposer_.emit_from_rows(row, samples * input_slots(), slots.start);
    } else {
      const Val first = input_pointer(block, block.first);
      const Val mask = first_lanes(block.count, vector_.lanes);
      loop(samples, [&](Val i) {
        const Val pointer = offset(first, i * sample_stride_, size_of(input_type_));
        const Val sample = load_elements(input_type_, pointer, strides_.back(), vector_.lanes, mask);
        if (side_ == RealSide::Input) slots.store(i, sample);
        if (side_ != RealSide::Input) slots.set(i, {part_of(sample, 0), part_of(sample, 1)});
      });
    }
    loop(samples * input_slots(), Val(input_length_) * input_slots(), 1,
         [&](Val slot) { slots.store(slot, slots.zero()); });
  }

  void emit_write(const Block& block) const {
    const Slots slots = signals();
    const int lanes = vector_.lanes;
    if (batch_.writes_rows) {
      const Val count = Val(result_length_) * result_slots();
      const Val rows = scratch_pointer(spare_);
      // An odd number of vectors keeps the rows in different sets of the cache.
      const Val stride = (((count + (lanes - 1)) / lanes) | 1) * lanes;
      transposer_.emit_to_rows(slots.start, count, rows, stride);
      epilogue_.emit(block.outer, {block.first, block.count, 0, result_length_, rows, stride / result_slots()});
      return;
    }
    if (side_ != RealSide::Output) {
      loop(result_length_, [&](Val i) {
        const auto [real, imaginary] = slots.get(i);
        store(interleaved(real, imaginary), slots.from(i).start);
      });
    }
    epilogue_.emit(block.outer, {0, result_length_, block.first, block.count, slots.start, lanes});
  }

  Val emit_scale() const {
    const Val length = convert(length_, Element::F64);
    const auto is = [&](Divisor divisor) { return equal(divisor_, static_cast<int64_t>(divisor)); };
    const Val root = intrinsic(Intrinsic::Sqrt, length);
    const Val divisor = select(is(Divisor::RootOfLength), root, length);
    return convert(select(is(Divisor::One), 1.0, 1.0 / divisor), vector_.element);
  }

  void emit_tasks(Val begin, Val end) const override {
    const BlockTransform::Call call{signals().start,
                                    scratch_pointer(spare_),
                                    length_,
                                    points_,
                                    period_,
                                    operand_pointer(schedule_),
                                    operand_pointer(roots_),
                                    convert(sign_, vector_.element),
                                    emit_scale()};
    loop(begin, end, 1, [&](Val task) {
      std::vector<Val> outer = unravel(task, task_sizes_);
      const Val first = outer.back() * vector_.lanes;
      outer.pop_back();
      const Block block{std::move(outer), first, min(across_ - first, vector_.lanes)};
      emit_read(block);
      transform_.emit_call(call);
      emit_write(block);
    });
  }

  LoopForm form_;
  Batch batch_;
  RealSide side_;
  DType input_type_;
  Shape vector_;
  BlockTransform transform_;
  Transposer transposer_;
  Epilogue epilogue_;
  int input_, roots_, schedule_;
  Extent length_, points_, period_, given_length_, input_length_, result_length_, sign_, divisor_;
  std::vector<Extent> task_sizes_, across_sizes_, strides_;
  Extent sample_stride_, across_, signals_, spare_;
};

}  // namespace

std::unique_ptr<KernelCode> make_fourier_kernel(LoopForm form, const Context& context) {
  const auto transform = form.contraction_as<FourierNode>();
  return std::make_unique<FourierKernel>(std::move(form), transform, context);
}

bool suits_fourier_kernel(const Geometry& input) { return has_contiguous_signals(input) || has_signals_abreast(input); }

}  // namespace relight::cpu
