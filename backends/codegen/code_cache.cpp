#include "backends/codegen/code_cache.h"

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "ir/support/os.h"

namespace relight {
namespace {

constexpr uint64_t most_bytes = uint64_t{256} << 20;

std::string digest(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(bytes)), true);
}

/// An entry starts with this, so that damage shows, and so does a file that was moved to another name.
std::string checksum(const std::filesystem::path& path, std::string_view code) {
  return digest(path.filename().string().append(code));
}

bool is_usable(const std::filesystem::path& folder) {
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & S_IWOTH) == 0;
}

/// Whether only this user can have written the file, which matters since anyone can compute a checksum.
bool is_own_file(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         std::cmp_less(status.st_size, most_bytes);
}

std::optional<std::string> read_own_file(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  const bool is_own = fstat(file, &status) == 0 && is_own_file(status);
  std::string bytes(is_own ? status.st_size : 0, '\0');
  const bool is_read = is_own && read(file, bytes.data(), bytes.size()) == status.st_size;
  close(file);
  return is_read ? std::optional(std::move(bytes)) : std::nullopt;
}

/// A reader that comes too early, or after a kill or a full disk, finds the checksum wrong.
///
/// LLVM's own way installs signal handlers in the host, and aborts it if the disk is full.
void overwrite_own_file(const std::filesystem::path& path, std::string_view bytes) {
  if (!os::may_write_file_of(std::ssize(bytes))) return;
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  if (struct stat status{}; fstat(file, &status) == 0 && is_own_file(status))
    std::ignore = ftruncate(file, std::max<ssize_t>(write(file, bytes.data(), bytes.size()), 0));
  close(file);
}

}  // namespace

std::filesystem::path CodeCache::default_folder() {
  if (const char* named = std::getenv("RELIGHT_CACHE_DIR")) return named;
  llvm::SmallString<128> folder;
  return llvm::sys::path::cache_directory(folder) ? std::filesystem::path(folder.c_str()) / "relight" : "";
}

std::filesystem::path CodeCache::path_for(std::string_view content) const {
  return folder_ / ("llvmcache-" + digest(content));  // LLVM prunes only files with this prefix.
}

std::optional<std::string> CodeCache::find(std::string_view content) const {
  if (!is_usable(folder_)) return std::nullopt;
  const std::filesystem::path path = path_for(content);
  const std::optional<std::string> entry = read_own_file(path);
  if (!entry) return std::nullopt;
  const auto [expected, code] = llvm::StringRef(*entry).split('\n');
  return expected == checksum(path, code) ? std::optional(code.str()) : std::nullopt;
}

void CodeCache::reserve(std::string_view content) const {
  if (folder_.empty() || llvm::sys::fs::create_directories(folder_.string(), true, llvm::sys::fs::owner_all)) return;
  if (!is_usable(folder_)) return;
  const std::filesystem::path path = path_for(content);
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !is_own_file(status)) unlink(path.c_str());
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file >= 0) close(file);
}

void CodeCache::fill(std::string_view content, std::string_view code) const {
  if (!is_usable(folder_)) return;
  const std::filesystem::path path = path_for(content);
  overwrite_own_file(path, (checksum(path, code) + '\n').append(code));
}

void CodeCache::prune() const {
  if (is_usable(folder_)) llvm::pruneCache(folder_.string(), {.Expiration = {}, .MaxSizeBytes = most_bytes});
}

}  // namespace relight
