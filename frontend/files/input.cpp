#include "frontend/files/input.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/support/error.h"

namespace relight {
namespace {

std::string last_failure() { return std::generic_category().message(errno); }

std::string read_to_end(FILE* file, const std::filesystem::path& path) {
  std::string bytes;
  std::array<char, BUFSIZ> buffer{};
  while (std::feof(file) == 0 && std::ferror(file) == 0)
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file));
  if (std::ferror(file) != 0) fail(ErrorKind::File, "cannot read {}: {}", path.string(), last_failure());
  return bytes;
}

}  // namespace

Input Input::open(const std::filesystem::path& path) {
  FILE* const opened = std::fopen(path.c_str(), "rbe");
  if (!opened) fail(ErrorKind::File, "cannot open {}: {}", path.string(), last_failure());
  const std::shared_ptr<FILE> file(opened, std::fclose);
  std::error_code problem;
  if (std::filesystem::is_fifo(path, problem)) {
    const auto bytes = std::make_shared<const std::string>(read_to_end(file.get(), path));
    Input input(*bytes);
    input.piped_ = bytes;
    return input;
  }
  if (std::filesystem::is_directory(path, problem))
    fail(ErrorKind::File, "cannot read {}: it is a folder; if it is an unpacked archive, zip it again", path.string());
  Input input("");
  input.file_ = file;
  input.size_ = static_cast<int64_t>(std::filesystem::file_size(path, problem));
  if (problem) fail(ErrorKind::File, "cannot read {}: it is not a regular file", path.string());
  return input;
}

int64_t Input::read(int64_t position, std::span<std::byte> buffer) const {
  const int64_t wanted = std::clamp<int64_t>(size_ - position, 0, std::ssize(buffer));
  if (!file_) {
    if (wanted > 0) std::memcpy(buffer.data(), memory_.data() + position, wanted);
    return wanted;
  }
  for (int64_t done = 0; done < wanted;) {
    const int64_t count = pread(fileno(file_.get()), buffer.data() + done, wanted - done, position + done);
    if (count == 0) return done;  // The file has shrunk since it was opened.
    if (count < 0 && errno != EINTR) return -1;
    done += std::max<int64_t>(count, 0);
  }
  return wanted;
}

std::string Input::head() const {
  constexpr int64_t head_bytes = 4096;
  return first(std::min(size_, head_bytes));
}

std::string Input::first(int64_t count) const {
  std::string bytes(count, '\0');
  const int64_t found = read(0, std::as_writable_bytes(std::span(bytes)));
  if (found < count) fail(ErrorKind::File, "{}", found < 0 ? last_failure() : "it was truncated while it was read");
  return bytes;
}

}  // namespace relight
