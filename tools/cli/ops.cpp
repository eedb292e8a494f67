#include <fmt/format.h>

#include "api/inspect/introspection.h"
#include "api/inspect/operators.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"

namespace relight::cli {
namespace {

/// Prints a line for each source of kernels, which lists the keys that it serves.
void print_report(const OperatorReport& report) {
  fmt::print("{}\n  kind: {}\n  alias analysis: {}\n", report.schema, report.kind, report.alias_analysis);
  Json keys_by_source = Json::object();
  for (const auto& [key, source] : report.table) keys_by_source[source].push_back(key);
  for (const auto& [source, keys] : keys_by_source.items())
    fmt::print("  {}: {}\n", source, fmt::join(keys.get<std::vector<std::string>>(), ", "));
}

Json to_json(const OperatorReport& report) {
  Json table = Json::object();
  for (const auto& [key, source] : report.table) table[key] = source;
  return {
      {"schema", report.schema}, {"kind", report.kind}, {"alias_analysis", report.alias_analysis}, {"table", table}};
}

}  // namespace

void list_operators(const Settings& settings) {
  if (!settings.operator_name) {
    const std::vector<std::string> schemas = supported_operators();
    settings.as_json ? print_json(schemas) : fmt::print("{}\n", fmt::join(schemas, "\n"));
    return;
  }
  Json all = Json::array();
  for (const OperatorReport& report : describe_operators(*settings.operator_name)) {
    settings.as_json ? all.push_back(to_json(report)) : print_report(report);
  }
  if (settings.as_json) print_json(all);
}

}  // namespace relight::cli
