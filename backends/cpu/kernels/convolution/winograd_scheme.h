#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/emit.h"

namespace relight::cpu {

/// One of Winograd's algorithms F(m x m, 3 x 3) (Lavin and Gray, 2015). A *patch* of `m + 2` by `m + 2` inputs gives
/// `m` by `m` outputs, with one multiplication for each input and pair of channels. Each such position is a *plane*.
struct WinogradScheme {
  using Line = std::vector<emit::Val>;
  using Transform = Line (*)(const Line&);

  int points() const { return outputs + 2; }
  int64_t planes() const { return int64_t{points()} * points(); }

  const char* name;
  int outputs;
  std::vector<std::array<float, 3>> filter_matrix;
  Transform transform_inputs;
  Transform transform_products;
  int64_t cycles_per_transform;  ///< What one patch of vectors takes.
  std::vector<int> probes;       ///< Rows of a patch, of which the window of each output holds one.
};

/// F(2 x 2) has 2.25 times fewer multiplications than the direct algorithm, and 1.8 times the weights. For F(4 x 4),
/// both factors are 4.
std::span<const WinogradScheme> winograd_schemes();

/// Applies `transform` to each column of a square matrix of `points` rows, and then to each row.
void transform_patch(WinogradScheme::Transform transform, int points,
                     const std::function<emit::Val(int row, int column)>& read,
                     const std::function<void(int row, int column, emit::Val)>& write);

}  // namespace relight::cpu
