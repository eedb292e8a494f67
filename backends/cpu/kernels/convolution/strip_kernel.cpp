#include <algorithm>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/strip.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/largest_share.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// The table is written, and the window copied, this many pixels at a time.
constexpr int pointer_lanes = 8;
constexpr int64_t pointer_bytes = 8;
/// A window stays in the first-level cache.
constexpr int64_t most_window_bytes = 20 << 10;
/// With fewer lines, a patch would copy mostly the margins that it shares with its neighbours.
constexpr int64_t least_lines = 4;

/// `[vectors, parts, turns, taps, lanes]`, as `Strip` reads them. The last vector ends with the last filter, and so may
/// overlap the one before. If there are too few for one vector, the other lanes repeat the last.
Tensor filters_by_turn(const Tensor& weight, int64_t turns, int64_t lanes) {
  const int64_t filters = weight.size(0);
  std::vector<int64_t> visitors;  // The filter whose sum lies in each lane, in each turn.
  for (int64_t next = 0; next < filters; next += lanes) {
    const int64_t first = std::min(next, std::max<int64_t>(filters - lanes, 0));
    for (int64_t turn = 0; turn < turns; ++turn) {
      for (int64_t lane = 0; lane < lanes; ++lane)
        visitors.push_back(std::min(first + lane - (lane % turns) + ((lane + turn) % turns), filters - 1));
    }
  }
  const Tensor channels = (view(iota(weight.size(1) / turns), {-1, 1, 1, 1}) * turns) + (iota(lanes) & (turns - 1));
  const Tensor taps = movedim(reshape(weight, {1, filters, weight.size(1), -1}), 3, 0);
  return contiguous(gather(taps, {view(index_tensor(visitors), {-1, 1, turns, 1, lanes}), channels}));
}

/// How far apart the taps lie in a window for this many `outputs`. It leaves out what a wide dilation skips.
int64_t spacing_of(int64_t outputs, int64_t stride, int64_t dilation) {
  return std::min(dilation, ((outputs - 1) * stride) + 1);
}

/// A copy of the inputs pays if there are turns, each of which reads them again. It also masks channels that fill no
/// vector.
Strip strip_for(const Convolution& convolution, const Context& context) {
  const Tensor& weight = convolution.weight;
  const int64_t stride = convolution.stride.back();
  const int64_t spacing = spacing_of(Strip::most_pixels(context.machine), stride, convolution.dilation.back());
  const bool fills_vector = weight.size(0) >= context.lanes(Strip::product_type(convolution.operands()));
  const bool reads_in_place = weight.size(1) == 1 && fills_vector;
  return {convolution.operands(),
          weight.size(1),
          {weight.size(-1), stride, spacing},
          reads_in_place ? Strip::Window::Pointers : Strip::Window::Vectors,
          context};
}

/// The patches along a line, and the pixels that a strip computes for the widest.
std::array<int64_t, 2> divide_line(int64_t pixels, int64_t most_pixels) {
  const int64_t patches = ceil_div(pixels, most_pixels);
  return {patches, Strip::computed_pixels(ceil_div(pixels, patches))};
}

/// The patches down an image, and the most lines in one. Threads get whole lines if they can, as they do in the
/// products before and after, so that each finds its pixels in its own cache.
std::array<int64_t, 2> divide_lines(int64_t lines, int64_t images, int64_t window_rows, int64_t taps, int64_t stride,
                                    int64_t threads) {
  int64_t patches = ceil_div(lines, std::max(((window_rows - taps) / stride) + 1, least_lines));
  if (images == 1 && lines / round_up(patches, threads) >= least_lines) patches = round_up(patches, threads);
  return {patches, ceil_div(lines, patches)};
}

/// How many vectors of channels a task takes. Tasks that split a pixel's channels may run on different threads at once,
/// so they do that only if there are too few patches, and then in runs of `granule` that share no cache line.
int64_t vectors_per_task(int64_t vectors, int64_t granule, int64_t patches, int64_t threads) {
  constexpr int64_t tasks_per_thread = 4;
  return round_up(ceil_div(vectors, ceil_div(tasks_per_thread * threads, patches)), granule);
}

/// A task is a *patch* of the output's pixels, for some vectors of channels. For each vector, it copies the patch's
/// inputs to a window, and computes a `Strip` for each line. The copy goes through a table that points to the input's
/// pixels, or to zeros for the padding, so it needs no conditions. If a copy would not pay, the table is the window.
class StripKernel final : public KernelCode {
 public:
  StripKernel(LoopForm form, const Convolution& convolution, const Dims& result, const Context& context)
      : KernelCode("strips"),
        form_(std::move(form)),
        operands_(convolution.operands()),
        strip_(strip_for(convolution, context)),
        epilogue_(form_, 0, lanes(), lanes(), *this),
        vertical_(describe_axis(convolution, result, convolution.rank() - 2)),
        horizontal_(describe_axis(convolution, result, convolution.rank() - 1)) {
    strip_.describe_to(*this);
    const auto pack = [&](const Tensor& filters) {
      return filters_by_turn(cast(filters, Strip::product_type(operands_)), strip_.turns(), lanes());
    };
    weights_ =
        add_operand({.tensor = context.workspace.converted(convolution.weight, direct_format(convolution), pack)});
    input_ = add_operand({convolution.input});
    zeros_ = add_operand({.tensor = full(Dims{result[1]}, convolution.fill, operands_)});
    channels_ = variable(result[1]);
    image_stride_ = variable(convolution.image.strides[0]);
    depth_ = variable(convolution.depth());
    fills_vector_ = structural(result[1] >= lanes());
    const int64_t parts = convolution.weight.size(1) / strip_.turns();
    parts_ = structural(parts == 1) ? fixed(1) : variable(parts);
    divide_into_tasks(result[0], context);
    call().cycles = (numel(result) / lanes() * convolution.depth()) + epilogue_.cycles();
    call().takes_bands = true;
  }

  std::vector<const Routine*> callees() const override { return {&strip_}; }

 private:
  struct Axis {
    Extent taps, stride, dilation, padding;
    Extent input_size, input_stride, output_size;
    bool is_dilated = false;
    Extent spacing, window_size;

    /// Where an index of the window lies in the input, if the patch's outputs start at `first`.
    Val position(Val first, Val index) const {
      const Val skipped = is_dilated ? min(index / spacing, Val(taps) - 1) * (Val(dilation) - spacing) : 0;
      return index + skipped + ((first * stride) - padding);
    }
  };

  struct Patch {
    Val image;
    Val top, lines;
    Val left, pixels;
  };

  /// A sequence counts as an image of one line.
  Axis describe_axis(const Convolution& convolution, const Dims& result, int64_t dim) {
    if (structural(dim < 0)) return {fixed(1), fixed(1), fixed(1), fixed(0), fixed(1), fixed(0), fixed(1)};
    return {variable(convolution.weight.size(dim + 2)),
            variable(convolution.stride[dim]),
            variable(convolution.dilation[dim]),
            variable(convolution.pad_before[dim]),
            variable(convolution.image.sizes[dim + 2]),
            variable(convolution.image.strides[dim + 2]),
            variable(result[dim + 2]),
            structural(convolution.dilation[dim] > 1)};
  }

  void describe_window(Axis& axis, Size outputs, Size spacing) {
    axis.spacing = variable(spacing);
    axis.window_size = variable(((outputs - 1) * axis.stride.value()) + ((axis.taps.value() - 1) * spacing) + 1);
  }

  void divide_into_tasks(Size images, const Context& context) {
    const int64_t most_pixels = Strip::most_pixels(context.machine);
    const auto [across, pixels] = computed<divide_line>(horizontal_.output_size.value(), most_pixels);
    describe_window(horizontal_, pixels, strip_.line().spacing);
    const Size row_bytes = horizontal_.window_size.value() * vector_bytes();
    const auto [down, lines] =
        computed<divide_lines>(vertical_.output_size.value(), images, most_window_bytes / row_bytes,
                               vertical_.taps.value(), vertical_.stride.value(), context.threads());
    describe_window(vertical_, lines,
                    computed<spacing_of>(lines, vertical_.stride.value(), vertical_.dilation.value()));
    vectors_ = variable(ceil_div(channels_.value(), lanes()));
    const int64_t granule = ceil_div(2 * Storage::alignment, lanes() * size_of(operands_));
    task_vectors_ =
        variable(computed<vectors_per_task>(vectors_.value(), granule, images * down * across, context.threads()));
    for (const Size size : {images, down, across, largest_share(vectors_.value(), task_vectors_.value())})
      call().tasks *= task_sizes_.emplace_back(variable(size)).value();

    window_pixels_ = variable(round_up(vertical_.window_size.value() * horizontal_.window_size.value(), pointer_lanes));
    table_ = add_scratch((window_pixels_.value() + pointer_lanes) * pointer_bytes);
    window_ = copies() ? add_scratch(parts_.value() * window_pixels_.value() * vector_bytes()) : table_;
    results_ = add_scratch((most_pixels + 1) * vector_bytes());
    prefetched_vectors_ = variable(largest_share(depth_.value(), lines));
  }

  int lanes() const { return strip_.lanes(); }
  int64_t vector_bytes() const { return strip_.vector_bytes(); }
  int64_t element_bytes() const { return vector_bytes() / lanes(); }
  bool copies() const { return strip_.window() == Strip::Window::Vectors; }

  /// The number of the first task of the patches that hold `line`, plus `further` patches down.
  Val task_at(Val line, int64_t further) const {
    const Val patch = (((line + 1) * task_sizes_[1]) - 1) / vertical_.output_size;
    return (patch + further) * task_sizes_[2] * task_sizes_[3];
  }

  /// A band runs the tasks that overlap it, and cuts their patches to it.
  void emit_tasks(Val begin, Val end) const override {
    const Val is_band = begin < 0;
    const Val band_top = select(is_band, ~begin / horizontal_.output_size, 0);
    const Val band_bottom = select(is_band, end / horizontal_.output_size, Val(task_sizes_[0]) * vertical_.output_size);
    const Val first_task = select(is_band, task_at(band_top, 0), begin);
    loop(first_task, select(is_band, task_at(band_bottom - 1, 1), end), 1, [&](Val task) {
      const std::vector<Val> indices = unravel(task, task_sizes_);
      const Val image_top = indices[0] * vertical_.output_size;
      const auto [patch_top, patch_lines] = even_share(indices[1], task_sizes_[1], vertical_.output_size);
      const Val top = max(patch_top, band_top - image_top);
      const Val bottom = min(patch_top + patch_lines, band_bottom - image_top);
      const auto [left, pixels] = even_share(indices[2], task_sizes_[2], horizontal_.output_size);
      emit_patch({indices[0], top, bottom - top, left, pixels}, indices[3] * task_vectors_);
    });
  }

  void emit_patch(const Patch& patch, Val first_vector) const {
    const Val first_line = (patch.image * vertical_.output_size) + patch.top;
    emit_table(patch);
    loop(first_vector, min(first_vector + task_vectors_, vectors_), 1, [&](Val vector) {
      const Val channel = fills_vector_ ? min(vector * lanes(), Val(channels_) - lanes()) : 0;
      const Val results = offset(scratch_pointer(results_), (vector * lanes()) - channel, element_bytes());
      if (copies()) emit_window(channel, window_pixels(patch));
      loop(patch.lines, [&](Val line) {
        emit_prefetches(vector, line);
        emit_strip(vector, channel, line, patch.pixels);
        epilogue_.emit({}, {((first_line + line) * horizontal_.output_size) + patch.left, patch.pixels,
                            vector * lanes(), lanes(), results, lanes()});
      });
    });
  }

  /// The rows of the window that the lines of `patch` read, and the pixels in those.
  Val window_rows(const Patch& patch) const {
    return ((patch.lines - 1) * vertical_.stride) + ((Val(vertical_.taps) - 1) * vertical_.spacing) + 1;
  }
  Val window_pixels(const Patch& patch) const { return window_rows(patch) * horizontal_.window_size; }

  Val table_entry(Val index) const { return offset(scratch_pointer(table_), index, pointer_bytes); }

  void emit_table(const Patch& patch) const {
    const int64_t bytes = size_of(operands_);
    const Val zeros = broadcast(operand_pointer(zeros_), pointer_lanes);
    const Val first = offset(operand_pointer(input_), patch.image * image_stride_, bytes);
    loop(window_rows(patch), [&](Val row) {
      const Val line = vertical_.position(patch.top, row);
      const Val start = offset(first, line * vertical_.input_stride, bytes);
      loop(0, horizontal_.window_size, pointer_lanes, [&](Val entry) {
        const Val columns = horizontal_.position(patch.left, iota(Element::I64, pointer_lanes) + entry);
        const Val is_inside = is_within(columns, horizontal_.input_size) & is_within(line, vertical_.input_size);
        store(select(is_inside, offset(start, columns * horizontal_.input_stride, bytes), zeros),
              table_entry((row * horizontal_.window_size) + entry));
      });
    });
    store(zeros, table_entry(window_pixels(patch)));  // The copy goes on to a whole step.
  }

  /// Fills the window with the inputs of the vector of filters from `first` on.
  void emit_window(Val first, Val pixels) const {
    const Val window = scratch_pointer(window_);
    if (parts_.is(1)) {
      emit_copy(window, pixels, first, lanes(), fills_vector_ ? Mask() : first_lanes(channels_, lanes()));
      return;
    }
    const int turns = strip_.turns();
    const Val group_width = Val(parts_) * turns;
    loop(0, lanes(), turns, [&](Val lane) {
      const Val group = (first + lane) / group_width;
      loop(parts_, [&](Val part) {
        emit_copy(offset(window, (part * window_pixels_ * lanes()) + lane, element_bytes()), pixels,
                  (group * group_width) + (part * turns), turns, {});
      });
    });
  }

  /// Copies `count` channels of the first `pixels`.
  void emit_copy(Val window, Val pixels, Val channel, int count, const Mask& mask) const {
    loop(0, pixels, pointer_lanes, [&](Val first) {
      const Val entries = table_entry(first);
      const Val places = offset(window, first, vector_bytes());
      for (int i = 0; i < pointer_lanes; ++i) {
        const Val pixel = load(Element::Pointer, offset(entries, i, pointer_bytes));
        store(strip_.load_operands(offset(pixel, channel, size_of(operands_)), count, mask),
              offset(places, i, vector_bytes()));
      }
    });
  }

  Val weights_at(Val index) const { return offset(operand_pointer(weights_), index, vector_bytes()); }

  /// Each line fetches its share of the next vector's weights.
  void emit_prefetches(Val vector, Val line) const {
    const Val first = ((vector + 1) * depth_) + (line * prefetched_vectors_);
    const Val end = min(first + prefetched_vectors_, Val(vectors_) * depth_);
    loop(first, end, 1, [&](Val index) { prefetch(weights_at(index)); });
  }

  void emit_strip(Val vector, Val channel, Val line, Val pixels) const {
    const Val pitch = horizontal_.window_size;
    strip_.emit_call({scratch_pointer(results_), pixels, weights_at(vector * depth_),
                      offset(scratch_pointer(window_), line * vertical_.stride * pitch, strip_.pixel_bytes()), channel,
                      parts_, window_pixels_, vertical_.taps, pitch * vertical_.spacing});
  }

  LoopForm form_;
  DType operands_;
  Strip strip_;
  Epilogue epilogue_;
  Axis vertical_, horizontal_;
  int input_, weights_, zeros_;
  bool fills_vector_;
  Extent channels_, image_stride_, depth_, parts_;
  std::vector<Extent> task_sizes_;  ///< The images, the patches down and across, and the runs of vectors.
  Extent vectors_, task_vectors_;
  Extent window_pixels_, prefetched_vectors_;
  Extent table_, window_, results_;
};

}  // namespace

bool suits_strips(const Dims& weight, const Sliding& sliding, DType operands) {
  constexpr int64_t least_groups = 4;
  constexpr int64_t most_taps = 64;  // In each direction. This and the stride bound the window.
  constexpr int64_t most_stride = 32;
  const int64_t width = weight[1];
  if (weight[0] != sliding.groups * width || weight.size() > 4 || std::max(weight[2], weight.back()) > most_taps ||
      std::ranges::max(sliding.stride) > most_stride)
    return false;
  constexpr int64_t widest_vector = 16;
  if (width < widest_vector && widest_vector % width == 0) return sliding.groups >= least_groups;

  // A tile of one vector loads an element for each multiplication, and one of two may waste much of the second. But it
  // multiplies narrow operands faster, needs no taps to make up for the turns, and copies no input for each part.
  constexpr int64_t least_turns = 4;
  constexpr int64_t least_taps = 3;
  return sliding.groups > 1 && width < 2 * widest_vector && width % least_turns == 0 && weight.back() >= least_taps &&
         (width == widest_vector || std::ranges::max(sliding.stride) == 1) &&
         size_of(operands) >= size_of(DType::Float);
}

std::unique_ptr<KernelCode> make_strip_kernel(LoopForm form, const Convolution& convolution, const Context& context) {
  const Dims result = form.sizes;
  form.permute(channels_last_order(std::ssize(result)));
  return std::make_unique<StripKernel>(std::move(form), convolution, result, context);
}

}  // namespace relight::cpu
