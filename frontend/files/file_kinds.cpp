#include "frontend/files/file_kinds.h"

#include <algorithm>
#include <array>

#include "ir/support/error.h"

namespace relight {
namespace {

constexpr std::string_view save_again = "save the model with torch.export.save or torch.jit.save";

struct Kind {
  size_t offset;
  std::string_view signature;
  std::string_view name;
  std::string_view remedy = save_again;
};

/// Those that start with a length come first, since its bytes can look like any other signature.
constexpr std::array kinds{
    Kind{4, "PTMF", "a mobile flatbuffer"},
    Kind{4, "ET12", "an ExecuTorch flatbuffer (.pte)",
         "save the program that it was lowered from with torch.export.save"},
    Kind{4, "TFL3", "a TensorFlow Lite flatbuffer"},
    Kind{8, "{\"", "a safetensors file, which has weights but no code"},
    Kind{257, "ustar", "a tar file", "unpack it, and pass the model that is inside"},
    Kind{0, "\x1f\x8b", "a gzip file", "unpack it, and pass the model that is inside"},
    Kind{0, "GGUF", "a GGUF file, which has weights but no code"},
    Kind{0, "\x89HDF", "an HDF5 file, as Keras writes"},
    Kind{0, "\x93NUMPY", "a NumPy array", "pass the model first, and the array as an input"},
    Kind{0, "\x80", "a pickle, such as a torch.save checkpoint in the old format"},
    Kind{0, "\x08", "an ONNX model, by its first bytes",
         "Relight runs what torch.export.save and torch.jit.save write"},
};

/// Zip files, by how the name of a member ends.
constexpr std::array zip_kinds{
    Kind{0, "/model.json", "a model.json archive from before PyTorch 1.3", "save it again with PyTorch 1.13"},
    Kind{0, "/extern_modules", "a torch.package, which holds Python code"},
    Kind{0, ".npy", "a file of NumPy arrays", "pass the model first, and the arrays as an input"},
    Kind{0, ".pt", "a zip file with a .pt file inside", "unpack it, and pass that"},
    Kind{0, ".pt2", "a zip file with a .pt2 file inside", "unpack it, and pass that"},
};

[[noreturn]] void refuse(std::string_view name, std::string_view remedy) {
  fail(ErrorKind::File, "it is {}; {}", name, remedy);
}

bool is_web_page(std::string_view bytes) {
  const size_t start = bytes.find_first_not_of("\xEF\xBB\xBF \t\r\n");  // With the bytes of a byte-order mark.
  const std::string_view head = bytes.substr(std::min(start, bytes.size()), 8);
  return head.starts_with('<') && head.find('\0') == std::string_view::npos;
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

void refuse_failed_download(std::string_view bytes) {
  if (bytes.empty()) refuse("empty", "download or copy it again");
  if (bytes.starts_with("version https://git-lfs"))
    refuse("a Git LFS pointer, not the file itself", "run `git lfs pull`");
  if (is_web_page(bytes)) refuse("an HTML page, not the file itself", "download it again from a direct link");
}

void refuse_other_formats(std::string_view bytes) {
  if (is_zip(bytes)) return;
  refuse_failed_download(bytes);
  for (const auto& [offset, signature, name, remedy] : kinds) {
    if (bytes.substr(std::min(offset, bytes.size())).starts_with(signature)) refuse(name, remedy);
  }
}

void refuse_other_zip(std::span<const std::string> members) {
  for (const Kind& kind : zip_kinds) {
    if (std::ranges::any_of(members, [&](const std::string& member) { return member.ends_with(kind.signature); }))
      refuse(kind.name, kind.remedy);
  }
  refuse("a zip file, but no archive of PyTorch: it has neither data.pkl nor archive_format", save_again);
}

}  // namespace relight
