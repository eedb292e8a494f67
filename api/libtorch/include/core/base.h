#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "pointers.h"
#include "version.h"

#if __cplusplus < 201703L
#error "Relight's libtorch headers need C++17 or later."
#endif
#if defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#error "Relight is built for the C++11 ABI of libstdc++. Remove -D_GLIBCXX_USE_CXX11_ABI=0."
#endif

#define C10_EXPORT __attribute__((visibility("default")))
#define C10_API C10_EXPORT
#define TORCH_API C10_EXPORT
#define C10_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1))
#define C10_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0))
#define C10_UNUSED __attribute__((unused))

/// Marks a declaration whose use must fail to compile with `reason`. Nothing defines what it marks, so where the
/// compiler can only warn, an error follows.
#if __has_attribute(unavailable)
#define RELIGHT_UNAVAILABLE(reason) __attribute__((unavailable(reason)))
#else
#define RELIGHT_UNAVAILABLE(reason) __attribute__((deprecated(reason)))
#endif

/// All that these headers declare lies in an inline namespace `on_relight`, so that no symbol is also libtorch's.
/// As there, `torch` sees the names of `at`, and `at` those of `c10`.
namespace at {
inline namespace on_relight {
class Tensor;
}  // namespace on_relight
}  // namespace at

namespace c10 {
inline namespace on_relight {

class IValue;

using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;

/// What the headers need of the library, and programs do not.
namespace bridge {

[[noreturn]] void fail_index(size_t index, size_t size);

/// Room for a value of Relight's, whose type only the library knows.
template <size_t Words>
struct Room {
  alignas(void*) unsigned char bytes[Words * sizeof(void*)];
};

/// Runs through `Source::item(0)`, `Source::item(1)` and so on. It holds its `Source`, which is cheap to copy.
template <class Source>
class Position {
 public:
  using reference = decltype(std::declval<const Source&>().item(0));
  using value_type = typename Source::value_type;
  using difference_type = std::ptrdiff_t;
  using iterator_category = std::random_access_iterator_tag;
  struct pointer {
    const std::decay_t<reference>* operator->() const { return &item; }
    std::decay_t<reference> item;
  };

  Position(Source source, size_t index) : source_(std::move(source)), index_(static_cast<difference_type>(index)) {}

  size_t index() const { return static_cast<size_t>(index_); }
  reference operator*() const { return source_.item(index()); }
  pointer operator->() const { return {**this}; }
  reference operator[](difference_type offset) const { return *(*this + offset); }

  Position& operator+=(difference_type offset) {
    index_ += offset;
    return *this;
  }
  Position& operator-=(difference_type offset) { return *this += -offset; }
  Position& operator++() { return *this += 1; }
  Position& operator--() { return *this -= 1; }
  Position operator++(int) { return ++*this - 1; }
  Position operator--(int) { return --*this + 1; }
  Position operator+(difference_type offset) const { return Position(*this) += offset; }
  Position operator-(difference_type offset) const { return Position(*this) -= offset; }
  difference_type operator-(const Position& other) const { return index_ - other.index_; }

  bool operator==(const Position& other) const { return index_ == other.index_; }
  bool operator!=(const Position& other) const { return index_ != other.index_; }
  bool operator<(const Position& other) const { return index_ < other.index_; }
  bool operator>(const Position& other) const { return index_ > other.index_; }
  bool operator<=(const Position& other) const { return index_ <= other.index_; }
  bool operator>=(const Position& other) const { return index_ >= other.index_; }

 private:
  Source source_;
  difference_type index_;
};

}  // namespace bridge

/// Items that lie side by side in memory that something else owns.
template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using size_type = size_t;
  using iterator = const T*;
  using const_iterator = const T*;
  using reverse_iterator = std::reverse_iterator<iterator>;

  constexpr ArrayRef() = default;
  constexpr ArrayRef(const T& item) : data_(&item), size_(1) {}
  constexpr ArrayRef(const T* data, size_t size) : data_(data), size_(size) {}
  constexpr ArrayRef(const T* begin, const T* end) : data_(begin), size_(static_cast<size_t>(end - begin)) {}
  constexpr ArrayRef(const std::initializer_list<T>& items) : ArrayRef(items.begin(), items.size()) {}
  template <size_t Size>
  constexpr ArrayRef(const T (&items)[Size]) : data_(items), size_(Size) {}
  template <class Container,
            class = std::enable_if_t<std::is_same_v<decltype(std::declval<const Container&>().data()), const T*>>>
  constexpr ArrayRef(const Container& items) : data_(items.data()), size_(items.size()) {}

  constexpr const T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr iterator begin() const { return data_; }
  constexpr iterator end() const { return data_ + size_; }
  constexpr iterator cbegin() const { return begin(); }
  constexpr iterator cend() const { return end(); }
  reverse_iterator rbegin() const { return reverse_iterator(end()); }
  reverse_iterator rend() const { return reverse_iterator(begin()); }

  constexpr const T& operator[](size_t index) const { return data_[index]; }
  const T& at(size_t index) const {
    if (index >= size_) bridge::fail_index(index, size_);
    return data_[index];
  }
  const T& front() const { return at(0); }
  const T& back() const { return at(size_ - 1); }
  ArrayRef slice(size_t start, size_t count) const {
    if (start > size_ || count > size_ - start) bridge::fail_index(start + count, size_);
    return {data_ + start, count};
  }
  ArrayRef slice(size_t start) const { return slice(start, size_ - start); }
  std::vector<T> vec() const { return std::vector<T>(begin(), end()); }

  bool equals(ArrayRef other) const { return std::equal(begin(), end(), other.begin(), other.end()); }
  friend bool operator==(ArrayRef a, ArrayRef b) { return a.equals(b); }
  friend bool operator!=(ArrayRef a, ArrayRef b) { return !a.equals(b); }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

template <class T>
std::ostream& operator<<(std::ostream& out, ArrayRef<T> items) {
  out << '[';
  for (size_t i = 0; i < items.size(); ++i) out << (i == 0 ? "" : ", ") << items[i];
  return out << ']';
}

/// An optional `ArrayRef` to which a number, a list in braces or a vector converts in one step.
template <class T>
class OptionalArrayRef : public std::optional<ArrayRef<T>> {
  using Base = std::optional<ArrayRef<T>>;

 public:
  OptionalArrayRef() = default;
  OptionalArrayRef(std::nullopt_t /*none*/) {}
  OptionalArrayRef(const Base& items) : Base(items) {}
  OptionalArrayRef(const T& item) : Base(ArrayRef<T>(item)) {}
  OptionalArrayRef(const std::initializer_list<T>& items) : Base(ArrayRef<T>(items)) {}
  template <size_t Size>
  OptionalArrayRef(const T (&items)[Size]) : Base(ArrayRef<T>(items)) {}
  template <class Container, class = decltype(ArrayRef<T>(std::declval<const Container&>().data(), size_t{0}))>
  OptionalArrayRef(const Container& items) : Base(ArrayRef<T>(items)) {}
};

using IntArrayRef = ArrayRef<int64_t>;
using IntList = IntArrayRef;
using OptionalIntArrayRef = OptionalArrayRef<int64_t>;

/// The integers from `first` up to `limit`, for a range-based loop.
template <class Integer>
struct IntegerRange {
  using value_type = Integer;

  Integer item(size_t index) const { return static_cast<Integer>(first + static_cast<Integer>(index)); }
  bridge::Position<IntegerRange> begin() const { return {*this, 0}; }
  bridge::Position<IntegerRange> end() const { return {*this, limit > first ? static_cast<size_t>(limit - first) : 0}; }

  Integer first;
  Integer limit;
};

template <class Integer>
IntegerRange<Integer> irange(Integer limit) {
  return {0, limit};
}
template <class First, class Integer>
IntegerRange<Integer> irange(First first, Integer limit) {
  return {static_cast<Integer>(first), limit};
}

}  // namespace on_relight
}  // namespace c10

namespace at {
using namespace c10;
}  // namespace at

namespace torch {
using namespace at;
}  // namespace torch
