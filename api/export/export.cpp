#include "api/export/export.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "api/export/c_header.h"
#include "api/export/phases.h"
#include "api/precision.h"
#include "backends/codegen/shared_library.h"
#include "frontend/files/file.h"

namespace relight {
namespace {

/// `policy` for `policy`, `policy.so` or `libpolicy.so`.
std::string library_name(const std::filesystem::path& stem) {
  std::string name = stem.filename();
  if (stem.extension() == ".so") name = stem.stem().string().substr(name.starts_with("lib") ? 3 : 0);
  if (name.empty()) fail(ErrorKind::Usage, "'{}' gives the library no name", stem.string());
  return name;
}

/// The methods, of which only the names are set.
std::vector<Standalone::Method> named_methods(const std::string& prefix, std::span<const ExportedCall> calls) {
  const std::set<std::string> reserved{"create", "reset", "free", "state"};
  std::set<std::string> taken;
  const auto take = [&](const std::string& symbol) {
    if (!taken.insert(symbol).second) fail(ErrorKind::Usage, "two methods would both be named {}", symbol);
    return symbol;
  };
  std::vector<Standalone::Method> methods;
  for (const auto& [call, sizes] : calls) {
    MemberPath path = call.method;
    if (path.back() == "__call__") path.back() = "forward";
    const std::string name = fmt::format("{}", fmt::join(path, "_"));
    const std::string symbol =
        c_identifier(fmt::format("{}_{}{}", prefix, reserved.contains(name) ? "call_" : "", name));
    methods.push_back({take(symbol), sizes.empty() ? "" : take(symbol + "_sizes")});
  }
  return methods;
}

std::vector<SizedCall> bound_calls(const Session& session, std::span<const ExportedCall> calls) {
  std::vector<Call> unbound;
  std::ranges::transform(calls, std::back_inserter(unbound), &ExportedCall::call);
  std::vector<SizedCall> bound;
  for (BoundCall& call : Session(session).bind(unbound)) bound.emplace_back(std::move(call), calls[bound.size()].sizes);
  return bound;
}

/// Lets those run a file who may read it, as a linker does.
void make_executable(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  constexpr int read_to_execute_shift = 2;
  const fs::perms readers =
      fs::status(path).permissions() & (fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read);
  std::error_code ignored;
  fs::permissions(path, static_cast<fs::perms>(static_cast<unsigned>(readers) >> read_to_execute_shift),
                  fs::perm_options::add, ignored);
}

Phases explore(std::span<const SizedCall> calls, const CpuTarget& target) {
  try {
    return explore_phases(calls, target);
  } catch (Error& error) {
    error.add_subject("cannot export the model");
    throw;
  }
}

}  // namespace

LibraryFiles library_files(const std::filesystem::path& stem) {
  const std::string name = library_name(stem);
  return {stem.parent_path() / ("lib" + name + ".so"), stem.parent_path() / (name + ".h")};
}

ExportedLibrary export_library(const Session& session, std::span<const ExportedCall> calls,
                               const std::filesystem::path& stem, std::string_view instruction_set) {
  if (calls.empty()) fail(ErrorKind::Usage, "a library needs at least one method");
  if (session.model()->options().opt_level == 0) fail(ErrorKind::Usage, "a model at level 0 cannot be exported");
  if (session.model()->options().device.type != DeviceType::CPU)
    fail(ErrorKind::Unsupported, "a library runs only on the CPU");
  const LimitScope limits(session.model()->options().limits);
  const std::vector<SizedCall> bound = bound_calls(session, calls);
  const std::string prefix = c_identifier(library_name(stem));
  Standalone standalone{prefix, named_methods(prefix, calls)};

  Workspace workspace(1);
  const std::shared_ptr<const Model> model = session.model();
  const CpuTarget target(Machine::preferred(instruction_set), workspace, CodeCache({}), false,
                         PrecisionRequest(model->options().precision).weight_types(model->module()));
  Phases phases = explore(bound, target);
  standalone.initial_state = std::move(phases.initial_state);
  standalone.state_bytes = phases.state_bytes;
  std::vector<CFunction> functions;
  std::vector<std::string> symbols;
  for (size_t i = 0; i < calls.size(); ++i) {
    auto& [by_phase, signature] = phases.methods[i];
    Standalone::Method& method = standalone.methods[i];
    method.grid = bound[i].grid;
    method.tensor_count = signature.inputs.size() + signature.outputs.size();
    method.by_phase = std::move(by_phase);
    for (const Signature::Parameter& output : signature.outputs) {
      if (!output.sizes.empty()) method.result_sizes.push_back(output.sizes);
    }
    functions.push_back({method, bound[i].call, signature});
    symbols.push_back(method.symbol);
  }
  const StandaloneObject object = compile_standalone(standalone, target.machine());

  ExportedLibrary exported{library_files(stem), symbols, object.weight_bytes, object.block_bytes};
  replace_file(exported.library, [&](const std::filesystem::path& temporary) {
    link_shared_library(object.file, target.machine(), exported.library.filename(), temporary);
    if (std::filesystem::is_regular_file(temporary)) make_executable(temporary);
    return true;
  });
  write_file(exported.header, c_header(prefix, functions, target.machine(), object.block_bytes));
  return exported;
}

}  // namespace relight
