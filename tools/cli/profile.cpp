#include "api/profile_report.h"
#include "api/value_files.h"
#include "tools/cli/invocation.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

constexpr int most_calls = 100;

Profile record(const Settings& settings) {
  Invocation invocation(settings);
  const Progress progress("profiling");
  Profiler profiler(settings.counters);
  if (settings.options.opt_level == 2) invocation.session.prepare(invocation.method, invocation.inputs);
  invocation.call();
  profiler.clear();
  double milliseconds = 0;
  for (int calls = 0; calls == 0 || (calls < most_calls && milliseconds < 1e3 * settings.seconds); ++calls)
    milliseconds += milliseconds_of([&] { invocation.call(); });
  return profiler.profile();
}

}  // namespace

void profile(const Settings& settings) {
  check_outputs(settings, {settings.trace_file, settings.stacks_file});
  const Profile profile = record(settings);
  if (!settings.trace_file.empty()) write_text(settings.trace_file, chrome_trace(profile));
  if (!settings.stacks_file.empty()) write_text(settings.stacks_file, folded_stacks(profile));
  fmt::print(
      "{}", settings.as_json ? profile_json(profile) : profile_tables(profile, settings.most_rows, has_colour(stdout)));
}

}  // namespace relight::cli
