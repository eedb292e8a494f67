#pragma once

/// How the threads of a warp hold the matrices of one product on tensor cores, in which 16 x 8 sums grow by a left
/// matrix times a right one. Each four neighbouring threads, a quad, hold two whole rows of the sums.
///
/// The depth of the product is eight words. A word of 32 bits is one float, or two neighbours of half precision. `Lane`
/// is the number of a thread in its warp: an integer, or the code for one.
namespace relight::cuda {

inline constexpr int fragment_rows = 16;
inline constexpr int fragment_columns = 8;
inline constexpr int quad_size = 4;
/// How many of the sums each thread holds.
inline constexpr int fragment_sums = 4;

template <class Lane>
struct Place {
  Lane row;
  Lane column;
};

/// Where a thread's sum number `index` lies.
template <class Lane>
constexpr Place<Lane> sum_place(Lane lane, int index) {
  return {(lane >> 2) + (8 * (index / 2)), ((lane & 3) * 2) + (index % 2)};
}

/// The same for its four words of the left matrix. The column counts words.
template <class Lane>
constexpr Place<Lane> left_place(Lane lane, int index) {
  return {(lane >> 2) + (8 * (index % 2)), (lane & 3) + (4 * (index / 2))};
}

/// The same for its two words of the right matrix. The row counts words.
template <class Lane>
constexpr Place<Lane> right_place(Lane lane, int index) {
  return {(lane & 3) + (4 * index), lane >> 2};
}

/// Where the eight elements start whose address a thread gives to `load_transposed`, within 16 x 16 of half precision.
template <class Lane>
constexpr Place<Lane> transposed_source(Lane lane) {
  return {lane & 15, (lane >> 4) * fragment_columns};
}

}  // namespace relight::cuda
