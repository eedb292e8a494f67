#include "api/inspect/operators.h"

#include <array>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/registry.h"

namespace relight {
namespace {

std::string_view source_of(const Registry::Row& row) {
  if (row.resolution.source == Resolution::Source::Ambiguous) return "ambiguous";
  if (row.is_fallthrough) return "fallthrough";
  if (row.resolution.source == Resolution::Source::Fallback) return "fallback";
  return row.resolution.registered == row.key ? "kernel" : to_string(row.resolution.registered);
}

}  // namespace

OperatorReport describe_operator(const Operator& op) {
  constexpr std::array kinds{"builtin", "pointwise", "reduction",   "gather", "scatter",
                             "view",    "composite", "contraction", "opaque"};
  OperatorReport report{to_string(op.schema), kinds.at(static_cast<size_t>(op.kind)),
                        std::string(to_string(op.schema.alias_analysis))};
  for (const Registry::Row& row : Registry::instance().table_of(op))
    report.table.emplace_back(to_string(row.key), source_of(row));
  return report;
}

std::vector<OperatorReport> describe_operators(std::string_view name) {
  const Dispatcher& dispatcher = Dispatcher::instance();
  const std::string qualified = fmt::format("{}{}", name.find("::") == std::string_view::npos ? "aten::" : "", name);
  std::vector<OperatorReport> reports;
  for (const FunctionSchema* schema : dispatcher.overloads(Symbol(qualified)))
    reports.push_back(describe_operator(Dispatcher::find(*schema)));
  if (reports.empty()) reports.push_back(describe_operator(dispatcher.find(qualified)));
  return reports;
}

}  // namespace relight
