#include "frontend/file.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <fstream>

#include "ir/error.h"

namespace relight {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

[[noreturn]] void fail_with_errno(std::string_view verb, const std::filesystem::path& path) {
  fail(ErrorKind::File, "cannot {} {}: {}", verb, path.string(), std::generic_category().message(errno));
}

bool flush_to_disk(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  return file && fsync(fileno(file.get())) == 0;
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
    if (!write(path)) fail_with_errno("write", path);
    return;
  }
  const fs::path linked = fs::canonical(path, problem);
  const fs::path target = problem ? path : linked;
  static std::atomic<int> count = 0;
  const fs::path temporary = target.parent_path() / fmt::format(".relight.{}.{}.part", getpid(), count++);
  try {
    if (!std::ofstream(temporary) || !write(temporary) || !flush_to_disk(temporary)) fail_with_errno("write", path);
    if (fs::is_regular_file(target, problem)) fs::permissions(temporary, fs::status(target).permissions(), problem);
    if (std::rename(temporary.c_str(), target.c_str()) != 0) fail_with_errno("write", path);
  } catch (...) {
    fs::remove(temporary, problem);
    throw;
  }
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  replace_file(path, [&](const std::filesystem::path& target) {
    std::ofstream file(target, std::ios::binary);
    return static_cast<bool>(file << contents << std::flush);
  });
}

}  // namespace relight
