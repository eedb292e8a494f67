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

  /// Where the value of `size` lies among those of its tape. Returns nothing for a size that is on no tape.
  static std::optional<size_t> position_of(Size size) {
    return size.is_slot() ? std::optional<size_t>(size.slot().index) : std::nullopt;
  }

  int64_t operator[](size_t position) const { return values_[position]; }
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

  /// The words as they are in the call that was captured, and the position and the size of each that varies.
  const std::vector<int64_t>& hints() const { return words_; }
  const std::vector<std::pair<size_t, Size>>& variables() const { return variables_; }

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
