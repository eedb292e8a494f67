// Writes the C++ forms of the dispatcher's operators into a folder:
//
//     tensor_methods.inc    the declarations within `at::Tensor`
//     functions.inc         those of the free functions
//     operators.cpp         the definitions of both, each of which is one call of `libtorch::call`
//
// A second folder gets the headers `<ATen/ops/NAME.h>`.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <ranges>

#include "api/libtorch/generator/signature.h"
#include "api/value_files.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight::libtorch {
namespace {

using Overloads = std::map<std::string, std::vector<Signature>>;

constexpr std::string_view notice = "// Generated from Relight's schemas. Do not edit.\n";
/// An operator such as `fft_rfft` is also `torch::fft::rfft`.
constexpr std::array<std::string_view, 3> families{"fft", "linalg", "special"};

/// The operators by name, and the overloads of a name in the order in which TorchScript tries them.
std::vector<const Operator*> sorted_operators() {
  std::map<std::string, Symbol> names;
  for (const Operator& op : Dispatcher::instance().operators())
    names.emplace(fmt::format("{}", op.schema.name), op.schema.name);
  std::vector<const Operator*> operators;
  for (const auto& [text, name] : names) {
    for (const FunctionSchema* schema : Dispatcher::instance().overloads(name)) operators.push_back(schema->op);
  }
  return operators;
}

Overloads collect(std::optional<Signature> (*form)(const Operator&)) {
  Overloads all;
  for (const Operator* op : sorted_operators()) {
    if (std::optional<Signature> signature = form(*op)) all[signature->name].push_back(*signature);
  }
  for (auto& [name, overloads] : all) disambiguate(overloads);
  return all;
}

/// Those of `functions` that belong to `family`, under their short names.
Overloads members_of(std::string_view family, const Overloads& functions) {
  Overloads members;
  for (const auto& [name, overloads] : functions) {
    if (name.starts_with(fmt::format("{}_", family))) members.emplace(name.substr(family.size() + 1), overloads);
  }
  return members;
}

std::string head(const Signature& signature, std::string_view name, bool has_defaults) {
  std::vector<std::string> parameters;
  for (const auto& [type, parameter, default_value] : signature.parameters) {
    const bool shows_default = has_defaults && !default_value.empty();
    parameters.push_back(fmt::format("{} {}{}", type, parameter, shows_default ? " = " + default_value : ""));
  }
  return fmt::format("{}{} {}({})", signature.result, signature.returned.empty() ? "" : "&", name,
                     fmt::join(parameters, ", "));
}

std::string declarations(const Overloads& all, std::string_view qualifier = "") {
  std::string text;
  for (const auto& [name, overloads] : all) {
    for (const Signature& signature : overloads) text += fmt::format("{}{};\n", head(signature, name, true), qualifier);
  }
  return text;
}

/// Writes definitions, and numbers the operators that they call.
class Definitions {
 public:
  std::string of(const Overloads& all, std::string_view owner = "", std::string_view qualifier = "") {
    std::string text;
    for (const auto& [name, overloads] : all) {
      for (const Signature& signature : overloads)
        text += fmt::format("{}{} {{ {} }}\n", head(signature, std::string(owner) + name, false), qualifier,
                            body(signature));
    }
    return text;
  }

  std::string table() const {
    return fmt::format("static constinit relight::libtorch::LazyOperator operators[] = {{\n{}}};\n", rows_);
  }

 private:
  std::string body(const Signature& signature) {
    const auto [entry, is_new] = numbers_.emplace(signature.op, numbers_.size());
    if (is_new) rows_ += fmt::format("{{\"{}\"}},\n", signature.op->schema.full_name());
    const std::string call =
        fmt::format("relight::libtorch::call<{}>(operators[{}], {{{}}}{}{})",
                    signature.returned.empty() ? signature.result : "void", entry->second,
                    fmt::join(signature.operands, ", "), signature.options.empty() ? "" : ", ", signature.options);
    return signature.returned.empty() ? fmt::format("return {};", call)
                                      : fmt::format("{}; return const_cast<Tensor&>({});", call, signature.returned);
  }

  std::map<const Operator*, size_t> numbers_;
  std::string rows_;
};

std::string within(std::string_view space, std::string_view text) {
  return fmt::format("namespace {} {{\n{}}}\n", space, text);
}

std::string within_own(std::string_view space, std::string_view text) {
  return within(space, "inline " + within("on_relight", text));
}

/// A header that is there already keeps its date, so that no program is compiled again for it.
void write_include_paths(const Overloads& functions, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  for (const std::string& name : std::views::keys(functions)) {
    const std::filesystem::path path = folder / (name + ".h");
    const bool is_variant = name.ends_with('_') || name.ends_with("_out");
    if (!is_variant && !std::filesystem::exists(path)) write_text(path, "#include <relight_torch/all.h>\n");
  }
}

void generate(const std::filesystem::path& folder, const std::filesystem::path& operator_headers) {
  const Overloads methods = collect(method_for);
  const Overloads functions = collect(function_for);
  write_include_paths(functions, operator_headers);
  Definitions definitions;
  std::string declared = within_own("at", declarations(functions));
  std::string defined = within_own("at", definitions.of(methods, "Tensor::", " const"));
  defined += within_own("at", definitions.of(functions));
  for (const std::string_view family : families) {
    const Overloads members = members_of(family, functions);
    declared += within_own("torch", within(family, declarations(members)));
    defined += within_own("torch", within(family, definitions.of(members)));
  }
  write_text(folder / "tensor_methods.inc", fmt::format("{}{}", notice, declarations(methods, " const")));
  write_text(folder / "functions.inc", fmt::format("{}{}", notice, declared));
  write_text(
      folder / "operators.cpp",
      fmt::format("{}#include \"api/libtorch/call.h\"\n#include \"api/libtorch/include/tensors/functions.h\"\n{}{}",
                  notice, definitions.table(), defined));
}

}  // namespace
}  // namespace relight::libtorch

int main(int count, char** words) {
  try {
    relight::check(count == 3, "it takes two arguments, the folders to write into");
    relight::libtorch::generate(words[1], words[2]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
