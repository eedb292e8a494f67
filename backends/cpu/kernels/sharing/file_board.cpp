#include "backends/cpu/kernels/sharing/file_board.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace relight::cpu {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// The holder of the lock may have been stopped. Going on without it costs at worst a second copy.
constexpr auto most_waiting = 2s;
constexpr auto pause = 2ms;

/// The folder, which is locked while this lives. Each link in it is called `NAME.PROCESS.DESCRIPTOR`.
class Board {
 public:
  explicit Board(fs::path folder) : folder_(std::move(folder)) {
    mkdir(folder_.c_str(), S_IRWXU);
    descriptor_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (is_private()) lock();
  }
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  bool is_private() const {
    struct stat status{};
    return fstat(descriptor_, &status) == 0 && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  }

  /// It also removes the links of all files that are gone.
  std::optional<os::MemoryFile> find(const std::string& name) const {
    std::optional<os::MemoryFile> found;
    std::error_code problem;
    for (fs::directory_iterator link(folder_, problem), end; link != end; link.increment(problem)) {
      if (!link->is_symlink(problem)) continue;
      const std::string posted = link->path().stem().stem();
      std::optional<os::MemoryFile> file = os::MemoryFile::open_sealed(link->path(), posted);
      if (!file) unlinkat(descriptor_, link->path().filename().c_str(), 0);
      if (file && posted == name && !found) found.emplace(std::move(*file));
    }
    return found;
  }

  void post(const std::string& name, const os::MemoryFile& file) const {
    const fs::path target = file.path();
    std::error_code ignored;
    fs::create_symlink(target, folder_ / fmt::format("{}.{}.{}", name, getpid(), target.filename().string()), ignored);
  }

 private:
  void lock() const {
    const auto deadline = std::chrono::steady_clock::now() + most_waiting;
    while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(pause);
  }

  fs::path folder_;
  int descriptor_ = -1;
};

}  // namespace

fs::path default_board() {
  std::error_code problem;
  const fs::path temporary = fs::temp_directory_path(problem);
  return problem ? fs::path() : temporary / fmt::format("relight-{}", geteuid());
}

std::optional<os::MemoryFile> find_or_post(const fs::path& folder, const std::string& name,
                                           const std::function<std::optional<os::MemoryFile>()>& make) {
  const Board board(folder);
  if (!board.is_private()) return std::nullopt;
  std::optional<os::MemoryFile> found = board.find(name);
  std::optional<os::MemoryFile> file = found ? std::move(found) : make();
  if (file) board.post(name, *file);
  return file;
}

}  // namespace relight::cpu
