#include "frontend/files/file.h"

#include <algorithm>
#include <fstream>

#include "frontend/files/draft.h"
#include "ir/support/error.h"

namespace relight {
namespace {

[[noreturn]] void fail_to_write(const std::filesystem::path& path) {
  fail(ErrorKind::File, "cannot write {}: {}", path.string(), std::generic_category().message(errno));
}

}  // namespace

std::shared_ptr<Storage> copy_bytes(std::string_view bytes) {
  std::shared_ptr<Storage> storage = Storage::allocate(std::ssize(bytes));
  std::ranges::copy(bytes, reinterpret_cast<char*>(storage->data()));
  return storage;
}

void replace_file(const std::filesystem::path& path, const std::function<bool(const std::filesystem::path&)>& write) {
  namespace fs = std::filesystem;
  std::error_code problem;
  if (fs::is_other(path, problem) || path.parent_path() == "/dev") {  // Renaming would destroy /dev/stdout.
    if (!write(path)) fail_to_write(path);
    return;
  }
  const fs::path linked = fs::canonical(path, problem);
  Draft draft(problem ? path : linked);
  if (!draft.is_open() || !write(draft.path()) || !draft.publish()) fail_to_write(path);
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  replace_file(path, [&](const std::filesystem::path& target) {
    std::ofstream file(target, std::ios::binary);
    return static_cast<bool>(file << contents << std::flush);
  });
}

}  // namespace relight
