#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "frontend/files/input.h"
#include "ir/values/storage.h"

namespace relight {

/// The members of a zip file. Several threads may use it.
class ZipReader {
 public:
  /// Throws if `input` is no zip file, if members share a name or bytes, or if they pass `Limits::inflated_bytes`.
  explicit ZipReader(Input input);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader();

  /// The members' names are in the file's order, without folders and without the files that macOS adds.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return members_.contains(name); }
  /// The size of the member once it is inflated.
  int64_t size(const std::string& name) const { return member(name).size; }

  /// A copy of the member. Its checksum is verified, unless that is zero, as PyTorch writes it with checksums off.
  std::shared_ptr<Storage> read(const std::string& name) const;

 private:
  struct Handle;
  struct Member {
    uint64_t index;
    int64_t size;
    std::optional<uint64_t> begin;  ///< Where its data starts in the file.
  };

  const Member& member(const std::string& name) const;

  std::unique_ptr<Handle> handle_;
  mutable std::mutex mutex_;
  std::vector<std::string> names_;
  std::map<std::string, Member> members_;
};

/// Names and contents.
using ZipMembers = std::vector<std::pair<std::string, std::shared_ptr<Storage>>>;

/// Writes a zip file whose bytes depend on `members` alone. Each is uncompressed and starts at a multiple of
/// `Storage::alignment`, so that a reader can map it. Returns false on a failure, with `errno` set.
[[nodiscard]] bool write_zip(const std::filesystem::path& path, const ZipMembers& members);

}  // namespace relight
