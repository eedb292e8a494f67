#include "api/triton/batching.h"

#include <algorithm>
#include <numeric>

#include "runtime/ops/functional.h"

namespace relight::triton {
namespace {

using Kind = Config::BatchInput::Kind;

std::vector<Array> parts_named(const std::string& name, std::span<const NamedArrays> requests) {
  std::vector<Array> parts;
  for (const NamedArrays& request : requests) {
    if (!request.contains(name)) fail(ErrorKind::Usage, "a request of the batch lacks the input '{}'", name);
    parts.push_back(request.at(name));
  }
  return parts;
}

Array gather_input(const Config& config, const std::string& name, std::span<const Array> parts) {
  const auto input = std::ranges::find(config.inputs, name, &Config::Input::name);
  const bool is_ragged = input != config.inputs.end() && input->is_ragged;
  if (!is_ragged && !config.is_batching) return parts[0];
  Dims shape = is_ragged ? Dims(1) : parts[0].shape;
  shape[0] = 0;
  for (const Array& part : parts) {
    if (!is_ragged && !std::equal(shape.begin() + 1, shape.end(), part.shape.begin() + 1, part.shape.end()))
      fail(ErrorKind::Usage, "the input '{}' has the sizes {} and {} in one batch", name, parts[0].shape, part.shape);
    shape[0] += is_ragged ? numel(part.shape) : part.shape[0];
  }
  return Array::join(parts, shape);
}

Tensor describe_sizes(Kind kind, std::span<const Array> parts) {
  std::vector<int64_t> numbers;
  if (kind == Kind::ItemShapes || kind == Kind::FlatItemShapes) {
    int64_t items = 0;
    for (const Array& part : parts) {
      for (int64_t row = 0; row < part.shape.at(0); ++row, ++items)
        numbers.insert(numbers.end(), part.shape.begin() + 1, part.shape.end());
    }
    const Tensor flat = index_tensor(numbers);
    return kind == Kind::FlatItemShapes ? flat : view(flat, {items, std::ssize(parts[0].shape) - 1});
  }
  if (kind == Kind::Offsets) numbers.push_back(0);
  for (const Array& part : parts) numbers.push_back(numel(part.shape));
  if (kind == Kind::MostAsShape) return full(Dims{std::ranges::max(numbers)}, 0, DType::Long);
  if (kind != Kind::Counts) std::partial_sum(numbers.begin(), numbers.end(), numbers.begin());
  return index_tensor(numbers);
}

Dims shape_for(const Config& config, const Config::Output& output, const Array& whole, const NamedArrays& request) {
  if (output.shaped_like) {
    Dims shape = output.shape;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == -1) shape[dim] = request.at(*output.shaped_like).shape.at(dim);
    }
    return shape;
  }
  if (!config.is_batching) return whole.shape;
  if (whole.shape.empty()) fail(ErrorKind::Usage, "it has no dimension for the batch");
  Dims shape = whole.shape;
  shape[0] = rows_of(config, request);
  return shape;
}

}  // namespace

int64_t rows_of(const Config& config, const NamedArrays& request) {
  return config.is_batching && !request.empty() ? int64_t{request.begin()->second.shape.at(0)} : 1;
}

NamedArrays gather_inputs(const Config& config, std::span<const NamedArrays> requests) {
  NamedArrays inputs;
  for (const NamedArrays& request : requests) {
    for (const auto& [name, array] : request) {
      if (!inputs.contains(name)) inputs[name] = gather_input(config, name, parts_named(name, requests));
    }
  }
  for (const auto& [name, kind, type, source] : config.batch_inputs)
    inputs[name] = Array::of(cast(describe_sizes(kind, parts_named(source, requests)), dtype_of(type)));
  return inputs;
}

std::vector<Array> scatter_output(const Config& config, const Config::Output& output, const Array& whole,
                                  std::span<const NamedArrays> requests) {
  if (whole.type() != output.type)
    fail(ErrorKind::Usage, "it is configured as {}, but the model gives {}", to_string(output.type),
         to_string(whole.type()));
  std::vector<Array> parts;
  int64_t taken = 0;
  for (const NamedArrays& request : requests) {
    parts.push_back(whole.piece(taken, shape_for(config, output, whole, request)));
    taken += numel(parts.back().shape);
  }
  if (taken != numel(whole.shape))
    fail(ErrorKind::Usage, "its sizes {} hold more than the requests ask for", whole.shape);
  return parts;
}

}  // namespace relight::triton
