#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace relight {

/// Machine code on disk, by a hash of everything that it was made from. One user's processes may share it:
/// a folder that is another user's or that anyone can write is left alone, and so is an entry that others can write.
///
/// It never fails: an entry that is damaged or cannot be written only costs the time to compile it again.
class CodeCache {
 public:
  /// An empty `folder` turns it off.
  explicit CodeCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// `RELIGHT_CACHE_DIR`, or else `relight` in the user's XDG cache.
  static std::filesystem::path default_folder();

  std::optional<std::string> find(std::string_view content) const;
  /// Makes an entry, which counts as missing until it is filled.
  void reserve(std::string_view content) const;
  /// It changes no folder, so a thread in the background may call it while the program removes the cache.
  void fill(std::string_view content, std::string_view code) const;
  /// Removes the entries that were used longest ago, if there are too many. It looks at most once in a while.
  void prune() const;

 private:
  std::filesystem::path path_for(std::string_view content) const;

  std::filesystem::path folder_;
};

}  // namespace relight
