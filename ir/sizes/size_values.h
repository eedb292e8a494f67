#pragma once

#include <utility>
#include <vector>

#include "ir/sizes/size.h"

namespace relight {

/// What each slot of a finished `SizeTape` is in one call.
class SizeValues {
 public:
  /// With no values, it pins the sizes that it is given.
  SizeValues() = default;
  explicit SizeValues(std::vector<int64_t> values) : values_(std::move(values)) {}

  int64_t operator()(Size size) const {
    return size.is_slot() && !values_.empty() ? values_[size.slot().index] : static_cast<int64_t>(size);
  }
  int64_t bytes() const { return static_cast<int64_t>(values_.size() * sizeof(int64_t)); }

 private:
  std::vector<int64_t> values_;
};

/// A list of 64-bit words, of which some are variable sizes.
class VariableWords {
 public:
  size_t size() const { return words_.size(); }
  void reserve(size_t count) { words_.reserve(count); }

  void add(Size size) {
    if (size.is_variable()) variables_.emplace_back(words_.size(), size);
    words_.push_back(size.hint());
  }
  /// Unlike a size, `bits` may be anything.
  void add_bits(int64_t bits) { words_.push_back(bits); }
  void add(const VariableWords& more) {
    for (const auto& [position, size] : more.variables_) variables_.emplace_back(words_.size() + position, size);
    words_.insert(words_.end(), more.words_.begin(), more.words_.end());
  }

  std::vector<int64_t> with(const SizeValues& values) const {
    std::vector<int64_t> words = words_;
    for (const auto& [position, size] : variables_) words[position] = values(size);
    return words;
  }

 private:
  std::vector<int64_t> words_;
  std::vector<std::pair<size_t, Size>> variables_;
};

}  // namespace relight
