#pragma once

#include "backends/codegen/routine.h"

namespace relight::cpu {

/// Panels that hold the `right` and `ranges` operands of a narrow product (runtime/ops/quantized/narrow_products.h) as
/// they are, and the code that makes floats of them. As a routine, it writes those floats out as ordinary panels.
class NarrowPanels final : public Routine {
 public:
  struct Format {
    DType weights;
    DType ranges = DType::Float;
    int64_t range_rows = 0;  ///< Each group has no range, a scale, or a scale and an offset.
    int64_t group = 0;       ///< It is a multiple of `round_depth`.
  };
  /// A panel of weights, and the panel of their ranges.
  struct Panel {
    emit::Val weights, ranges;
  };
  /// It gets the number of a row, its place in its round, and its vectors of floats.
  using RowVisitor = std::function<void(emit::Val row, int place, std::span<const emit::Val> vectors)>;

  /// The rows that one round of the inner loop takes.
  static constexpr int round_depth = 4;

  NarrowPanels(const Format& format, int lanes, int vectors);

  /// Up to this many tiles had better each decode a panel than have it written out for all. Widening is cheap.
  int64_t most_decodings() const { return format_.range_rows == 0 ? 16 : 3; }
  /// The panel that lies `count` after `first`, where each stands for `depth` rows.
  Panel advanced(const Panel& first, emit::Val count, emit::Val depth) const;
  /// Emits a loop over rows, which fetches the weights ahead of itself. `begin` is a multiple of `round_depth`.
  void for_each_row(const Panel& panel, emit::Val begin, emit::Val end, const RowVisitor& visit) const;
  /// Writes `count` panels as floats.
  void emit_call(emit::Val floats, const Panel& first, emit::Val count, emit::Val depth) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  /// A vector for each of the panel's, or none.
  struct Range {
    std::vector<emit::Val> scales, offsets;
  };

  bool has_nibbles() const { return format_.weights == DType::Byte; }
  int64_t width() const { return int64_t{lanes_} * vectors_; }
  /// Reads row `row` of a panel of `dtype`: integers as I32, and all else as floats.
  std::vector<emit::Val> load_row(DType dtype, emit::Val panel, emit::Val row) const;
  Range load_range(emit::Val ranges, emit::Val group) const;
  /// The floats of the row that lies `place` after `first`, which starts a round.
  std::vector<emit::Val> decode(emit::Val weights, emit::Val first, emit::Val place, const Range& range) const;
  void for_rows_in_range(emit::Val weights, emit::Val begin, emit::Val end, const Range& range,
                         const RowVisitor& visit) const;

  Format format_;
  int lanes_;
  int vectors_;
  std::string key_;
};

}  // namespace relight::cpu
