#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "api/session.h"

/// The subcommands of `relight`. Each prints its result, or throws an `Error` whose kind is the exit status.
namespace relight::cli {

/// The command line, parsed. Each command reads the fields that apply to it.
struct Settings {
  std::string model;
  Options options;
  std::optional<std::string> method;  ///< Without one, the model itself is called.
  std::vector<std::string> inputs;
  std::vector<std::string> plugins;
  std::string output;
  uint64_t seed = 0;
  bool as_json = false;

  // run
  std::optional<std::string> gradient_of;

  // inspect
  bool shows_operators = false;
  bool shows_code = false;
  bool shows_graph = false;
  bool shows_records = false;
  std::optional<std::string> extra_file;

  // opt
  std::optional<std::vector<std::string>> passes;
  std::optional<std::vector<std::string>> other_methods;
  std::optional<int64_t> bisect_limit;
  bool lists_passes = false;
  bool prints_after_all = false;
  bool prints_changed = false;
  bool times_passes = false;
  bool verifies_each = false;

  // verify
  std::string expected_file;
  std::optional<double> tolerance;

  // profile
  std::string trace_file;
  std::string stacks_file;
  std::vector<std::string> counters;
  size_t most_rows = 15;

  // bench and profile
  double seconds = 2;
  bool shows_steps = false;

  // compile
  std::string emit;
  std::string target;
  struct OtherMethod {
    std::string name;
    size_t first_input;  ///< Among `inputs`. It has those up to the next method's.
  };
  std::vector<OtherMethod> also;

  // ops
  std::optional<std::string> operator_name;
};

void inspect(const Settings& settings);
void run(const Settings& settings);
void opt(const Settings& settings);
void verify(const Settings& settings);
void profile(const Settings& settings);
void bench(const Settings& settings);
void compile(const Settings& settings);
void list_operators(const Settings& settings);
void print_libtorch_prefix();
void print_triton_backends();

/// Text from a model, in quotes and escaped if a terminal could take part of it for a command.
inline std::string printable(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }) ? quoted(text)
                                                                                         : std::string(text);
}

/// The milliseconds that `action` takes.
template <class Action>
double milliseconds_of(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace relight::cli
