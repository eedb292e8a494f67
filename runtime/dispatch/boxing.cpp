#include "runtime/dispatch/boxing.h"

#include "runtime/dispatch/dispatcher.h"

namespace relight {

const Operator& find_operator(const char* full_name) { return Dispatcher::instance().find(full_name); }

IValue call_with_defaults(const Operator& op, Args given) {
  if (given.size() >= op.schema.arguments.size()) return op.call(given);
  boost::container::small_vector<IValue, 8> all(given.begin(), given.end());
  for (const Argument& argument : std::span(op.schema.arguments).subspan(given.size())) {
    if (!argument.default_value) internal_error("{} was called without '{}'", op.schema.full_name(), argument.name);
    all.push_back(*argument.default_value);
  }
  return op.call({all.data(), all.size()});
}

}  // namespace relight
