#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/values/ivalue.h"

namespace relight {

/// All of a model's state but the elements of its tensors. Those lie in *buffers*, one after the other, each of which
/// holds the part of a storage that the state's tensors view. Frozen weights are no part of it.
class StateForm {
 public:
  struct Buffer {
    Tensor source;   ///< A dense view of that part, in the state that the form was taken from.
    int64_t offset;  ///< Where it starts among the buffers, in bytes.
  };

  /// The tensors in `self` need no data. Throws an `ErrorKind::Unsupported` error if one is not a plain view.
  explicit StateForm(std::shared_ptr<Object> self);

  const std::vector<Buffer>& buffers() const { return buffers_; }
  int64_t bytes() const { return bytes_; }

  /// A state of this form over `contents`, which has a tensor for each buffer, with its sizes and strides.
  IValue instantiate(const std::vector<Tensor>& contents) const;

  /// Whether it holds a number that follows from variable sizes.
  bool is_variable() const;
  /// Whether no code can tell states of the two forms apart, but by the elements of their tensors.
  bool operator==(const StateForm& other) const;
  /// The path of an attribute that looks different in `other`, with both values. It is empty if none does.
  std::string difference(const StateForm& other) const;

 private:
  void add_buffer(const std::vector<Tensor>& views);
  /// Returns null for a tensor that is frozen or empty.
  const Buffer* buffer_of(const Tensor& tensor) const;
  void outline(const IValue& value, std::unordered_map<const void*, int64_t>& numbers);

  std::shared_ptr<Object> self_;
  std::vector<Buffer> buffers_;
  std::unordered_map<const Storage*, size_t> buffer_indices_;
  int64_t bytes_ = 0;
  std::vector<IValue> outline_;  ///< The form as a flat list of numbers, strings and the like.
};

}  // namespace relight
