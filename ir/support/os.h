#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

/// What Relight needs of the operating system beyond POSIX. linux.cpp defines all of it.
namespace relight::os {

/// How many processors this process may use, by its affinity mask and its `cpu_quota`.
int available_processors();

/// How many processors' worth of time this process's control groups allow it, rounded up. It returns nothing if no
/// group sets a quota.
///
/// It is the least quota of the process's own group and of all visible groups above it, under cgroup v1 and v2.
/// The system's files are looked up under `root`.
std::optional<int64_t> cpu_quota(const std::filesystem::path& root = "/");

/// The number of the processor that runs this thread now, or -1 if the system does not tell.
int current_processor();

/// Moves this thread to another of the processors that it may use, if it has one. The system may move it back later.
void leave_processor();

/// The optional instructions of aarch64 that matter to Relight.
struct ArmFeatures {
  bool dotprod = false;  ///< `sdot` multiplies signed bytes.
  bool i8mm = false;     ///< `usdot` multiplies unsigned bytes by signed ones.
  bool bf16 = false;     ///< `bfdot` multiplies bfloat16.
  int sve_bits = 0;      ///< The width of SVE's vectors, by which PyTorch picks its kernels.
};

/// Those that the system lets this process use on all of its processors. On another architecture there are none.
ArmFeatures arm_features();

/// The size of one core's second-level cache, or zero if that is not known.
int64_t level2_cache_bytes();

bool is_main_thread();

/// The memory of a thread's stack. It is empty if the system does not tell.
struct Stack {
  uintptr_t lowest = 0;
  size_t bytes = 0;
};
Stack stack_of_this_thread();

/// The steady clock's time at the last timer tick, which is several times cheaper to read than the exact one.
std::chrono::steady_clock::time_point coarse_now();

/// Asks for huge pages for the whole pages of a range that starts at one.
void prefer_huge_pages(std::byte* begin, int64_t bytes);

/// Whether this process may make executable a page that it has written, as a JIT must. SELinux, systemd's
/// `MemoryDenyWriteExecute` and `PR_SET_MDWE` can forbid that.
bool may_execute_memory();

/// The most memory that this program has had resident so far.
int64_t peak_resident_bytes();

/// Whether this process may write a file that long. Passing its limit would end it with a signal.
bool may_write_file_of(int64_t bytes);

/// A path by which this process, and any child that inherits `descriptor`, can open that file.
std::filesystem::path path_of(int descriptor);

/// Opens a new file in `folder` that has no name until its `path_of` is linked to one. Returns its descriptor, or -1 if
/// the file system has no such files.
int open_unnamed_file(const std::filesystem::path& folder, unsigned permissions);

/// The events that can be counted, as `perf list` spells them.
std::vector<std::string> event_names();

/// Starts counting `event` in user mode, for each thread of the process and those that it starts later. Returns a
/// descriptor for each thread, from which the count so far is read as an `int64_t`. If there is none, `errno` says why.
std::vector<int> open_event_counters(const std::string& event);

}  // namespace relight::os
