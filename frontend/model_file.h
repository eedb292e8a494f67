#pragma once

#include "frontend/files/input.h"
#include "frontend/script/archive.h"

namespace relight {

/// Reads an archive of TorchScript or of `torch.export`, whichever its contents show it to be. The result does not
/// refer to `input`. `run` runs `__setstate__`. Throws an `Error` of kind File or Unsupported.
Archive read_model_file(const Input& input, const SchemaTable& schemas, const MethodRunner& run);

}  // namespace relight
