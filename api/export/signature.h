#pragma once

#include <string>
#include <vector>

#include "api/value_files.h"
#include "backends/cpu/standalone.h"

namespace relight {

/// The tensors that an exported function takes and gives, with their sizes at each point of its grid.
struct Signature {
  struct Parameter {
    Parameter(std::string meaning, const Tensor& example, size_t point_count);

    /// A tensor without data.
    Tensor at(size_t point) const;

    std::string meaning;  ///< The name of its argument, or its place in the result.
    DType dtype;
    std::vector<Standalone::Extents> sizes;
  };

  Signature() = default;
  /// Takes all but the sizes from these tensors.
  Signature(const NamedValues& inputs, const NamedValues& outputs, size_t point_count);

  /// Whether `tensors` are the results but for their sizes.
  bool has_results_like(const NamedValues& tensors) const;
  /// Notes the sizes that the tensors have under `values` as those of `point`.
  void set_sizes(size_t point, const NamedValues& input_tensors, const NamedValues& output_tensors,
                 const SizeValues& values);

  bool has_same_results(const Signature& other, size_t point) const;
  /// The types of the results, for a message.
  std::string results_at(size_t point) const;

  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
};

}  // namespace relight
