#include "api/verify/verify.h"

#include "api/results.h"
#include "tools/cli/invocation.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

/// Converts `value` as `relight run -o` writes a result.
IValue as_array(const IValue& value) {
  return value.is_number() ? Tensor::scalar(value.to_scalar(), value.to_scalar().exact_dtype()) : value;
}

/// Results are matched by name if the file has the same names, and else in order.
std::optional<std::string> compare_with_file(const IValue& result, const Settings& settings) {
  NamedValues expected = read_values(settings.expected_file);
  NamedValues actual = flatten_result(result);
  if (expected[0].first.empty()) expected = flatten_result(IValue(expected[0].second));
  for (NamedValues* values : {&actual, &expected}) {
    for (auto& [name, value] : *values) value = as_array(value);
  }
  const auto is_array = [](const auto& named) { return named.second.is_tensor(); };
  if (std::ranges::all_of(expected, is_array)) std::erase_if(actual, std::not_fn(is_array));
  if (actual.size() != expected.size())
    return fmt::format("there are {} results, not {}", actual.size(), expected.size());

  const auto find = [&](const std::string& name) {
    return std::ranges::find(expected, name, &NamedValues::value_type::first);
  };
  const bool by_name =
      std::ranges::all_of(actual, [&](const auto& named) { return find(named.first) != expected.end(); });
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto& [name, value] = actual[i];
    if (auto difference =
            find_difference(value, (by_name ? *find(name) : expected[i]).second, printable(name), settings.tolerance))
      return difference;
  }
  return std::nullopt;
}

std::optional<Mismatch> find_mismatch(const Settings& settings) {
  Invocation invocation(settings);
  const Progress progress("verifying");
  if (settings.expected_file.empty()) {
    const auto load = [&](const Options& options) { return Model::load(settings.model, options); };
    return relight::verify(
        {load, settings.options, invocation.method, invocation.inputs, settings.seed, settings.tolerance});
  }
  const std::optional<std::string> difference = compare_with_file(invocation.call(), settings);
  return difference ? std::optional(Mismatch{*difference}) : std::nullopt;
}

NamedValues results_of(const Settings& settings) {
  Invocation invocation(settings);
  const Progress progress("verifying");
  return flatten_result(invocation.call());
}

/// A lower precision is expected to differ, so this fails only on a tolerance that the user gave.
void report_precision(const Settings& settings) {
  Settings exact = settings;
  exact.options.precision = "f32";
  const NamedValues expected = results_of(exact);
  const NamedValues actual = results_of(settings);
  const std::string& precision = settings.options.precision;
  check(actual.size() == expected.size(), "{} gives {} results, but f32 gives {}", precision, actual.size(),
        expected.size());
  Json rows = Json::array();
  std::string text = fmt::format("{} against f32:\n", precision);
  bool agrees = true;
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string name = printable(actual[i].first);
    const IValue ours = as_array(actual[i].second);
    const IValue theirs = as_array(expected[i].second);
    if (ours.is_tensor() && theirs.is_tensor() && ours.to_tensor().sizes() == theirs.to_tensor().sizes()) {
      const auto [largest, relative, cosine] = measure_deviation(ours.to_tensor(), theirs.to_tensor());
      rows.push_back({{"name", name}, {"largest_error", largest}, {"relative_error", relative}, {"cosine", cosine}});
      text += fmt::format("  {}: largest error {:.3g}, relative error {:.3g}, cosine {:.6f}\n", name, largest, relative,
                          cosine);
      agrees = agrees && (!settings.tolerance || relative <= *settings.tolerance);
    } else if (const std::optional<std::string> difference = find_difference(ours, theirs, name)) {
      rows.push_back({{"name", name}, {"difference", *difference}});
      text += fmt::format("  {}\n", *difference);
      agrees = agrees && !settings.tolerance;
    }
  }
  settings.as_json ? print_json({{"agrees", agrees}, {"precision", precision}, {"reference", "f32"}, {"results", rows}})
                   : fmt::print("{}", text);
  check(agrees, "{} differs from f32 by more than {}", precision, settings.tolerance.value_or(0));
}

}  // namespace

void verify(const Settings& settings) {
  if (settings.options.precision != "f32" && settings.expected_file.empty()) {
    report_precision(settings);
    return;
  }
  const std::optional<Mismatch> mismatch = find_mismatch(settings);
  const std::string reference = settings.expected_file.empty() ? "level 0" : settings.expected_file;
  Json report{{"agrees", !mismatch}, {"level", settings.options.opt_level}, {"reference", reference}};
  if (!mismatch) {
    const std::string verdict = styled("ok:", Style::Good, stdout);
    settings.as_json ? print_json(report)
                     : fmt::print("{} level {} agrees with {}\n", verdict, settings.options.opt_level, reference);
    return;
  }
  const auto& [pass, node] = mismatch->fault;
  report.update({{"difference", mismatch->difference}, {"pass", pass}, {"node", node}});
  if (settings.as_json) print_json(report);
  fail("level {} differs from {}\n  {}{}{}", settings.options.opt_level, reference, mismatch->difference,
       pass.empty() ? "" : "\n  first in the pass " + pass, node.empty() ? "" : "\n  at the node " + printable(node));
}

}  // namespace relight::cli
