#include "backends/codegen/machine.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "ir/support/error.h"
#include "ir/support/os.h"

namespace relight {

Machine Machine::named(std::string_view name) {
  const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  const bool has_avx2 = host.lookup("avx2") && host.lookup("fma");
  const bool has_avx512 = host.lookup("avx512bw") && host.lookup("avx512dq") && host.lookup("avx512vl");
  const bool is_arm = llvm::Triple(llvm::sys::getProcessTriple()).isAArch64();
  const std::string x86 = "x86_64-unknown-linux-gnu";
  const int64_t cache = std::max<int64_t>(os::level2_cache_bytes(), 256 << 10);
  constexpr int64_t usual_arm_cache = 512 << 10;
  if (name == "avx2") return {x86, "x86-64-v3", "", 32, 16, true, has_avx2, cache};
  if (name == "avx512") return {x86, "x86-64-v4", "", 64, 32, true, has_avx512, cache};
  if (name == "avx512-on-avx2") return {x86, "x86-64-v3", "", 64, 32, true, has_avx2, cache};
  if (name == "aarch64" || (name == "host" && is_arm))
    return {"aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32, true, is_arm, is_arm ? cache : usual_arm_cache};
  if (name != "host") fail(ErrorKind::Usage, "'{}' is no instruction set: choose host, avx2, avx512 or aarch64", name);

  std::set<std::string> sorted;
  for (const auto& [feature, is_present] : host) sorted.insert((is_present ? "+" : "-") + feature.str());
  Machine machine{
      llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), "", 16, 16, host.lookup("f16c"), true, cache};
  for (const std::string& feature : sorted) machine.features += (machine.features.empty() ? "" : ",") + feature;
  if (has_avx2) machine.vector_bytes = has_avx512 ? 64 : 32;
  if (has_avx512) machine.vector_registers = 32;
  machine.multiplies_bytes = has_avx512 ? host.lookup("avx512vnni") : has_avx2 && host.lookup("avxvnni");
  machine.multiplies_bfloat16 = has_avx512 && host.lookup("avx512bf16");
  return machine;
}

Machine Machine::gpu(std::string_view architecture) {
  // The oldest version of PTX that has the architecture, but at least 8.1, whose kernels may take 32 KB of arguments.
  static const std::map<std::string_view, int> ptx_versions{
      {"sm_75", 81},  {"sm_80", 81},  {"sm_86", 81},  {"sm_87", 81},  {"sm_89", 81}, {"sm_90", 81},
      {"sm_100", 86}, {"sm_103", 88}, {"sm_110", 90}, {"sm_120", 87}, {"sm_121", 88}};
  const auto version = ptx_versions.find(architecture);
  if (version == ptx_versions.end())
    fail(ErrorKind::Usage, "'{}' is no GPU architecture: choose one from sm_75 to sm_121, such as sm_90", architecture);
  return {.triple = "nvptx64-nvidia-cuda",
          .cpu = std::string(architecture),
          .features = fmt::format("+ptx{}", version->second),
          .converts_halves = true};
}

bool Machine::has_x86_fma() const { return llvm::Triple(triple).isX86() && vector_bytes >= 32; }

Machine Machine::preferred(std::string_view choice) {
  if (!choice.empty()) return named(choice);
  const char* name = std::getenv("RELIGHT_ISA");
  return named(name && *name ? name : "host");
}

}  // namespace relight
