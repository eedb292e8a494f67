#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

/// Memory that processes share. linux.cpp defines all of it.
namespace relight::os {

constexpr int64_t huge_page_bytes = int64_t{2} << 20;
int64_t page_bytes();

/// A file that lies in no folder and on no disk, and is gone when no process holds it. Once it is sealed, nobody can
/// change or shorten it.
class MemoryFile {
 public:
  static std::optional<MemoryFile> create(const std::string& name);
  /// Returns nothing unless `path` leads to a sealed file that this user has made under `name`.
  static std::optional<MemoryFile> open_sealed(const std::filesystem::path& path, const std::string& name);

  MemoryFile(MemoryFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  MemoryFile& operator=(MemoryFile&&) = delete;
  ~MemoryFile();

  /// By this, the user's other processes can open it for as long as this object lives.
  std::filesystem::path path() const;

  // Below, `offset` is a multiple of the size of a page, and of a huge one if `pages` are that large. They then get
  // huge pages wherever private memory would, or else the call fails.

  bool write(int64_t offset, std::span<const std::byte> pages) const;
  bool seal() const;
  /// Puts the sealed file's pages in the place of `pages`, if they have the same bytes. Other threads may be reading
  /// them meanwhile. Later writes stay private.
  bool map_over_equal(std::span<std::byte> pages, int64_t offset) const;

 private:
  explicit MemoryFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

/// Undoes `map_over_equal`, and leaves zeros.
bool map_fresh(std::span<std::byte> pages);

}  // namespace relight::os
