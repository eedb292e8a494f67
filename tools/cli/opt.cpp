#include <fmt/format.h>

#include <map>

#include "api/optimizer.h"
#include "ir/printer.h"
#include "tools/cli/invocation.h"
#include "tools/cli/json.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

Optimizer::Settings optimizer_settings(const Settings& settings) {
  Optimizer::Settings result{.format = output_format(settings.output),
                             .method = settings.method,
                             .other_methods = settings.other_methods,
                             .options = settings.options,
                             .passes = settings.passes,
                             .verifies_each = settings.verifies_each,
                             .most_passes = settings.bisect_limit};
  if (settings.inputs.empty()) return result;
  if (result.format != OutputFormat::Dot && result.format != OutputFormat::Svg)
    fail(ErrorKind::Usage, "inputs serve only a picture; add -o with a .dot or .svg file");
  Settings interpreted = settings;
  interpreted.options.opt_level = 0;
  result.inputs = Invocation(interpreted).inputs;
  return result;
}

/// An archive may replace the model that it is made from, since it is that model still.
void check_output(Settings settings) {
  if (output_format(settings.output) == OutputFormat::Archive) settings.model.clear();
  check_outputs(settings, {settings.output});
}

void print_heading(const std::string& heading) { fmt::print(stderr, "{}\n", styled(heading, Style::Bold, stderr)); }

void print_summary(const std::vector<PassRun>& runs) {
  const auto format_row = [](std::string_view name, auto before, auto after) {
    return fmt::format("{:20} {:>8} {:>8}", name, before, after);
  };
  print_heading(format_row("nodes", "before", "after"));
  for (const PassRun& run : runs) {
    if (run.has_changed) fmt::print(stderr, "{}\n", format_row(run.name, run.nodes_before, run.nodes_after));
  }
  fmt::print(stderr, "{}\n", format_row("all passes", runs.front().nodes_before, runs.back().nodes_after));
}

void print_times(const std::vector<PassRun>& runs) {
  std::map<std::string, double> seconds_by_pass;
  double total = 0;
  for (const PassRun& run : runs) {
    seconds_by_pass[run.name] += run.seconds;
    total += run.seconds;
  }
  print_heading(fmt::format("{:20} {:>17}", "time", "ms"));
  for (const auto& [name, seconds] : seconds_by_pass) fmt::print(stderr, "{:20} {:17.3f}\n", name, 1e3 * seconds);
  fmt::print(stderr, "{:20} {:17.3f}\n", "all passes", 1e3 * total);
}

Json to_json(const std::vector<PassRun>& runs) {
  Json passes = Json::array();
  for (const auto& [name, has_changed, before, after, seconds] : runs)
    passes.push_back({{"name", name},
                      {"changed", has_changed},
                      {"nodes_before", before},
                      {"nodes_after", after},
                      {"ms", 1e3 * seconds}});
  return passes;
}

}  // namespace

void opt(const Settings& settings) {
  if (settings.lists_passes) {
    const std::vector<std::string> names = Optimizer::pass_names();
    settings.as_json ? print_json(names) : fmt::print("{}\n", fmt::join(names, "\n"));
    return;
  }
  if (settings.model.empty()) fail(ErrorKind::Usage, "name a model, or a file of IR text or GraphML; see --help");
  check_output(settings);

  std::optional<Optimizer> optimizer;
  Optimizer::Settings request = optimizer_settings(settings);
  int64_t count = 0;
  request.after_each = [&](const PassRun& run) {
    if (settings.bisect_limit) fmt::print(stderr, "bisect: ran pass {}, {}\n", ++count, run.name);
    if (!settings.prints_after_all && !(settings.prints_changed && run.has_changed)) return;
    print_heading(fmt::format("# after {}{}", run.name, run.has_changed ? "" : " (no change)"));
    fmt::print(stderr, "{}", to_string(optimizer->graphs()));
  };
  with_progress("loading", [&] { optimizer.emplace(settings.model, std::move(request)); });
  const bool is_quiet = !settings.bisect_limit && !settings.prints_after_all && !settings.prints_changed;
  const std::vector<PassRun> runs =
      is_quiet ? with_progress("optimizing", [&] { return optimizer->run(); }) : optimizer->run();
  if (!settings.output.empty()) with_progress("writing", [&] { optimizer->write(settings.output); });

  const std::string text = settings.output.empty() ? to_string(optimizer->graphs()) : "";
  if (settings.as_json) {
    print_json(
        {{"passes", to_json(runs)}, settings.output.empty() ? Json{"ir", text} : Json{"output", settings.output}});
    return;
  }
  fmt::print("{}", text);
  std::fflush(stdout);
  if (!runs.empty()) print_summary(runs);
  if (settings.times_passes) print_times(runs);
}

}  // namespace relight::cli
