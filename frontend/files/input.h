#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace relight {

/// Bytes to read from a file or from memory. Copies share them.
///
/// A file is read, never mapped, so whatever was read from it stays as it is when the file changes.
class Input {
 public:
  /// `bytes` must outlive it.
  explicit Input(std::string_view bytes) : memory_(bytes), size_(std::ssize(bytes)) {}
  /// A pipe is read to its end now. Throws an `ErrorKind::File` error.
  static Input open(const std::filesystem::path& path);

  int64_t size() const { return size_; }
  /// Fills as much of `buffer` as there is from `position` on. Returns how much that was, or -1 on a failure.
  int64_t read(int64_t position, std::span<std::byte> buffer) const;
  /// Enough of the first bytes to tell the kind of file.
  std::string head() const;
  /// Returns all bytes. Throws an `ErrorKind::File` error.
  std::string text() const { return first(size_); }

 private:
  std::string first(int64_t count) const;

  std::shared_ptr<FILE> file_;
  std::shared_ptr<const std::string> piped_;
  std::string_view memory_;
  int64_t size_;
};

}  // namespace relight
