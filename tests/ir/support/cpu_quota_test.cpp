#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "ir/support/os.h"

namespace relight::os {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view version_2_mount =
    "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

/// Works in a folder that stands for the root of the file system.
class CpuQuota : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  void write(const fs::path& file, std::string_view text) const {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }

  void write_version_1(const fs::path& folder, std::string_view time) const {
    write(folder / "cpu.cfs_quota_us", time);
    write(folder / "cpu.cfs_period_us", "100000\n");
  }

  fs::path root = fs::path(testing::TempDir()) / ("cpu_quota." + std::to_string(getpid()));
};

TEST_F(CpuQuota, IsAbsentWithoutGroupsOrLimits) {
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("proc/self/mountinfo", version_2_mount);
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root), std::nullopt);
}

TEST_F(CpuQuota, RoundsUpInAContainer) {
  write("proc/self/mountinfo", version_2_mount);
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root), 3);
}

TEST_F(CpuQuota, IsTheLeastOfNestedGroups) {
  write("proc/self/mountinfo", version_2_mount);
  write("proc/self/cgroup", "0::/pods/a:b/job\n");
  write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/a:b/cpu.max", "100000 50000\n");
  write("sys/fs/cgroup/pods/a:b/job/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(cpu_quota(root), 2);
  write("sys/fs/cgroup/pods/a:b/job/cpu.max", "1000 100000\n");
  EXPECT_EQ(cpu_quota(root), 1);
}

TEST_F(CpuQuota, FollowsTheCpuControllerOfVersion1) {
  write("proc/self/mountinfo",
        "31 25 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "32 25 0:28 / /sys/fs/cgroup/cpuset rw shared:9 - cgroup cgroup rw,cpuset\n"
        "33 25 0:29 / /sys/fs/cgroup/cpu,cpuacct rw shared:10 - cgroup cgroup rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/batch/job\n0::/other\n");
  write_version_1("sys/fs/cgroup/cpu,cpuacct", "-1\n");
  write_version_1("sys/fs/cgroup/cpu,cpuacct/other", "100000\n");
  write_version_1("sys/fs/cgroup/cpu,cpuacct/batch", "400000\n");
  write_version_1("sys/fs/cgroup/cpu,cpuacct/batch/job", "-1\n");
  EXPECT_EQ(cpu_quota(root), 4);
}

TEST_F(CpuQuota, FindsAGroupBelowTheTopOfAMount) {
  write("proc/self/mountinfo", "33 25 0:29 /docker/a\\134x2db /my\\040groups ro - cgroup cgroup rw,cpu\n");
  write("proc/self/cgroup", "4:cpu:/docker/a\\x2db/job\n");
  write_version_1("my groups", "600000\n");
  write_version_1("my groups/job", "500000\n");
  EXPECT_EQ(cpu_quota(root), 5);
  write("proc/self/cgroup", "4:cpu:/elsewhere\n");
  EXPECT_EQ(cpu_quota(root), 6);
}

}  // namespace
}  // namespace relight::os
