#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/dispatch/plugin.h"

namespace relight {

struct Operator;

/// One overload, as `relight ops NAME` shows it.
struct OperatorReport {
  std::string schema;
  std::string kind;  ///< How it is defined, such as `pointwise`.
  std::string alias_analysis;
  /// Each key that something serves, by rising priority, and what does: `kernel`, the name of an alias key whose kernel
  /// it is, `fallback`, `fallthrough` or `ambiguous`.
  std::vector<std::pair<std::string, std::string>> table;
};

OperatorReport describe_operator(const Operator& op);

/// The overloads of `aten::add`, which may be written `add`, or the one overload `aten::add.Tensor`.
/// Throws an `ErrorKind::Unsupported` error if there is none.
std::vector<OperatorReport> describe_operators(std::string_view name);

}  // namespace relight
