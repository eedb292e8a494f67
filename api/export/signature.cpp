#include "api/export/signature.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace relight {
namespace {

using Parameter = Signature::Parameter;

std::vector<Parameter> parameters_like(const NamedValues& tensors, size_t point_count) {
  std::vector<Parameter> parameters;
  for (const auto& [name, tensor] : tensors) parameters.emplace_back(name, tensor.to_tensor(), point_count);
  return parameters;
}

void set_sizes_of(std::vector<Parameter>& parameters, size_t point, const NamedValues& tensors,
                  const SizeValues& values) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    for (size_t dim = 0; const Size size : tensors[i].second.to_tensor().sizes())
      parameters[i].sizes[dim++][point] = values(size);
  }
}

}  // namespace

Parameter::Parameter(std::string meaning, const Tensor& example, size_t point_count)
    : meaning(std::move(meaning)), dtype(example.dtype()), sizes(example.dim(), Standalone::Extents(point_count)) {}

Tensor Parameter::at(size_t point) const {
  Dims plain;
  for (const Standalone::Extents& extents : sizes) plain.push_back(extents[point]);
  return Tensor::meta(dtype, plain);
}

Signature::Signature(const NamedValues& inputs, const NamedValues& outputs, size_t point_count)
    : inputs(parameters_like(inputs, point_count)), outputs(parameters_like(outputs, point_count)) {}

bool Signature::has_results_like(const NamedValues& tensors) const {
  return std::ranges::equal(outputs, tensors, [](const Parameter& output, const NamedValues::value_type& named) {
    const Tensor& tensor = named.second.to_tensor();
    return output.dtype == tensor.dtype() && std::ssize(output.sizes) == tensor.dim();
  });
}

void Signature::set_sizes(size_t point, const NamedValues& input_tensors, const NamedValues& output_tensors,
                          const SizeValues& values) {
  set_sizes_of(inputs, point, input_tensors, values);
  set_sizes_of(outputs, point, output_tensors, values);
}

bool Signature::has_same_results(const Signature& other, size_t point) const {
  return std::ranges::equal(outputs, other.outputs, [&](const Parameter& a, const Parameter& b) {
    return a.dtype == b.dtype && a.at(point).sizes() == b.at(point).sizes();
  });
}

std::string Signature::results_at(size_t point) const {
  std::vector<Tensor> tensors;
  for (const Parameter& output : outputs) tensors.push_back(output.at(point));
  return fmt::format("({})", fmt::join(tensors, ", "));
}

}  // namespace relight
