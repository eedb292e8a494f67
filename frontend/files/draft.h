#pragma once

#include <filesystem>

namespace relight {

/// A file that is being written, and that takes the place of its target only once it is complete.
///
/// It has no name until then, so nothing is left of it however the process ends. Where the file system has no such
/// files, as NFS does not, it is a hidden `.part` file beside the target.
class Draft {
 public:
  explicit Draft(std::filesystem::path target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// Returns false, with `errno` set, if the file could not be made.
  bool is_open() const { return descriptor_ >= 0; }
  /// A path by which this process and its children can open the file.
  const std::filesystem::path& path() const { return path_; }
  /// Makes it the target, with the permissions of the file that it replaces. False, with `errno` set, on a failure.
  bool publish();

  /// Removes the newest `.part` file, if that is still being written. It is safe in a signal handler.
  static void remove_unfinished();

 private:
  bool link_as(const std::filesystem::path& name) const;
  void choose_part_name();

  std::filesystem::path target_;
  std::filesystem::path path_;
  std::filesystem::path part_;  ///< It is empty while the file has no name.
  int descriptor_ = -1;
};

}  // namespace relight
