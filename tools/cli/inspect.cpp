#include <fmt/format.h>

#include <unordered_set>

#include "api/inspect/introspection.h"
#include "ir/printer.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"

namespace relight::cli {
namespace {

std::string place_of(const ErrorFrame& frame) {
  return fmt::format("{}:{}, in {}", frame.file, frame.line, frame.function);
}

Json missing_operators(const Model& model) {
  Json missing = Json::object();
  for (const auto& [name, use] : operator_uses(model)) {
    for (const ErrorFrame& frame : use.missing) missing[name].push_back(place_of(frame));
  }
  return missing;
}

/// How many records lie under each name at the top of the archive.
std::map<std::string, int> record_counts(const Model& model) {
  std::map<std::string, int> counts;
  for (const std::string& name : model.metadata().records) {
    const size_t slash = name.find('/');
    ++counts[slash == std::string::npos ? name : name.substr(0, slash + 1)];
  }
  return counts;
}

Json summarize(const Model& model) {
  const Module& module = model.module();
  Json summary{{"class", module.type().name()}, {"version", model.metadata().version}};
  for (const char* list : {"methods", "attributes", "state", "extra_files"}) summary[list] = Json::array();
  for (const Function* method : module.type().methods()) summary["methods"].push_back(signature(*method));
  for (size_t slot = 0; slot < module.self->slots.size(); ++slot) {
    const ClassType::Attribute& attribute = module.type().attributes()[slot];
    summary["attributes"].push_back(fmt::format("{}: {}", attribute.name, annotation(*attribute.type)));
  }

  int64_t parameters = 0;
  int64_t bytes = 0;
  std::unordered_set<const void*> counted;
  for_each_attribute(module.self, [&](const std::string& path, const Object& owner, size_t slot) {
    const IValue& value = owner.slots[slot];
    const ClassType::Attribute& attribute = owner.type->attributes()[slot];
    if (model.is_state(owner, slot))
      summary["state"].push_back(
          fmt::format("{}: {}", path, value.is_tensor() ? to_string(value) : annotation(*attribute.type)));
    if (!value.is_tensor()) return;
    if (attribute.role == ClassType::Role::Parameter && counted.insert(value.identity()).second)
      parameters += value.to_tensor().numel();
    for_each_value(value, [&](const IValue& part) {
      const Storage* storage = part.to_tensor().storage().get();
      if (part.is_dense_tensor() && counted.insert(storage).second) bytes += storage->bytes();
    });
  });
  summary["parameters"] = parameters;
  summary["tensor_bytes"] = bytes;
  for (const auto& [name, contents] : model.metadata().extra_files) summary["extra_files"].push_back(name);
  summary["records"] = record_counts(model);
  summary["missing_operators"] = missing_operators(model);
  return summary;
}

void print_item(const std::string& name, const Json& value, int depth) {
  fmt::print("{:{}}{}", "", 2 * depth, printable(name));
  if (!value.is_structured()) {
    fmt::print("{}{}\n", name.empty() ? "" : ": ",
               value.is_string() ? printable(value.get<std::string>()) : value.dump());
    return;
  }
  fmt::print(":{}\n", value.empty() ? " none" : "");
  for (const auto& [key, item] : value.items()) print_item(value.is_array() ? "" : key, item, depth + 1);
}

void print(const Json& report, const Settings& settings) {
  if (settings.as_json) {
    print_json(report);
    return;
  }
  for (const auto& [name, value] : report.items()) print_item(name, value, 0);
}

void print_extra_file(const Model& model, const std::string& name) {
  const auto file = model.metadata().extra_files.find(name);
  if (file == model.metadata().extra_files.end()) fail(ErrorKind::Usage, "the archive has no extra file '{}'", name);
  std::fwrite(file->second.data(), 1, file->second.size(), stdout);
}

}  // namespace

void inspect(const Settings& settings) {
  const bool is_summary = !settings.shows_operators && !settings.shows_code && !settings.shows_graph &&
                          !settings.shows_records && !settings.extra_file;
  const std::shared_ptr<const Model> model =
      Model::load(settings.model, {.opt_level = is_summary ? 2 : 0});  // Level 0 knows no state.
  if (settings.shows_code && model->metadata().code.empty())
    fail(ErrorKind::Usage, "the archive holds graphs but no source code; --graph shows them");
  if (is_summary) print(summarize(*model), settings);
  if (settings.shows_records) print({{"records", model->metadata().records}}, settings);
  if (settings.extra_file) print_extra_file(*model, *settings.extra_file);
  if (settings.shows_operators) {
    Json calls = Json::object();
    for (const auto& [name, use] : operator_uses(*model)) calls[name] = use.count;
    print({{"operators", calls}, {"missing_operators", missing_operators(*model)}}, settings);
  }

  std::map<std::string, std::string> texts;
  if (settings.shows_code) texts = model->metadata().code;
  for (const Function* method :
       settings.shows_graph ? model->module().type().methods() : std::vector<const Function*>()) {
    texts[method->name()] = to_string(method->graph());
  }
  if (settings.as_json && (settings.shows_code || settings.shows_graph)) {
    print_json(texts);
    return;
  }
  for (const auto& [name, text] : texts) fmt::print("# {}\n{}", printable(name), text);
}

}  // namespace relight::cli
