#include "api/value_files.h"

#include <algorithm>

#include "frontend/files/draft.h"
#include "frontend/files/file.h"
#include "frontend/files/file_kinds.h"
#include "frontend/files/npy.h"
#include "frontend/pickle/container.h"

namespace relight {
namespace {

NamedValues read_input(const Input& input) {
  const std::string head = input.head();
  refuse_failed_download(head);
  if (head.starts_with('\x80'))
    fail(ErrorKind::File, "it is a pickle, or in torch.save's old format; save it again with torch.save's defaults");
  if (!is_zip(head)) return {{"", read_npy(input.text())}};
  const NamedTensors arrays = read_npz(input);
  if (!arrays.empty()) return {arrays.begin(), arrays.end()};
  const Container container(input);
  if (!container.has("data.pkl"))
    fail(ErrorKind::File, "it is an exported model; pass the model first, and then inputs");
  return {{"", container.read_pickle("data")}};
}

}  // namespace

NamedValues read_values(const std::filesystem::path& path) {
  const Input input = Input::open(path);
  try {
    return read_input(input);
  } catch (const Error& error) {
    fail(ErrorKind::File, "cannot read {}: {}", path.string(), error.what());
  }
}

void write_values(const std::filesystem::path& path, const NamedValues& values) {
  NamedTensors tensors;
  for (const auto& [name, value] : values) {
    tensors.emplace_back(name, value.is_tensor() ? value.to_tensor()
                                                 : Tensor::scalar(value.to_scalar(), value.to_scalar().exact_dtype()));
  }
  if (path.extension() != ".npy") {
    write_npz(path, tensors);
    return;
  }
  if (tensors.size() != 1)
    fail(ErrorKind::Usage, "a .npy file holds one array, but there are {}; write a .npz file", tensors.size());
  write_file(path, to_npy(tensors[0].second));
}

void write_text(const std::filesystem::path& path, std::string_view text) { write_file(path, text); }

void remove_unfinished_file() { Draft::remove_unfinished(); }

}  // namespace relight
