#include "api/export/export.h"
#include "api/value_files.h"
#include "tools/cli/invocation.h"
#include "tools/cli/json.h"
#include "tools/cli/outputs.h"
#include "tools/cli/size_ranges.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

void write_listing(Settings settings) {
  if (!settings.also.empty()) fail(ErrorKind::Usage, "--also needs --emit so");
  if (settings.options.opt_level < 2)
    fail(ErrorKind::Usage, "-O{} generates no code to show; leave it out", settings.options.opt_level);
  check_outputs(settings, {settings.output});
  settings.options.keeps_listing = true;
  const bool is_for_gpu = settings.emit == "ptx" || settings.target.starts_with("sm_");
  if (is_for_gpu && settings.target.empty()) settings.target = "sm_90";
  if (is_for_gpu && !settings.target.starts_with("sm_"))
    fail(ErrorKind::Usage, "--emit ptx needs a GPU as its target, such as sm_90, not {}", settings.target);
  const Device device = settings.options.device;
  const bool suits_target = device.type == DeviceType::CPU || (is_for_gpu && device.type == DeviceType::CUDA);
  if (!settings.target.empty() && !suits_target)
    fail(ErrorKind::Usage, "code for {} does not run on --device {}", settings.target, device);
  if (is_for_gpu) settings.options.device = {};  // So that none is needed.
  settings.options.instruction_set = settings.target;
  Invocation invocation(settings);
  with_progress("compiling", [&] { invocation.session.prepare(invocation.method, invocation.inputs); });
  const std::string text = invocation.session.model()->listing(settings.emit != "llvm");
  if (!settings.output.empty()) write_text(settings.output, text);
  if (settings.as_json) {
    print_json(
        {{"emit", settings.emit}, settings.output.empty() ? Json{"code", text} : Json{"output", settings.output}});
  } else if (settings.output.empty()) {
    fmt::print("{}", text);
  }
}

/// `settings` with only one of its methods, and the inputs of that. Number 0 is the one before any `--also`.
Settings for_method(Settings settings, size_t number) {
  if (number < settings.also.size()) settings.inputs.resize(settings.also[number].first_input);
  if (number == 0) return settings;
  const auto& [name, first_input] = settings.also[number - 1];
  settings.method = name;
  settings.inputs.erase(settings.inputs.begin(), settings.inputs.begin() + static_cast<ptrdiff_t>(first_input));
  return settings;
}

/// The example of a call with ranges has the largest sizes.
ExportedCall read_exported_call(const Session& session, Settings settings) {
  const SizeRanges ranges(settings.inputs);
  settings.inputs = ranges.with_sizes(&SizeRanges::Range::most);
  const ReadCall call = read_call(session, settings);
  ExportedCall exported{{call.method, call.inputs}};
  for (const auto& [name, least, most, uses] : ranges.ranges()) {
    VariableSize& size = exported.sizes.emplace_back(VariableSize{name, least, most});
    for (const auto& [option, dim] : uses) {
      if (!call.shaped[option].defined())
        fail(ErrorKind::Usage, "only the sizes of a tensor can have a range, and '{}' is none",
             settings.inputs[option]);
      size.dims.emplace_back(call.shaped[option], dim);
    }
  }
  return exported;
}

void write_library(const Settings& settings) {
  if (settings.output.empty())
    fail(ErrorKind::Usage, "--emit so needs a name: -o policy writes libpolicy.so and policy.h");
  if (settings.options.threads > 1)
    fail(ErrorKind::Usage, "a library runs on its caller's thread, so --threads {} cannot apply",
         settings.options.threads);
  const LibraryFiles files = library_files(settings.output);
  check_outputs(settings, {files.library, files.header});
  const Session session(load_model(settings));
  std::vector<ExportedCall> calls;
  for (size_t i = 0; i <= settings.also.size(); ++i)
    calls.push_back(read_exported_call(session, for_method(settings, i)));
  const ExportedLibrary exported =
      with_progress("compiling", [&] { return export_library(session, calls, settings.output, settings.target); });
  if (settings.as_json) {
    print_json({{"emit", settings.emit},
                {"library", exported.library.string()},
                {"header", exported.header.string()},
                {"functions", exported.functions},
                {"weight_bytes", exported.weight_bytes},
                {"state_bytes", exported.state_bytes}});
  } else {
    fmt::print("wrote {} and {}\n", exported.library.string(), exported.header.string());
  }
}

}  // namespace

void compile(const Settings& settings) { settings.emit == "so" ? write_library(settings) : write_listing(settings); }

}  // namespace relight::cli
