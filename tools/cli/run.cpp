#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "api/results.h"
#include "ir/values/element_values.h"
#include "tools/cli/invocation.h"
#include "tools/cli/json.h"
#include "tools/cli/outputs.h"
#include "tools/cli/terminal.h"

namespace relight::cli {
namespace {

constexpr int64_t most_shown_elements = 12;

std::vector<Scalar> first_elements(const Tensor& tensor, int64_t count) {
  std::vector<Scalar> elements;
  Geometry head = tensor.geometry();  // An expanded tensor can have more elements than any walk could pass.
  for (int64_t dim = head.rank() - 1, wanted = count; dim >= 0 && wanted > 0; --dim) {
    head.sizes[dim] = std::min<int64_t>(head.sizes[dim], wanted);
    wanted = ceil_div(wanted, std::max<int64_t>(head.sizes[dim], 1));
  }
  for_each_element(tensor.view(head), [&](const std::byte* element) {
    if (std::ssize(elements) < count) elements.push_back(Scalar::load(element, tensor.dtype()));
  });
  return elements;
}

std::string describe(const IValue& value) {
  if (!value.is_tensor()) return to_string(value);
  std::vector<std::string> shown;
  for (const Scalar& element : first_elements(value.to_tensor(), most_shown_elements)) {
    shown.push_back(element.category() == Category::Floating ? fmt::format("{:.6g}", element.to_double())
                                                             : element_text(element, value.to_tensor().dtype()));
  }
  if (value.to_tensor().numel() > most_shown_elements) shown.emplace_back("...");
  return fmt::format("{} [{}]", value, fmt::join(shown, ", "));
}

Json to_json(const IValue& value) {
  switch (value.kind()) {
    case IValue::Kind::None: return nullptr;
    case IValue::Kind::Bool: return value.to_bool();
    case IValue::Kind::Int: return value.to_int();
    case IValue::Kind::String: return value.to_str();
    case IValue::Kind::Float:
      return std::isfinite(value.to_double()) ? Json(value.to_double()) : Json(to_string(value));
    case IValue::Kind::Tensor: break;
    default: return to_string(value);
  }
  const Tensor& tensor = value.to_tensor();
  Json elements = Json::array();
  for (const Scalar& element : first_elements(tensor, tensor.numel())) {
    elements.push_back(is_wrapped(element, tensor.dtype()) ? Json(static_cast<uint64_t>(element.to_int()))
                                                           : to_json(element));
  }
  return {{"dtype", info(tensor.dtype()).python_name},
          {"shape", std::vector<int64_t>(tensor.sizes().begin(), tensor.sizes().end())},
          {"values", elements}};
}

void save(const std::string& path, NamedValues results) {
  std::erase_if(results, [&](const auto& result) {
    const bool is_left_out = !result.second.is_tensor() && !result.second.is_number();
    if (is_left_out)
      fmt::print(stderr, "note: {} is no tensor or number, so it is not in {}\n",
                 quoted(std::string_view(result.first)), path);
    return is_left_out;
  });
  write_values(path, results);
}

/// `0.positions` as `{0, "positions"}`.
ArgumentPath parse_path(const std::string& text) {
  ArgumentPath path;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, '.');) {
    int64_t index = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
    path.push_back(error == std::errc() && *end == '\0' ? IValue(index) : IValue(part));
  }
  return path;
}

NamedValues results_of(Invocation& invocation, const Settings& settings) {
  if (!settings.gradient_of) return flatten_result(invocation.call());
  const auto [value, gradient] =
      invocation.session.value_and_grad(invocation.method, invocation.inputs, parse_path(*settings.gradient_of));
  NamedValues results = flatten_result(value);
  std::string name = "grad";
  while (std::ranges::count(results, name, &NamedValues::value_type::first) > 0) name += '_';
  results.emplace_back(name, gradient);
  return results;
}

}  // namespace

void run(const Settings& settings) {
  check_outputs(settings, {settings.output});
  Invocation invocation(settings);
  NamedValues results;
  const double call_ms =
      with_progress("running", [&] { return milliseconds_of([&] { results = results_of(invocation, settings); }); });
  if (!settings.output.empty()) save(settings.output, results);

  if (settings.as_json) {
    Json outputs = Json::object();
    for (const auto& [name, value] : results) outputs[name] = to_json(value);
    print_json({{"outputs", outputs}, {"load_ms", invocation.load_ms}, {"call_ms", call_ms}});
    return;
  }
  for (const auto& [name, value] : results) fmt::print("{}: {}\n", printable(name), describe(value));
  const CompileStatistics compiled = invocation.session.model()->statistics();
  const double compile_ms = 1e3 * (compiled.planning_seconds + compiled.codegen_seconds);
  fmt::print("loaded in {:.1f} ms, compiled in {:.1f} ms, ran in {:.3f} ms\n", invocation.load_ms, compile_ms,
             call_ms - compile_ms);
}

}  // namespace relight::cli
