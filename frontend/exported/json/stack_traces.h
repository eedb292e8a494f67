#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/support/source.h"

namespace relight::exported {

/// Turns the Python stack traces that nodes carry into locations. Nodes with equal traces share them.
class StackTraces {
 public:
  /// `modules` is the node's `nn_module_stack`. Either may be empty, and what cannot be read is left out.
  const Location& locate(std::string_view trace, std::string_view modules);

 private:
  std::map<std::pair<std::string, std::string>, Location> known_;
};

}  // namespace relight::exported
