#pragma once

#include <span>
#include <string>
#include <string_view>

/// Naming what people pass by mistake. Each error is of kind File, and says what the file is and what to do about it.
namespace relight {

/// Whether `bytes` starts as a zip file does.
bool is_zip(std::string_view bytes);

/// Throws if `bytes` is empty, or is what a failed download leaves: a web page or a Git LFS pointer.
void refuse_failed_download(std::string_view bytes);

/// Throws for a failed download, and for the known formats of models and weights that are no zip files.
void refuse_other_formats(std::string_view bytes);

/// Throws for a zip file with these members, which is in none of PyTorch's formats.
[[noreturn]] void refuse_other_zip(std::span<const std::string> members);

}  // namespace relight
