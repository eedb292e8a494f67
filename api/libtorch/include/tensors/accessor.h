#pragma once

#include "../core/base.h"

namespace at {
inline namespace on_relight {

/// Reads and writes the elements of a tensor of `Rank` dimensions, as in `at[i][j]`, and checks no index.
/// The tensor must outlive it.
template <class T, size_t Rank>
class TensorAccessor {
 public:
  TensorAccessor(T* data, const int64_t* sizes, const int64_t* strides)
      : data_(data), sizes_(sizes), strides_(strides) {}

  T* data() const { return data_; }
  c10::IntArrayRef sizes() const { return {sizes_, Rank}; }
  c10::IntArrayRef strides() const { return {strides_, Rank}; }
  int64_t size(int64_t dim) const { return sizes_[dim]; }
  int64_t stride(int64_t dim) const { return strides_[dim]; }

  decltype(auto) operator[](int64_t index) const {
    if constexpr (Rank == 1) {
      return data_[index * strides_[0]];
    } else {
      return TensorAccessor<T, Rank - 1>(data_ + (index * strides_[0]), sizes_ + 1, strides_ + 1);
    }
  }

 private:
  T* data_;
  const int64_t* sizes_;
  const int64_t* strides_;
};

}  // namespace on_relight
}  // namespace at
