#pragma once

#include <filesystem>

#include "frontend/script/archive.h"
#include "ir/graph/reach.h"

namespace relight {

/// Writes the module, the extra files and the traced inputs of `archive`, as a file that PyTorch and `read_archive`
/// load. The same contents give the same bytes. Given a `reach`, the code and the weights outside it are dropped.
///
/// The file is read back with `schemas` and `run` before it replaces `path`, so that any failure leaves `path` as it
/// was. Throws an `ErrorKind::File` error, or `ErrorKind::Unsupported`.
void write_archive(const std::filesystem::path& path, const Archive& archive, const Reach* reach,
                   const SchemaTable& schemas, const MethodRunner& run);

}  // namespace relight
