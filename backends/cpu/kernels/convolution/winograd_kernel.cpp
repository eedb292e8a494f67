#include <algorithm>
#include <array>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/winograd_filters.h"
#include "backends/cpu/kernels/epilogue.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

using namespace emit;

constexpr int64_t bytes = sizeof(float);

/// A patch is computed directly if its norm is more than this many times that of its weakest window. The error of an
/// output is up to a millionth of the patch's norm, and so stays below about 1e-4 of its own window's.
constexpr double most_contrast = 128;
/// Squares that are any smaller may have underflowed, and tell nothing.
constexpr double least_energy = 1e-30;

Size count_patches(const WinogradScheme& scheme, const Dims& result) {
  return result[0] * ceil_div(result[2], scheme.outputs) * ceil_div(result[3], scheme.outputs);
}

/// For each of `batches`, the blocks of patches, the groups of panels, and the most patches in a block. `block_tiles`
/// is the usual length.
std::array<int64_t, 3> divide_patches(int64_t batches, int64_t patches, int64_t tile_rows, int64_t block_tiles,
                                      int64_t most_groups, int64_t threads) {
  int64_t blocks = ceil_div(patches, block_tiles * tile_rows);
  int64_t groups = 1;
  const auto is_balanced = [&] {
    const int64_t tasks = batches * blocks * groups;
    return tasks % threads == 0 || tasks >= 12 * threads;
  };
  while (!is_balanced() && groups < most_groups) ++groups;
  while (!is_balanced() && patches / (blocks + 1) >= tile_rows) ++blocks;
  return {blocks, groups, ceil_div(patches, blocks)};
}

/// A task is a block of patches and a group of panels. It transforms the patches once. Then, for each panel, it
/// multiplies plane by plane, and transforms the products back. Each group of a grouped convolution is a *batch*
/// with tasks of its own.
///
/// In scratch memory, the planes of one patch follow each other, so that both transforms run through it in order.
///
/// The transforms mix all pixels of a patch, so an outlier would spoil outputs whose windows miss it. The first one
/// therefore compares the patch's *energy*, its sum of squares weighted by each channel's influence, with that of a few
/// pixels of which every window holds one. If it is much greater or not finite, the patch is *uneven*, and its outputs
/// are computed again by the direct algorithm.
class WinogradKernel final : public KernelCode {
 public:
  WinogradKernel(LoopForm form, const WinogradScheme& scheme, const Convolution& convolution, const Dims& result,
                 const Context& context)
      : KernelCode(scheme.name),
        scheme_(scheme),
        form_(std::move(form)),
        tile_(DType::Float, form_.sizes.back(), convolution.weight.size(1), context),
        epilogue_(form_, 1, lanes(), tile_.width(), *this) {
    tile_.describe_to(*this);
    const Geometry& image = convolution.image;
    const Tensor filters = context.workspace.converted(
        convolution.weight, in_groups(scheme.name, convolution),
        [&](const Tensor& weight) { return transform_filters(scheme, weight, convolution.groups, tile_, context); });
    filters_ = add_operand({.tensor = filters});
    influences_ = add_operand({.tensor = context.workspace.converted(
                                   convolution.weight, in_groups("influences", convolution), [&](const Tensor& weight) {
                                     return channel_influences(weight, convolution.groups);
                                   })});
    // Last, since this lets go of the weight.
    taps_ = add_operand(
        {.tensor = convolution.packed_filters(in_groups("taps beside Winograd's", convolution), tile_, context)});
    input_ = add_operand({convolution.input});
    batches_ = variable(convolution.groups);
    channels_ = variable(convolution.weight.size(1));
    zeros_ = add_operand({.tensor = full(Dims{channels_.value()}, 0, DType::Float)});
    has_whole_vectors_ = structural(channels_.value() % lanes() == 0);
    image_stride_ = variable(image.strides[0]);
    patch_counts_ = {variable(result[0])};
    for (int dim = 0; dim < 2; ++dim) {
      axes_[dim] = {variable(image.sizes[dim + 2]), variable(image.strides[dim + 2]),
                    variable(convolution.pad_before[dim]), variable(result[dim + 2])};
      patch_counts_.push_back(variable(ceil_div(result[dim + 2], scheme.outputs)));
    }
    divide_into_tasks(count_patches(scheme, result), filters, context);
    call().cycles = winograd_cycles(scheme, convolution, result, context) + epilogue_.cycles();
  }

  std::vector<const Routine*> callees() const override { return {&tile_}; }

 private:
  struct Axis {
    Extent input_size;
    Extent input_stride;
    Extent padding;
    Extent output_size;
  };

  int lanes() const { return tile_.vector().lanes; }

  /// The stride counts elements. One more cache line keeps the patches out of each other's cache sets.
  int64_t patch_stride(int64_t plane) const { return (scheme_.planes() * plane) + (Storage::alignment / bytes); }
  int64_t product_stride() const { return patch_stride(tile_.width()); }

  void divide_into_tasks(Size patches, const Tensor& filters, const Context& context) {
    // If the filters fit in the second-level cache, a block should nearly fit in the first. If not, it should be long.
    constexpr int64_t short_block = 2;  // In tiles.
    constexpr int64_t long_block = 10;
    filter_bytes_ = variable(filters.numel() * bytes);
    const bool are_filters_cached = 2 * filter_bytes_.value() <= context.machine.cache_bytes;
    const int64_t panels = filters.size(0) / batches_.value();
    const auto [blocks, groups, room] =
        computed<divide_patches>(batches_.value(), patches, tile_.rows(), are_filters_cached ? short_block : long_block,
                                 are_filters_cached ? 1 : panels, context.threads());

    patches_ = variable(patches);
    panels_ = variable(panels);
    blocks_ = variable(blocks);
    groups_ = variable(groups);
    call().tasks = batches_.value() * blocks * groups;
    prefetch_step_ = variable(are_filters_cached ? Size() : tile_.prefetch_step(ceil_div(room, tile_.rows())));
    input_plane_ = variable(round_up(channels_.value(), lanes()));
    input_stride_ = variable(patch_stride(input_plane_.value()));
    inputs_ = add_scratch(room * input_stride_.value() * bytes);
    products_ = add_scratch(room * product_stride() * bytes);
    corners_ = add_scratch(room * corner_words * int64_t{sizeof(int64_t)});
  }

  /// Where a patch's outputs go: the number of its first pixel, how many rows and columns lie within the image, and
  /// whether they must be computed directly.
  enum Corner : uint8_t { FirstPixel, Height, Width, IsUneven };
  static constexpr int64_t corner_words = 4;
  Val corner(Val slot, Corner word) const {
    return offset(scratch_pointer(corners_), (slot * corner_words) + int64_t{word}, sizeof(int64_t));
  }

  void emit_tasks(Val begin, Val end) const override {
    loop(begin, end, 1, [&](Val task) {
      const std::vector<Val> indices = unravel(task, std::array{batches_, blocks_, groups_});
      const Val batch = indices[0];
      const auto [first_patch, patches] = even_share(indices[1], blocks_, patches_);
      const auto [first_panel, panels] = even_share(indices[2], groups_, panels_);
      loop(patches, [&](Val slot) { emit_input_transform(batch, first_patch + slot, slot); });
      loop(first_panel, first_panel + panels, 1, [&](Val panel) {
        emit_products((batch * panels_) + panel, patches);
        loop(patches, [&](Val slot) { emit_outputs(batch, first_patch + slot, slot, panel); });
      });
    });
  }

  /// The image that a patch lies in, the row and the column of its first output, and its first channel.
  struct Place {
    Val image, top, left, channel;
  };

  Place place_of(Val batch, Val patch) const {
    const std::vector<Val> indices = unravel(patch, patch_counts_);
    return {indices[0], indices[1] * scheme_.outputs, indices[2] * scheme_.outputs, batch * channels_};
  }

  /// `row` and `column` count from the corner of the image. Either may be a vector.
  Val pixel_at(const Place& place, Val row, Val column) const {
    const Val start = (place.image * image_stride_) + place.channel;
    const Val line = offset(operand_pointer(input_), start + (row * axes_[0].input_stride), bytes);
    return offset(line, column * axes_[1].input_stride, bytes);
  }

  /// A table with a row of `Tile::most_rows` pointers for each row of the patch. The padding points to zeros.
  Val emit_pixel_table(const Place& place) const {
    const Val columns = iota(Element::I64, Tile::most_rows) + (place.left - axes_[1].padding);
    const Val are_inside = is_within(columns, axes_[1].input_size);
    // With one more row, a whole vector can be read from any entry.
    const Val table = stack_memory(int64_t{scheme_.points() + 1} * Tile::most_rows * sizeof(void*));
    for (int row = 0; row < scheme_.points(); ++row) {
      const Val position = (place.top - axes_[0].padding) + row;
      const Val is_inside = are_inside & is_within(position, axes_[0].input_size);
      store(select(is_inside, pixel_at(place, position, columns), operand_pointer(zeros_)), entry_of(table, row, 0));
    }
    return table;
  }

  static Val entry_of(Val table, Val row, Val column) {
    return offset(table, (row * Tile::most_rows) + column, sizeof(void*));
  }

  /// Pixels of the image, of which each window of the patch holds one.
  std::vector<Val> emit_probes(const Place& place) const {
    const auto nearest_inside = [](Val first, int index, const Axis& axis) {
      return min(max(first - axis.padding + index, 0), Val(axis.input_size) - 1);
    };
    std::vector<Val> probes;
    for (const int row : scheme_.probes) {
      for (const int column : scheme_.probes)
        probes.push_back(
            pixel_at(place, nearest_inside(place.top, row, axes_[0]), nearest_inside(place.left, column, axes_[1])));
    }
    return probes;
  }

  void emit_input_transform(Val batch, Val patch, Val slot) const {
    const Place place = place_of(batch, patch);
    const Val line = (place.image * axes_[0].output_size) + place.top;
    store((line * axes_[1].output_size) + place.left, corner(slot, FirstPixel));
    store(min(Val(axes_[0].output_size) - place.top, scheme_.outputs), corner(slot, Height));
    store(min(Val(axes_[1].output_size) - place.left, scheme_.outputs), corner(slot, Width));

    const Val table = emit_pixel_table(place);
    const std::vector<Val> probes = emit_probes(place);
    const Variable energy(constant(tile_.vector(), 0));
    std::vector<Variable> probed_energies;
    for (size_t i = 0; i < probes.size(); ++i) probed_energies.emplace_back(constant(tile_.vector(), 0));
    vector_loop(0, channels_, lanes(), has_whole_vectors_, [&](Val channel, const Mask& mask) {
      const auto channels_of = [&](Val pixel) { return load(tile_.vector(), offset(pixel, channel, bytes), mask); };
      const Val influences = channels_of(offset(operand_pointer(influences_), place.channel, bytes));
      const auto add_to = [&](const Variable& total, Val squares) {
        total.set(multiply_add(squares, influences, total.get()));
      };
      for (size_t i = 0; i < probes.size(); ++i) {
        const Val probed = channels_of(probes[i]);
        add_to(probed_energies[i], probed * probed);
      }
      Val squares = 0.0;  // Summed for each column apart, so that the additions need not wait for each other.
      const auto read = [&](int row, int column) {
        const Val pixel = channels_of(load(Element::Pointer, entry_of(table, row, column)));
        squares = row == 0 ? pixel * pixel : multiply_add(pixel, pixel, squares);
        if (row + 1 == scheme_.points()) add_to(energy, squares);
        return pixel;
      };
      Val destination = offset(scratch_pointer(inputs_), (slot * input_stride_) + channel, bytes);
      transform_patch(scheme_.transform_inputs, scheme_.points(), read, [&](int /*row*/, int /*column*/, Val value) {
        store(value, destination);
        destination = offset(destination, input_plane_, bytes);
      });
    });

    const auto total = [](const Variable& sums) { return fold_lanes(sums.get(), [](Val a, Val b) { return a + b; }); };
    Val weakest = total(probed_energies[0]);
    for (const Variable& probed : std::span(probed_energies).subspan(1)) weakest = min(weakest, total(probed));
    const Val is_even = total(energy) + least_energy < weakest * (most_contrast * most_contrast);  // False for NaN.
    store(convert(~is_even, Element::I64), corner(slot, IsUneven));
  }

  void emit_products(Val panel, Val patches) const {
    const Val term = stack_memory(Tile::term_bytes);
    loop(scheme_.planes(), [&](Val plane) {
      const Val filters = operand_pointer(filters_);
      const Val first_row = ((panel * scheme_.planes()) + plane) * channels_;
      const Val weights = offset(filters, first_row, tile_.panel_bytes(1));
      const Variable next((first_row + channels_) * tile_.panel_bytes(1));
      const Tile::Prefetch prefetch{filters, filter_bytes_, next, prefetch_step_};
      const Val inputs = offset(scratch_pointer(inputs_), plane * input_plane_, bytes);
      const Val products = offset(scratch_pointer(products_), plane, tile_.panel_bytes(1));
      tile_.for_each_run(0, patches, [&](Val first, Val rows) {
        Tile::emit_term(term, 0, offset(inputs, Tile::row_numbers(first, rows) * input_stride_, bytes), weights);
        tile_.emit_call(
            {offset(products, first * product_stride(), bytes), product_stride(), rows, term, 1, channels_, 1, 0},
            &prefetch);
      });
    });
  }

  /// The outputs of a patch for one panel by the direct algorithm, with a term for each tap.
  void emit_direct_sums(const Place& place, Val panel, Val results) const {
    constexpr int side = 3;
    const Val table = emit_pixel_table(place);
    const Val terms = stack_memory(Tile::term_bytes * side * side);
    loop(scheme_.outputs, [&](Val row) {
      loop(side * side, [&](Val tap) {
        const Val pixels = load({Element::Pointer, Tile::most_rows}, entry_of(table, row + (tap / side), tap % side));
        const Val first_row = ((panel * (side * side)) + tap) * channels_;
        Tile::emit_term(terms, tap, pixels, offset(operand_pointer(taps_), first_row, tile_.panel_bytes(1)));
      });
      const Val line = offset(results, row, tile_.panel_bytes(scheme_.outputs));
      tile_.emit_call({line, tile_.width(), scheme_.outputs, terms, side * side, channels_, 1, 0});
    });
  }

  void emit_output_transform(Val slot, Val results) const {
    const int outputs = scheme_.outputs;
    loop(0, tile_.width(), lanes(), [&](Val column) {
      const Val first = offset(scratch_pointer(products_), (slot * product_stride()) + column, bytes);
      transform_patch(
          scheme_.transform_products, scheme_.points(),
          [&](int row, int pixel) {
            return load(tile_.vector(), offset(first, (row * scheme_.points()) + pixel, tile_.panel_bytes(1)));
          },
          [&](int row, int pixel, Val value) {
            store(value, offset(results, column + (((row * outputs) + pixel) * tile_.width()), bytes));
          });
    });
  }

  void emit_outputs(Val batch, Val patch, Val slot, Val panel) const {
    const int outputs = scheme_.outputs;
    const Val results = stack_memory(tile_.panel_bytes(int64_t{outputs} * outputs));
    when(
        load(Element::I64, corner(slot, IsUneven)) > 0,
        [&] { emit_direct_sums(place_of(batch, patch), (batch * panels_) + panel, results); },
        [&] { emit_output_transform(slot, results); });

    const Val first_pixel = load(Element::I64, corner(slot, FirstPixel));
    const Val width = load(Element::I64, corner(slot, Width));
    loop(load(Element::I64, corner(slot, Height)), [&](Val row) {
      epilogue_.emit(std::array{batch},
                     {first_pixel + (row * axes_[1].output_size), width, panel * tile_.width(), tile_.width(),
                      offset(results, row, tile_.panel_bytes(outputs)), tile_.width()});
    });
  }

  const WinogradScheme& scheme_;
  LoopForm form_;
  Tile tile_;
  Epilogue epilogue_;
  int input_, filters_, influences_, taps_, zeros_;
  bool has_whole_vectors_;
  Extent channels_, image_stride_;
  std::array<Axis, 2> axes_;
  std::vector<Extent> patch_counts_;
  Extent batches_, patches_, panels_, blocks_, groups_, filter_bytes_, prefetch_step_;
  Extent input_plane_, input_stride_;  ///< These count elements.
  Extent inputs_, products_, corners_;
};

}  // namespace

bool suits_winograd(const Convolution& convolution) {
  constexpr int64_t least_channels = 16;
  const Tensor& weight = convolution.weight;
  const Dims ones{1, 1};
  const auto leaves_no_window_empty = [](const Dims& padding) { return std::ranges::max(padding) <= 2; };
  return weight.dtype() == DType::Float && convolution.stride == ones && convolution.dilation == ones &&
         weight.size(2) == 3 && weight.size(3) == 3 &&
         std::min(weight.size(0) / convolution.groups, weight.size(1)) >= least_channels &&
         leaves_no_window_empty(convolution.pad_before) && leaves_no_window_empty(convolution.pad_after);
}

Size winograd_cycles(const WinogradScheme& scheme, const Convolution& convolution, const Dims& result,
                     const Context& context) {
  const int64_t channels = convolution.weight.size(1);
  const Size patches = count_patches(scheme, result);
  const int64_t filters = result[1] / convolution.groups;
  const Size products =
      scheme.planes() * Tile(DType::Float, filters, channels, context).cycles(patches, channels, filters);
  const int64_t fetching = scheme.planes() * channels * filters * bytes / streamed_bytes_per_cycle;
  const Size transforms =
      patches * ceil_div(channels + filters, context.lanes(DType::Float)) * scheme.cycles_per_transform;
  return (products + fetching + transforms) * convolution.groups;
}

std::unique_ptr<KernelCode> make_winograd_kernel(LoopForm form, const WinogradScheme& scheme,
                                                 const Convolution& convolution, const Context& context) {
  const Dims result = form.sizes;
  arrange_by_groups(form, convolution.groups);
  return std::make_unique<WinogradKernel>(std::move(form), scheme, convolution, result, context);
}

}  // namespace relight::cpu
