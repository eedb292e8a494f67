#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>
#include <string>

#include "ir/sizes/size_values.h"

namespace relight {

/// Sizes, strides or dimension numbers.
struct Dims : boost::container::small_vector<Size, 6> {
  using small_vector::small_vector;
  Dims() = default;
  Dims(const Dims&) = default;
  Dims& operator=(const Dims&) = default;
  // NOLINTBEGIN(bugprone-exception-escape): a move takes the heap's block or fits in place, so it never allocates.
  Dims(Dims&& other) noexcept : small_vector(std::move(other)) {}
  Dims& operator=(Dims&& other) noexcept {
    small_vector::operator=(std::move(other));
    return *this;
  }
  // NOLINTEND(bugprone-exception-escape)
  ~Dims() = default;
};

/// Spells the list as `[2, 3]`.
std::string to_string(const Dims& dims);

/// The product of `sizes`. Throws if one is negative or the product overflows.
Size numel(const Dims& sizes);

/// The numbers in `dims` as an array, for interfaces in C. They must not come from a capture.
std::span<const int64_t> as_integers(const Dims& dims);

/// Where a tensor's elements lie in its storage, counted in elements.
struct Geometry {
  Dims sizes;
  Dims strides;
  Size offset;

  /// Row-major.
  static Geometry contiguous(const Dims& sizes);
  /// A layout without gaps, with the dimensions in `order` from the outermost to the innermost.
  static Geometry dense(const Dims& sizes, const Dims& order);
  /// A dense layout with dimension 1 innermost.
  static Geometry channels_last(const Dims& sizes);

  int64_t rank() const { return std::ssize(sizes); }
  Size numel() const { return relight::numel(sizes); }
  /// The number of elements from the first to the last, gaps included.
  Size span() const;

  bool is_contiguous() const;
  /// Whether the elements fill their span, each once, in any order of dimensions.
  bool is_dense() const;
  bool is_dense_in(const Dims& order) const;
  // The next two say false where the answer rests on a variable size being 1, and leave no guard on that. They are for
  // choices in which false is only slower, so that one template serves a batch of one and larger ones.
  bool is_always_dense() const;
  /// Whether both put each element in the same place. Strides of dimensions of size 1 do not count.
  bool is_equivalent(const Geometry& other) const;
  /// The dimensions from the largest stride to the smallest.
  Dims order() const;
  /// The same, but row-major if it is contiguous, whatever strides its dimensions of size 1 have.
  Dims preferred_order() const;

  /// The same elements, repeated to fill `target` by NumPy's rules.
  Geometry broadcast_to(const Dims& target) const;
  Geometry permuted(const Dims& order) const;

  /// Whether any of its numbers is a variable `Size`.
  bool is_variable() const;
  /// The same with plain sizes: those in `values`, or else the present ones with no guard.
  Geometry with(const SizeValues& values) const;
  Geometry hint() const;

  bool operator==(const Geometry&) const = default;
};

/// As for single sizes, these leave no guards.
bool is_same(const Dims& a, const Dims& b);
bool is_same(const Geometry& a, const Geometry& b);

/// Returns `0, 1, ..., rank - 1`.
Dims identity_order(int64_t rank);
/// `0, 2, ..., rank - 1, 1`.
Dims channels_last_order(int64_t rank);

/// The sizes that both broadcast to. Throws if there are none.
Dims broadcast_sizes(const Dims& a, const Dims& b);

/// Carries a view over to another layout of the tensor that it looks into.
///
/// `from` and `to` have the same sizes and place the same elements; `from` is dense. Given a `view` of
/// memory laid out as `from`, returns the view that finds the same elements in memory laid out as `to`,
/// or nothing if no strides can: flattening a transposed matrix is the simplest case.
std::optional<Geometry> remap(const Geometry& view, const Geometry& from, const Geometry& to);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Dims);
