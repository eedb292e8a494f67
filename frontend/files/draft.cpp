#include "frontend/files/draft.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "ir/support/os.h"

namespace relight {
namespace {

namespace fs = std::filesystem;

constexpr mode_t readable_and_writable = 0666;  // The umask narrows it.

/// The name of the newest `.part` file. Whoever takes it out owns it, so a signal handler never reads a freed one.
std::atomic<const fs::path*> unfinished = nullptr;

}  // namespace

Draft::Draft(fs::path target) : target_(std::move(target)) {
  descriptor_ = os::open_unnamed_file(target_.has_parent_path() ? target_.parent_path() : ".", readable_and_writable);
  if (is_open()) {
    path_ = os::path_of(descriptor_);
    return;
  }
  choose_part_name();
  path_ = part_;
  descriptor_ = open(part_.c_str(), O_CREAT | O_TRUNC | O_RDWR | O_CLOEXEC, readable_and_writable);
}

Draft::~Draft() {
  if (is_open()) close(descriptor_);
  if (part_.empty()) return;
  unlink(part_.c_str());
  delete unfinished.exchange(nullptr);
}

void Draft::choose_part_name() {
  static std::atomic<int> count = 0;
  part_ = target_.parent_path() / fmt::format(".relight.{}.{}.part", getpid(), count++);
  delete unfinished.exchange(new fs::path(part_));
}

bool Draft::link_as(const fs::path& name) const {
  return linkat(AT_FDCWD, path_.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool Draft::publish() {
  std::error_code ignored;
  if (const fs::file_status old = fs::status(target_, ignored); fs::is_regular_file(old))
    fs::permissions(path_, old.permissions(), ignored);
  if (fsync(descriptor_) != 0) return false;
  if (part_.empty()) {
    if (link_as(target_)) return true;
    choose_part_name();  // Only a rename replaces a file in one step.
    unlink(part_.c_str());
    if (!link_as(part_)) return false;
  }
  return std::rename(part_.c_str(), target_.c_str()) == 0;
}

void Draft::remove_unfinished() {
  if (const fs::path* part = unfinished.exchange(nullptr)) unlink(part->c_str());
}

}  // namespace relight
