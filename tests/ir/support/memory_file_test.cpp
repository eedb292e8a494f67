#include "ir/support/memory_file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace relight::os {
namespace {

class MemoryFiles : public ::testing::Test {
 protected:
  void SetUp() override {
    std::ranges::fill(pages, std::byte{7});
    ASSERT_TRUE(file && file->write(0, pages));
  }

  const size_t bytes = 2 * page_bytes();
  const std::unique_ptr<void, void (*)(void*)> memory{std::aligned_alloc(page_bytes(), bytes), std::free};
  const std::span<std::byte> pages{static_cast<std::byte*>(memory.get()), bytes};
  const std::optional<MemoryFile> file = MemoryFile::create("sevens");
};

TEST_F(MemoryFiles, OpenOnlyWhenSealedAndByTheirName) {
  EXPECT_FALSE(MemoryFile::open_sealed(file->path(), "sevens"));
  ASSERT_TRUE(file->seal());
  EXPECT_TRUE(MemoryFile::open_sealed(file->path(), "sevens"));
  EXPECT_FALSE(MemoryFile::open_sealed(file->path(), "eights"));
  EXPECT_FALSE(MemoryFile::open_sealed("/dev/null", "sevens"));
  EXPECT_FALSE(file->write(0, pages));
}

TEST_F(MemoryFiles, ReplaceOnlyEqualPages) {
  ASSERT_TRUE(file->seal());
  EXPECT_FALSE(file->map_over_equal(pages, page_bytes()));
  ASSERT_TRUE(file->map_over_equal(pages, 0));
  EXPECT_EQ(pages.back(), std::byte{7});

  pages.back() = std::byte{8};
  EXPECT_FALSE(file->map_over_equal(pages, 0));
  EXPECT_EQ(pages.back(), std::byte{8});
  ASSERT_TRUE(map_fresh(pages));
  EXPECT_EQ(pages.back(), std::byte{0});
}

}  // namespace
}  // namespace relight::os
