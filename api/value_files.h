#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "ir/values/ivalue.h"

namespace relight {

using NamedValues = std::vector<std::pair<std::string, IValue>>;

/// The values in a `.npy` file, in a `.npz` file, or in one that `torch.save` wrote. Only those of a `.npz` have names.
/// The kind is told from the contents. Throws an `ErrorKind::File` error.
NamedValues read_values(const std::filesystem::path& path);

/// Writes tensors and numbers as a `.npz` file or, if `path` ends so, one of them as a `.npy` file. A failure leaves
/// `path` as it was.
void write_values(const std::filesystem::path& path, const NamedValues& values);

/// The same for text.
void write_text(const std::filesystem::path& path, std::string_view text);

/// Removes what has been written of a file that is not yet complete, where the system would not do so when the process
/// ends. It is for the handler of a signal that ends the process.
void remove_unfinished_file();

}  // namespace relight
