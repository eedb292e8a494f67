#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "api/triton/server.h"
#include "ir/values/ivalue.h"

namespace relight::triton {

/// What Triton calls a tensor. A model sees one of strings as a `List[str]`.
struct Array {
  /// Throws unless `value` is a dense tensor or a list of strings.
  static Array of(const IValue& value);
  /// Reads the elements as they travel. A string follows its length, which takes four bytes.
  static Array decode(DataType type, Dims shape, std::span<const std::string_view> buffers);
  /// The elements of all `parts`, which have one type, in turn.
  static Array join(std::span<const Array> parts, Dims shape);

  DataType type() const;
  /// As many of its elements as `part` holds, from number `first` on.
  Array piece(int64_t first, Dims part) const;
  IValue as_argument() const;
  /// The reverse of `decode`. The view is valid as long as this array and `scratch` are.
  std::string_view encode(std::string& scratch) const;

  Dims shape;
  IValue elements;  ///< It is a contiguous vector, or a list of strings.
};

using NamedArrays = std::map<std::string, Array>;

/// Reads a name such as `TYPE_FP32`.
DataType parse_data_type(std::string_view name);
std::string_view to_string(DataType type);
/// `type` is not `Bytes`.
DType dtype_of(DataType type);

}  // namespace relight::triton
