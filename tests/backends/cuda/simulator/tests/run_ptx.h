#pragma once

#include <memory>

#include "tests/backends/cuda/simulator/ptx.h"

namespace simulator {

/// Each thread of a test has this much global memory.
using ThreadWords = std::array<uint32_t, 16>;

/// Runs `body` as one block with a thread for each of `words`. `%own` holds the address of a thread's words, `%base`
/// that of the first thread's, and `%thread` its number. `tile` is 1024 bytes of shared memory.
inline Traffic run_ptx(const std::string& body, std::span<ThreadWords> words) {
  const std::string text = R"(.visible .entry test(
.param .u64 data
)
{
.shared .align 16 .b8 tile[1024];
ld.param.b64 %base, [data];
cvt.u64.u32 %thread, %tid.x;
mad.lo.s64 %own, %thread, 64, %base;
)" + body + "\nret;\n}\n";
  const Address address = map_memory(std::as_writable_bytes(words).data(), words.size_bytes());
  const auto unmap = [](const Address* mapped) { unmap_memory(*mapped); };
  const std::unique_ptr<const Address, decltype(unmap)> mapping(&address);
  return parse_ptx(text).at("test").run({&address, 1}, 1, words.size());
}

}  // namespace simulator
