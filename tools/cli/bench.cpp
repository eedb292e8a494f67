#include <algorithm>
#include <numeric>
#include <random>

#include "api/inspect/introspection.h"
#include "ir/support/os.h"
#include "tools/cli/invocation.h"
#include "tools/cli/json.h"
#include "tools/cli/size_ranges.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

constexpr size_t least_calls = 5;
constexpr size_t most_calls = 200'000;
constexpr int profiled_calls = 9;

double percentile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(fraction * static_cast<double>(values.size() - 1))];
}

struct Steps {
  double compiled_fraction;
  std::vector<StepTime> steps;
};

/// Times the steps of the median of a few warm calls.
Steps time_warm_steps(Invocation& invocation) {
  std::vector<std::pair<double, Steps>> calls;
  for (int i = 0; i < profiled_calls; ++i) {
    double total_ms = 0;
    std::vector<StepTime> steps = time_steps([&] { total_ms = milliseconds_of([&] { invocation.call(); }); });
    double compiled_ms = 0;
    for (const StepTime& step : steps) compiled_ms += step.is_compiled ? 1e3 * step.seconds : 0;
    calls.emplace_back(total_ms, Steps{compiled_ms / total_ms, std::move(steps)});
  }
  std::ranges::sort(calls, {}, &std::pair<double, Steps>::first);
  return calls[calls.size() / 2].second;
}

}  // namespace

void bench(const Settings& settings) {
  std::mt19937_64 random(settings.seed);
  const SizeRanges ranges(settings.inputs);
  const auto drawn = [&] {
    Settings next = settings;
    next.inputs = ranges.with_sizes(
        [&](const SizeRanges::Range& range) { return std::uniform_int_distribution(range.least, range.most)(random); });
    return next;
  };
  const bool sizes_change = !ranges.ranges().empty();
  Invocation invocation(drawn());
  std::optional<Progress> progress("timing");
  const double first_call_ms = milliseconds_of([&] { invocation.call(); });
  invocation.session.prepare(invocation.method, invocation.inputs);
  CompileStatistics compiled = invocation.session.model()->statistics();

  std::vector<double> times;
  for (double total = 0; times.size() < least_calls || (total < 1e3 * settings.seconds && times.size() < most_calls);) {
    if (sizes_change)
      total += milliseconds_of([&] { invocation.inputs = read_call(invocation.session, drawn()).inputs; });
    total += times.emplace_back(milliseconds_of([&] { invocation.call(); }));
  }
  if (sizes_change) compiled = invocation.session.model()->statistics();
  const Steps warm = time_warm_steps(invocation);
  const std::map<std::string, int64_t> on_cpu = count_host_calls([&] { invocation.call(); });
  progress.reset();

  Json report{{"load_ms", invocation.load_ms},
              {"first_call_ms", first_call_ms},
              {"plan_ms", 1e3 * compiled.planning_seconds},
              {"compile_ms", 1e3 * compiled.codegen_seconds},
              {"instance_ms", 1e3 * compiled.instance_seconds},
              {"mean_ms", std::reduce(times.begin(), times.end()) / static_cast<double>(times.size())},
              {"p50_ms", percentile(times, 0.5)},
              {"p99_ms", percentile(times, 0.99)},
              {"max_ms", percentile(times, 1)},
              {"peak_mb", static_cast<double>(os::peak_resident_bytes()) / (1 << 20)},
              {"compiled_fraction", warm.compiled_fraction},
              {"calls", times.size()},
              {"captures", compiled.captures},
              {"plans", compiled.plans},
              {"kernels", compiled.kernels}};
  for (const StepTime& step : settings.shows_steps ? warm.steps : std::vector<StepTime>()) {
    if (settings.as_json)
      report["steps"].push_back({{"label", step.label},
                                 {"compiled", step.is_compiled},
                                 {"ms", 1e3 * step.seconds},
                                 {"largest_share", step.largest_share}});
    if (!settings.as_json)
      fmt::print("{:10.1f} us  {}{}\n", 1e6 * step.seconds, step.label, step.is_compiled ? "" : " (dispatcher)");
  }
  if (settings.as_json) {
    if (settings.options.device.type == DeviceType::CUDA) report["calls_on_cpu"] = on_cpu;
    print_json(report);
    return;
  }
  for (const auto& [name, value] : report.items()) fmt::print("{:18} {:.6g}\n", name, value.get<double>());
  for (const auto& [name, count] : on_cpu)
    fmt::print("{} has no kernel for the GPU; calls on the CPU: {}\n", name, count);
}

}  // namespace relight::cli
