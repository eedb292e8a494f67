#pragma once

#include "frontend/pickle/container.h"
#include "frontend/script/archive.h"

namespace relight {

/// Reads what `torch.export.save` and `package_pt2` write, from PyTorch 2.4 on, resolving its calls against `schemas`.
///
/// A single program becomes `forward`. Of several, each becomes a method of its name, but `model` becomes `forward`,
/// and the weights of a method `m` lie in the submodule `m_state`. The result does not refer to `container`.
/// Throws an `Error` of kind File or Unsupported.
Archive read_exported_archive(const Container& container, const SchemaTable& schemas);

}  // namespace relight
