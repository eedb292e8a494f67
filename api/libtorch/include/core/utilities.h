#pragma once

#include <cstdlib>
#include <functional>
#include <numeric>

#include "error.h"

/// Declares a field of an options class, with a setter that can be chained and a getter of the same name.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TORCH_ARG(Type, name)                  \
 public:                                       \
  auto& name(const Type& value) {              \
    name##_ = value;                           \
    return *this;                              \
  }                                            \
  const Type& name() const { return name##_; } \
                                               \
 private:                                      \
  Type name##_
// NOLINTEND(bugprone-macro-parentheses)

namespace c10 {
inline namespace on_relight {

/// A program never sees a size that is not a plain integer.
using SymInt = int64_t;
using SymIntArrayRef = IntArrayRef;

/// It has the interface of a vector, and here it is one.
template <class T, size_t Inlined = 0>
struct SmallVector : std::vector<T> {
  using std::vector<T>::vector;
  SmallVector(ArrayRef<T> items) : std::vector<T>(items.begin(), items.end()) {}

  template <class Iterator>
  void append(Iterator first, Iterator last) {
    this->insert(this->end(), first, last);
  }
};
using DimVector = SmallVector<int64_t>;

template <class Container>
int64_t multiply_integers(const Container& factors) {
  return std::accumulate(factors.begin(), factors.end(), int64_t{1}, std::multiplies<>());
}

/// Turns a dimension that may count from the end into one that does not.
inline int64_t maybe_wrap_dim(int64_t dim, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  TORCH_CHECK_INDEX(dim >= -rank && dim < rank, "Dimension out of range: ", dim);
  return dim < 0 ? dim + rank : dim;
}

namespace utils {

inline std::optional<std::string> get_env(const char* name) {
  const char* text = std::getenv(name);
  return text ? std::optional<std::string>(text) : std::nullopt;
}
inline bool has_env(const char* name) { return get_env(name).has_value(); }
/// Returns nothing unless the variable is `0` or `1`.
inline std::optional<bool> check_env(const char* name) {
  const std::optional<std::string> text = get_env(name);
  return text == "0" || text == "1" ? std::optional(text == "1") : std::nullopt;
}

}  // namespace utils
}  // namespace on_relight
}  // namespace c10
