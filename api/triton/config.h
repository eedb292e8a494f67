#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/model.h"
#include "api/triton/server.h"

namespace relight::triton {

/// What the backend reads of a model's `config.pbtxt`.
struct Config {
  /// Reads the JSON in which the server hands it over.
  static Config parse(std::string_view text);

  struct Input {
    std::string name;
    bool is_ragged = false;  ///< Whether requests may differ in its sizes. The model then gets one flat vector.
  };

  /// An input that tells the model about the sizes of `source` in the requests of a batch.
  struct BatchInput {
    enum class Kind : uint8_t { Counts, Ends, Offsets, MostAsShape, ItemShapes, FlatItemShapes };

    std::string name;
    Kind kind;
    DataType type;
    std::string source;
  };

  struct Output {
    std::string name;
    DataType type;
    Dims shape;             ///< It includes the batch's dimension, if there is one. A size that varies is -1.
    bool is_state = false;  ///< Whether the server keeps it for the next request of a sequence.
    /// The input whose sizes fill in those of `shape` for each request, if the model returns them all as one vector.
    std::optional<std::string> shaped_like;
  };

  bool is_batching = false;
  std::string file;
  Options options;
  std::vector<Input> inputs;
  std::vector<BatchInput> batch_inputs;
  std::vector<std::string> sequence_inputs;  ///< The controls and the states, which the server adds to each request.
  std::vector<Output> outputs;               ///< States that are no outputs come last.
};

}  // namespace relight::triton
