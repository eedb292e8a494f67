#include "backends/cpu/spill_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>

#include "ir/support/os.h"

namespace relight::cpu {
namespace {

/// `/tmp` is often memory itself.
const char* spill_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen && *chosen ? chosen : "/var/tmp";
}

/// Repeats `transfer`, which is `pread` or `pwrite`, until all is done. Returns false on a failure.
bool transfer_all(auto transfer, int descriptor, auto* memory, int64_t bytes, int64_t position) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = transfer(descriptor, memory + done, bytes - done, position + done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

}  // namespace

class SpillFile::Contents {
 public:
  Contents() = default;
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  /// Returns where the bytes lie, or nothing if they could not be written.
  std::optional<int64_t> append(const std::byte* first, int64_t bytes) {
    if (!os::may_write_file_of(size_ + bytes) || !transfer_all(pwrite, descriptor_, first, bytes, size_))
      return std::nullopt;
    return std::exchange(size_, size_ + bytes);
  }

  /// A restorer cannot throw, and must not leave wrong weights, so a failure is as fatal as one of the swap device.
  void read(std::byte* first, int64_t bytes, int64_t position) const {
    if (transfer_all(pread, descriptor_, first, bytes, position)) return;
    std::perror("relight: cannot read back the weights that were moved to disk");
    std::abort();
  }

 private:
  int descriptor_ = os::open_unnamed_file(spill_folder(), S_IRUSR | S_IWUSR);
  int64_t size_ = 0;
};

void SpillFile::take(const Tensor& weight) {
  if (!weight.geometry().is_dense()) return;
  const int64_t offset = weight.offset() * size_of(weight.dtype());
  const int64_t bytes = weight.numel() * size_of(weight.dtype());
  const std::scoped_lock lock(mutex_);
  if (!taken_.emplace(weight.storage().get(), offset, bytes).second) return;
  if (std::exchange(writer_, getpid()) != getpid()) contents_ = std::make_shared<Contents>();
  const std::optional<int64_t> position = contents_->append(peek(weight.storage())->data() + offset, bytes);
  if (!position) return;
  weight.storage()->stow(offset, bytes, [contents = contents_, bytes, position = *position](std::byte* first) {
    contents->read(first, bytes, position);
  });
}

}  // namespace relight::cpu
