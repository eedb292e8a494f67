#include <CLI/CLI.hpp>

#include "api/inspect/operators.h"
#include "ir/budget.h"
#include "tools/cli/commands.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

constexpr int internal_error_status = 70;
constexpr int most_inputs = 4096;

/// A message can quote a file, so what a terminal could take for a command is blanked.
void print_error(std::string message) {
  std::ranges::replace_if(message, [](unsigned char c) { return c < ' ' && c != '\n'; }, ' ');
  std::fprintf(stderr, "%s %s\n", styled("error:", Style::Bad, stderr).c_str(), message.c_str());
}

/// Whether some of the standard output could not be written, as on a full disk.
bool has_lost_output() { return std::fflush(stdout) != 0 || std::ferror(stdout) != 0; }

int report_lost_output() {
  print_error("cannot write the standard output: " + std::generic_category().message(errno));
  return static_cast<int>(ErrorKind::File);
}

/// An empty value, as an unset variable of the shell gives, would pass for a flag that was not given.
std::string refuse_empty(const std::string& value) { return value.empty() ? "the value is empty" : ""; }

/// A precision and a number of threads are permissions. This says so where the other settings make no use of one.
void note_unused_permissions(const Settings& settings) {
  const Options& options = settings.options;
  if (options.device.type != DeviceType::CPU || settings.emit == "ptx" || settings.target.starts_with("sm_")) return;
  if (options.precision == "tf32") {
    fmt::print(stderr, "note: on the CPU, tf32 is f32\n");
  } else if (options.precision != "f32" && options.opt_level == 0) {
    fmt::print(stderr, "note: level 0 stays exact, whatever the precision\n");
  } else if (options.precision != "f32" && options.precision != "bf16" && options.precision != "int8" &&
             options.opt_level == 1) {
    fmt::print(stderr, "note: level 1 does not round weights in groups\n");
  }
  if (options.threads > 1 && options.opt_level < 2)
    fmt::print(stderr, "note: level {} runs on one thread\n", options.opt_level);
}

/// CLI11 takes a value in brackets for a list of values, such as `[1,48]` for two. So a word that ends in a bracket
/// gets a NUL after it, which no word can hold, and `unshield_values` takes that off again.
std::string shielded(std::string word) {
  if (word.ends_with(']')) word += '\0';
  return word;
}

void unshield_values(CLI::App& command) {
  const auto unshielded = [](const std::string& value) { return value.substr(0, value.find('\0')); };
  for (CLI::Option* option : command.get_options()) option->transform(unshielded);
  for (CLI::App* inner : command.get_subcommands({})) unshield_values(*inner);
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", RELIGHT_VERSION);
    add_inspect();
    add_opt();
    add_verify();
    add_profile();
    add_compile();

    CLI::App& run_command =
        with_inputs(add("run", "Call a model and show or save its results", run, "model.pt -i x.npy -o out.npz"));
    run_command
        .add_option("-o,--output", settings_.output, "Save the results as .npz: output0, output1, ..., or by dict key")
        ->check(refuse_empty);

    run_command
        .add_option_function<std::string>(
            "--grad", [this](const std::string& path) { settings_.gradient_of = path; },
            "Also give `grad`, the gradient of the result's sum for this argument: an index, a name, or a path such as "
            "0.positions")
        ->type_name("ARGUMENT")
        ->expected(0, 1)
        ->default_str("0");
    CLI::App& bench_command =
        with_inputs(add("bench", "Time loading, compiling and warm calls", bench, "model.pt -i 1x3x224x224"));
    bench_command.add_option("--seconds", settings_.seconds, "How long to time warm calls")
        ->check(CLI::NonNegativeNumber);
    bench_command.add_flag("--steps", settings_.shows_steps, "Also show each step of one warm call");

    add("ops", "List the supported operators", list_operators, "aten::add.Tensor")
        .add_option("name", settings_.operator_name, "Show this one's overloads, and what serves each dispatch key");
    CLI::App& config = *app_.add_subcommand("config", "Show where parts of this installation lie");
    config.require_option(1)->footer("Example: cmake -DCMAKE_PREFIX_PATH=$(relight config --libtorch-prefix) ..");
    config.add_flag_callback("--libtorch-prefix", print_libtorch_prefix, "The folder that is shaped like libtorch");
    config.add_flag_callback("--triton-backends", print_triton_backends, "The folder for Triton's --backend-directory");
    unshield_values(app_);
  }

  int execute(int count, const char* const* words) {
    std::vector<std::string> last_first;
    for (int i = count - 1; i > 0; --i) last_first.push_back(shielded(words[i]));
    try {
      app_.parse(last_first);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : static_cast<int>(ErrorKind::Usage);
    }
    return 0;
  }

 private:
  CLI::App& add(const std::string& name, const std::string& purpose, void (*command)(const Settings&),
                const std::string& example) {
    CLI::App& added = *app_.add_subcommand(name, purpose);
    added.add_option("--plugin", settings_.plugins, "A shared library that registers operators")
        ->allow_extra_args(false);
    added.footer(fmt::format("Example: relight {} {}", name, example));
    if (command != list_operators)
      added.add_option("model", settings_.model, "A file that torch.jit.save wrote")->required(command != opt);
    added.add_flag("--json", settings_.as_json, "Print JSON");
    if (command != list_operators) add_bounds(added);
    return *added.callback([this, command, &added] {
      if (command == opt) check_opt(added);
      settings_.options.device = Device::parse(device_);
      note_unused_permissions(settings_);
      for (const std::string& plugin : settings_.plugins) load_library(plugin);
      const LimitScope limits(settings_.options.limits);
      Budget budget(budget_);
      const BudgetScope scope(&budget);
      command(settings_);
    });
  }

  void add_bounds(CLI::App& command) {
    command.add_option("--timeout", budget_.seconds, "Fail after this many seconds")->check(CLI::NonNegativeNumber);
    command.add_option("--max-memory", budget_.bytes, "Fail rather than hold more than this, such as 512MB or 2GB")
        ->transform(CLI::AsSizeValue(false))
        ->type_name("BYTES");
    const auto set_limits = [this](const std::vector<std::pair<std::string, int64_t>>& limits) {
      for (const auto& [name, value] : limits) settings_.options.limits.set(name, value);
    };
    command
        .add_option_function<std::vector<std::pair<std::string, int64_t>>>(
            "--limit", set_limits, "Change a bound on what a file can make Relight do, such as nesting=5000")
        ->type_name("NAME=N")
        ->delimiter('=')
        ->allow_extra_args(false);
  }

  CLI::App& with_method(CLI::App& command) {
    command.add_option("--method", settings_.method,
                       "A method, or a submodule's as in encoder.forward. Default: forward, with its hooks");
    command.add_option("-O", settings_.options.opt_level, "0 interprets, 1 also optimizes, 2 also compiles")
        ->check(CLI::Range(0, 2))
        ->capture_default_str();
    return command;
  }

  CLI::App& with_inputs(CLI::App& command) {
    command
        .add_option("-i,--input", settings_.inputs,
                    "[name=] and a file (.npy, .npz, .pt), a shape to fill at random (1x128:i64), or a literal")
        ->type_name("INPUT")
        ->expected(1, most_inputs)
        ->allow_extra_args(false);
    command.add_option("--device", device_, "cpu, cuda or cuda:N")->capture_default_str();
    command.add_option("--threads", settings_.options.threads, "Default: one for each processor")
        ->check(CLI::PositiveNumber);
    command
        .add_option("--precision", settings_.options.precision,
                    "f32, or tf32, bf16, int8, int8-weights or int4 for faster and less exact products")
        ->capture_default_str();
    command.add_option("--seed", settings_.seed, "For random inputs, and for the model's own draws");
    return with_method(command);
  }

  void add_inspect() {
    CLI::App& command = add("inspect", "Show a model's methods, state and missing operators, without calling it",
                            inspect, "model.pt --ops");
    CLI::App& views = *command.add_option_group("Views")->require_option(0, 1);
    views.add_flag("--ops", settings_.shows_operators, "The operators that it calls");
    views.add_flag("--code", settings_.shows_code, "Its TorchScript source");
    views.add_flag("--graph", settings_.shows_graph, "Its methods as IR");
    views.add_flag("--records", settings_.shows_records, "The members of its zip file");
    views
        .add_option_function<std::string>(
            "--extra", [this](const std::string& name) { settings_.extra_file = name; }, "An attached file, as it is")
        ->excludes(command.get_option("--json"));
  }

  /// An option whose values have commas between them.
  template <class Names>
  static void add_list(CLI::App& command, const std::string& flag, Names& names, const std::string& purpose) {
    command
        .add_option_function<std::vector<std::string>>(
            flag, [&names](const auto& given) { names = given; }, purpose)
        ->type_name("NAME,")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void add_opt() {
    CLI::App& command = with_inputs(
        add("opt", "Optimize a model and save it, or show or draw its graph", opt, "model.pt -o optimized.pt"));
    command.get_option("model")->description(
        "A file that torch.jit.save wrote, IR text or GraphML; - is the standard input");
    command.get_option("-O")->description("0 runs no pass");
    command.get_option("--method")->description("The method to show. Default: forward");
    command
        .add_option(
            "-o,--output", settings_.output,
            "Write a .pt, .ir, .graphml, .dot or .svg file, instead of showing IR text without the large weights")
        ->check(refuse_empty);
    add_list(command, "--methods", settings_.other_methods,
             "The methods to keep besides forward. Default: all in a .pt file, else none");
    add_list(command, "--passes", settings_.passes, "The passes to run, instead of the whole pipeline");
    command.add_flag("--print-after-all", settings_.prints_after_all,
                     "Show the graph after each pass, on the standard error");
    command.add_flag("--print-changed", settings_.prints_changed, "The same, but only if the pass changed it")
        ->excludes("--print-after-all");
    command.add_flag("--time-passes", settings_.times_passes, "Show each pass's time, on the standard error");
    command.add_flag("--verify-each", settings_.verifies_each, "Check that the IR is valid after each pass");
    command
        .add_option("--bisect-limit,--opt-bisect-limit", settings_.bisect_limit,
                    "Run only this many passes, and name each")
        ->check(CLI::NonNegativeNumber);
    // Only a picture runs the model.
    for (const char* flag : {"--device", "--threads", "--precision", "--seed"})
      command.get_option(flag)->needs("--input");
    command.add_flag("--list-passes", settings_.lists_passes, "Show the names of the passes, and do nothing else");
  }

  /// Refuses the flags of `opt` that others leave without effect.
  void check_opt(const CLI::App& command) const {
    for (const CLI::Option* other : command.parse_order()) {
      if (settings_.lists_passes && !other->check_name("--list-passes") && !other->check_name("--json") &&
          !other->check_name("--plugin"))
        throw CLI::ExcludesError("--list-passes", other->get_name());
    }
    // With inputs, the level also says whether the picture shows kernels.
    if (settings_.passes && settings_.inputs.empty() && command.count("-O") > 0)
      throw CLI::ExcludesError("--passes", "-O");
  }

  void add_verify() {
    CLI::App& command =
        with_inputs(add("verify", "Compare the optimized model with level 0, and name the pass that differs", verify,
                        "model.pt -i 1x3x224x224"));
    command
        .add_option("--expect", settings_.expected_file,
                    "Compare with the results in this .npz, .npy or .pt file instead")
        ->check(refuse_empty);
    command.add_option("--tolerance", settings_.tolerance, "Relative. Default: by element type, 5e-4 for float32")
        ->check(CLI::NonNegativeNumber);
  }

  void add_profile() {
    CLI::App& command = with_inputs(add("profile", "Show the time of warm calls by kernel, operator and module",
                                        profile, "model.pt -i 1x3x224x224 --trace trace.json"));
    command.add_option("--seconds", settings_.seconds, "How long to record, up to 100 calls")
        ->check(CLI::NonNegativeNumber);
    command.add_option("--rows", settings_.most_rows, "Of each table")
        ->check(CLI::NonNegativeNumber)
        ->excludes("--json")
        ->capture_default_str();
    command.add_option("--trace", settings_.trace_file, "Write a Chrome trace, which Perfetto opens")
        ->check(refuse_empty);
    command.add_option("--stacks", settings_.stacks_file, "Write folded stacks, for flame graphs")->check(refuse_empty);
    add_list(command, "--counters", settings_.counters, "Events to count, such as cycles,instructions,cache-misses");
  }

  void add_compile() {
    CLI::App& command = with_inputs(add("compile", "Export a shared library, or show the code for these inputs",
                                        compile, "model.pt -i 1x48 --emit so -o policy"));
    command.add_option("--emit", settings_.emit, "so for a library and its C header; llvm, asm or ptx for the kernels")
        ->required()
        ->check(CLI::IsMember({"llvm", "asm", "ptx", "so"}));
    command
        .add_option("--target", settings_.target, "host, avx2, avx512, aarch64[-dot|-i8mm], or a GPU's such as sm_90")
        ->check(refuse_empty);
    command
        .add_option("-o,--output", settings_.output,
                    "The library's name, or the file to write instead of the standard output")
        ->check(refuse_empty);
    const auto add_method = [this, inputs = command.get_option("--input")](const std::string& method) {
      settings_.also.push_back({method, inputs->count()});
    };
    command
        .add_option_function<std::string>("--also", add_method,
                                          "Another method for the library, to which the inputs after it belong")
        ->type_name("METHOD")
        ->trigger_on_parse();
  }

  CLI::App app_{"Relight runs torch.export and TorchScript archives without PyTorch.", "relight"};
  Settings settings_;
  Budget::Terms budget_;
  std::string device_ = "cpu";
};

}  // namespace
}  // namespace relight::cli

int main(int count, char** words) {
  try {
    relight::cli::clean_up_on_signals();
    const int status = relight::cli::CommandLine().execute(count, words);
    return relight::cli::has_lost_output() ? relight::cli::report_lost_output() : status;
  } catch (const relight::Error& error) {
    relight::cli::print_error(error.what());
    return static_cast<int>(error.kind());
  } catch (const relight::NeedsData&) {
    relight::cli::print_error("a result has sizes but no elements, as tensors of the device meta do");
    return static_cast<int>(relight::ErrorKind::Model);
  } catch (const std::bad_alloc&) {
    relight::cli::print_error("out of memory");
    return static_cast<int>(relight::ErrorKind::Model);
  } catch (const std::exception& error) {
    if (relight::cli::has_lost_output()) return relight::cli::report_lost_output();
    std::fprintf(stderr, "internal error, please report it: %s\n", error.what());
    return relight::cli::internal_error_status;
  }
}
