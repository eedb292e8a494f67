#include "backends/cpu/kernels/convolution/winograd_scheme.h"

namespace relight::cpu {
namespace {

using namespace emit;
using Line = WinogradScheme::Line;

// F(2 x 2), with the interpolation points 0, 1, -1 and infinity.

Line inputs_for_two(const Line& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }

Line two_outputs(const Line& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }

// F(4 x 4), with the points 0, 1, -1, 2, -2 and infinity.

Line inputs_for_four(const Line& d) {
  const Val even1 = multiply_add(d[2], -4.0, d[4]);
  const Val odd1 = multiply_add(d[1], -4.0, d[3]);
  const Val even2 = d[4] - d[2];
  const Val odd2 = d[3] - d[1];
  return {multiply_add(d[0] - d[2], 4.0, even2),
          even1 + odd1,
          even1 - odd1,
          multiply_add(odd2, 2.0, even2),
          multiply_add(odd2, -2.0, even2),
          multiply_add(odd2, -4.0, d[5] - d[3])};
}

Line four_outputs(const Line& m) {
  const Val sum1 = m[1] + m[2];
  const Val difference1 = m[1] - m[2];
  const Val sum2 = m[3] + m[4];
  const Val difference2 = m[3] - m[4];
  return {m[0] + sum1 + sum2, multiply_add(difference2, 2.0, difference1), multiply_add(sum2, 4.0, sum1),
          multiply_add(difference2, 8.0, difference1 + m[5])};
}

}  // namespace

std::span<const WinogradScheme> winograd_schemes() {
  static const std::array schemes{WinogradScheme{"winograd_2x2",
                                                 2,
                                                 {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
                                                 inputs_for_two,
                                                 two_outputs,
                                                 70,
                                                 {1}},
                                  WinogradScheme{"winograd_4x4",
                                                 4,
                                                 {{1.F / 4, 0, 0},
                                                  {-1.F / 6, -1.F / 6, -1.F / 6},
                                                  {-1.F / 6, 1.F / 6, -1.F / 6},
                                                  {1.F / 24, 1.F / 12, 1.F / 6},
                                                  {1.F / 24, -1.F / 12, 1.F / 6},
                                                  {0, 0, 1}},
                                                 inputs_for_four,
                                                 four_outputs,
                                                 200,
                                                 {2, 3}}};
  return schemes;
}

void transform_patch(WinogradScheme::Transform transform, int points,
                     const std::function<Val(int row, int column)>& read,
                     const std::function<void(int row, int column, Val)>& write) {
  std::vector<Line> rows;
  for (int column = 0; column < points; ++column) {
    Line line;
    for (int row = 0; row < points; ++row) line.push_back(read(row, column));
    line = transform(line);
    rows.resize(line.size());
    for (size_t row = 0; row < line.size(); ++row) rows[row].push_back(line[row]);
  }
  for (int row = 0; row < std::ssize(rows); ++row) {
    const Line line = transform(rows[row]);
    for (int column = 0; column < std::ssize(line); ++column) write(row, column, line[column]);
  }
}

}  // namespace relight::cpu
