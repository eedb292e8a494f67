#include "api/triton/config.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "api/triton/array.h"

namespace relight::triton {
namespace {

using nlohmann::json;
using Kind = Config::BatchInput::Kind;

json list_in(const json& object, const char* key) { return object.value(key, json::array()); }

DataType type_of(const json& entry) { return parse_data_type(entry.at("data_type").get<std::string>()); }

std::optional<std::string> parameter(const json& config, const std::string& key) {
  const json::json_pointer path("/parameters/" + key + "/string_value");
  return config.contains(path) ? std::optional(config.at(path).get<std::string>()) : std::nullopt;
}

Options options_of(const json& config) {
  Options options;
  options.precision = parameter(config, "RELIGHT_PRECISION").value_or(options.precision);
  for (const char* key : {"NUM_THREADS", "INTRA_OP_THREAD_COUNT"}) {
    const std::optional<std::string> text = parameter(config, key);
    if (!text) continue;
    const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), options.threads);
    if (error != std::errc() || *end != '\0') fail(ErrorKind::Usage, "{} must be a number, but is '{}'", key, *text);
  }
  options.threads = std::max(options.threads, 0);
  return options;
}

Kind batch_input_kind(const std::string& name) {
  static const std::map<std::string, Kind> kinds{{"BATCH_ELEMENT_COUNT", Kind::Counts},
                                                 {"BATCH_ACCUMULATED_ELEMENT_COUNT", Kind::Ends},
                                                 {"BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", Kind::Offsets},
                                                 {"BATCH_MAX_ELEMENT_COUNT_AS_SHAPE", Kind::MostAsShape},
                                                 {"BATCH_ITEM_SHAPE", Kind::ItemShapes},
                                                 {"BATCH_ITEM_SHAPE_FLATTEN", Kind::FlatItemShapes}};
  if (!kinds.contains(name)) fail(ErrorKind::Unsupported, "a batch_input of the kind {} is not supported", name);
  return kinds.at(name);
}

Config::Output& output_named(Config& config, const std::string& name) {
  const auto found = std::ranges::find(config.outputs, name, &Config::Output::name);
  return found == config.outputs.end() ? config.outputs.emplace_back(name) : *found;
}

void read_inputs(const json& given, Config& config) {
  for (const json& input : list_in(given, "input"))
    config.inputs.push_back({input.at("name"), input.value("allow_ragged_batch", false)});
  for (const json& input : list_in(given, "batch_input")) {
    for (const json& name : input.at("target_name"))
      config.batch_inputs.push_back(
          {name, batch_input_kind(input.at("kind")), type_of(input), input.at("source_input").at(0)});
  }
}

void read_outputs(const json& given, Config& config) {
  for (const json& output : list_in(given, "output")) {
    Dims shape(config.is_batching ? 1 : 0, -1);
    for (const int64_t size : output.contains("reshape") ? output["reshape"].at("shape") : output.at("dims"))
      shape.push_back(size);
    config.outputs.push_back({output.at("name"), type_of(output), shape});
  }
  for (const json& scattered : list_in(given, "batch_output")) {
    for (const json& name : scattered.at("target_name"))
      output_named(config, name).shaped_like = scattered.at("source_input").at(0).get<std::string>();
  }
}

void read_sequences(const json& given, Config& config) {
  for (const json& control : list_in(given, "control_input")) config.sequence_inputs.push_back(control.at("name"));
  for (const json& state : list_in(given, "state")) {
    config.sequence_inputs.push_back(state.at("input_name"));
    Config::Output& output = output_named(config, state.at("output_name"));
    output.type = type_of(state);
    output.is_state = true;
  }
}

}  // namespace

Config Config::parse(std::string_view text) {
  const json given = json::parse(text);
  Config config{.is_batching = given.value("max_batch_size", 0) > 0,
                .file = given.value("default_model_filename", ""),
                .options = options_of(given)};
  if (config.file.empty()) config.file = "model.pt";
  read_inputs(given, config);
  read_outputs(given, config);
  read_sequences(given.value("sequence_batching", json::object()), config);
  return config;
}

}  // namespace relight::triton
