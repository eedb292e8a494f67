#include "api/export/c_header.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/types/dtype_traits.h"

namespace relight {
namespace {

constexpr std::string_view outline = R"(// Written by Relight. The code needs the processor {cpu}, or a superset of it.
#ifndef {PREFIX}_H_FROM_RELIGHT
#define {PREFIX}_H_FROM_RELIGHT

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

// The state of one stream of calls, and the memory that a call works in: {bytes} bytes. One thread at a time may use it.
typedef struct {prefix}_state {prefix}_state;

// NULL if memory ran out. No other function allocates, takes a lock or starts a thread.
{prefix}_state* {prefix}_create(void);
// Goes back to the state that the model was exported with.
void {prefix}_reset({prefix}_state* state);
void {prefix}_free({prefix}_state* state);

// What a method returns. After a failure, the state and the inputs are unchanged, and the outputs hold anything.
#define {PREFIX}_OK {done}
#define {PREFIX}_FAULT {fault}   // An index was out of range, or an integer was divided by zero.
#define {PREFIX}_RAISED {raised}  // The model raises an exception if this method is called in its present state.
#define {PREFIX}_BAD_SIZE {bad_size}  // A size lies outside its range.

// Tensors are contiguous and in row-major order. None that a method writes may overlap another.
// Each COUNT is the most elements that its tensor can have.
{functions}
#ifdef __cplusplus
}}
#endif

#endif
)";

std::string_view c_type(DType dtype) {
  static const std::map<DType, std::string_view> names{
      {DType::Bool, "bool"},         {DType::Byte, "uint8_t"},    {DType::Char, "int8_t"},
      {DType::Short, "int16_t"},     {DType::Int, "int32_t"},     {DType::Long, "int64_t"},
      {DType::Float, "float"},       {DType::Double, "double"},   {DType::Half, "uint16_t"},
      {DType::BFloat16, "uint16_t"}, {DType::UInt16, "uint16_t"}, {DType::UInt32, "uint32_t"},
      {DType::UInt64, "uint64_t"}};
  if (is_float8(dtype)) return "uint8_t";
  const auto name = names.find(dtype);
  return name == names.end() ? "void" : name->second;
}

std::string upper_case(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

/// `text` may come from the model. It cannot end the line, and the full stop keeps a backslash from continuing it.
std::string comment(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return "// " + text + ".\n";
}

bool is_written(const Standalone::Method& method, size_t tensor) {
  return std::ranges::any_of(std::views::join(method.by_phase), [&](const Standalone::Transition& transition) {
    return std::ranges::count(transition.writes, tensor, &Standalone::Port::tensor) > 0;
  });
}

/// A number, the name of the parameter that the size always equals, or else a question mark.
std::string size_text(const Standalone::Extents& extents, const SizeGrid& grid) {
  if (std::ranges::count(extents, extents[0]) == std::ssize(extents)) return std::to_string(extents[0]);
  for (size_t axis = 0; axis < grid.axes().size(); ++axis) {
    const auto agrees = [&](size_t point) { return extents[point] == grid.sizes_at(point)[axis]; };
    if (std::ranges::all_of(std::views::iota(size_t{0}, extents.size()), agrees)) return grid.axes()[axis].name;
  }
  return "?";
}

std::string type_text(const Signature::Parameter& tensor, const SizeGrid& grid) {
  std::vector<std::string> sizes;
  for (const Standalone::Extents& extents : tensor.sizes) sizes.push_back(size_text(extents, grid));
  return fmt::format("{}({})", tensor.dtype, fmt::join(sizes, ", "));
}

int64_t most_elements(const Signature::Parameter& tensor, const SizeGrid& grid) {
  int64_t most = 0;
  for (size_t point = 0; point < grid.point_count(); ++point) most = std::max<int64_t>(most, tensor.at(point).numel());
  return most;
}

std::vector<std::string> size_parameters(const SizeGrid& grid) {
  std::vector<std::string> parameters;
  for (const SizeGrid::Axis& axis : grid.axes()) parameters.push_back("int64_t " + axis.name);
  return parameters;
}

std::string sizes_declaration(const CFunction& function) {
  if (function.method.grid.axes().empty()) return "";
  std::vector<std::string> parameters = size_parameters(function.method.grid);
  for (size_t i = 0; i < function.tensors.outputs.size(); ++i) {
    const size_t rank = function.tensors.outputs[i].sizes.size();
    if (rank > 0) parameters.push_back(fmt::format("int64_t output{}[{}]", i, rank));
  }
  return fmt::format("{}int {}({});\n", comment("Gives the sizes that the outputs of such a call have"),
                     function.method.sizes_symbol, fmt::join(parameters, ", "));
}

std::string declaration(const std::string& prefix, const CFunction& function) {
  const auto& [method, call, tensors] = function;
  std::string comments = comment(signature(*call.entry));
  for (const SizeGrid::Axis& axis : method.grid.axes())
    comments += comment(fmt::format("  {} is from {} to {}", axis.name, axis.least, axis.most));
  std::string counts;
  std::vector<std::string> parameters = size_parameters(method.grid);
  parameters.insert(parameters.begin(), prefix + "_state* state");
  const auto add = [&](const std::string& name, const Signature::Parameter& tensor, bool is_const) {
    comments += comment(fmt::format("  {}: {}{}", name, type_text(tensor, method.grid),
                                    tensor.meaning == name ? "" : ", for " + tensor.meaning));
    counts += fmt::format("#define {} {}\n", upper_case(fmt::format("{}_{}_count", method.symbol, name)),
                          most_elements(tensor, method.grid));
    parameters.push_back(fmt::format("{}{}* {}", is_const ? "const " : "", c_type(tensor.dtype), name));
  };
  for (size_t i = 0; i < tensors.inputs.size(); ++i)
    add(fmt::format("input{}", i), tensors.inputs[i], !is_written(method, i));
  for (size_t i = 0; i < tensors.outputs.size(); ++i) add(fmt::format("output{}", i), tensors.outputs[i], false);
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    if (!call.arguments[i].is_tensor())
      comments += comment(fmt::format("  {} is always {}", call.entry->schema().arguments[i].name, call.arguments[i]));
  }
  return fmt::format("\n{}int {}({});\n{}{}", comments, method.symbol, fmt::join(parameters, ", "), counts,
                     sizes_declaration(function));
}

}  // namespace

std::string c_identifier(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string name = text.empty() || is_digit(text[0]) ? "_" : "";
  for (const char c : text) name += is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ? c : '_';
  return name;
}

std::string c_header(const std::string& prefix, std::span<const CFunction> functions, const Machine& machine,
                     int64_t block_bytes) {
  using Status = Standalone::Status;
  std::string declarations;
  for (const CFunction& function : functions) declarations += declaration(prefix, function);
  return fmt::format(
      fmt::runtime(outline), fmt::arg("prefix", prefix), fmt::arg("PREFIX", upper_case(prefix)),
      fmt::arg("cpu", machine.description()), fmt::arg("bytes", block_bytes), fmt::arg("functions", declarations),
      fmt::arg("done", static_cast<int>(Status::Done)), fmt::arg("fault", static_cast<int>(Status::Fault)),
      fmt::arg("raised", static_cast<int>(Status::Raised)), fmt::arg("bad_size", static_cast<int>(Status::BadSize)));
}

}  // namespace relight
