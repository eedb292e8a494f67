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
namespace {

bool is_host_arm() { return llvm::Triple(llvm::sys::getProcessTriple()).isAArch64(); }

int64_t host_cache_bytes() { return std::max<int64_t>(os::level2_cache_bytes(), 256 << 10); }

/// The processor is never named, since LLVM would then use all that its model has, even what the system has turned off.
Machine arm_machine(const os::ArmFeatures& wanted) {
  constexpr int64_t usual_cache = 512 << 10;
  const os::ArmFeatures host = os::arm_features();
  Machine machine{"aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32, true, is_host_arm(), usual_cache};
  if (is_host_arm()) machine.cache_bytes = host_cache_bytes();
  const auto add = [&](std::string_view name, bool os::ArmFeatures::* feature) {
    if (!(wanted.*feature)) return;
    machine.features += fmt::format(",+{}", name);
    machine.runs_here &= host.*feature;
  };
  add("dotprod", &os::ArmFeatures::dotprod);
  add("i8mm", &os::ArmFeatures::i8mm);
  add("bf16", &os::ArmFeatures::bf16);
  if (wanted.dotprod) machine.byte_dot = ByteDot::Signed;
  if (wanted.i8mm) machine.byte_dot = ByteDot::Mixed;
  machine.multiplies_bfloat16 = wanted.bf16;
  return machine;
}

}  // namespace

Machine Machine::named(std::string_view name) {
  if (name == "aarch64") return arm_machine({});
  if (name == "aarch64-dot") return arm_machine({.dotprod = true});
  if (name == "aarch64-i8mm") return arm_machine({.dotprod = true, .i8mm = true, .bf16 = true});
  if (name == "host" && is_host_arm()) return arm_machine(os::arm_features());

  const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  const bool has_avx2 = host.lookup("avx2") && host.lookup("fma");
  const bool has_avx512 = host.lookup("avx512bw") && host.lookup("avx512dq") && host.lookup("avx512vl");
  const std::string x86 = "x86_64-unknown-linux-gnu";
  const int64_t cache = host_cache_bytes();
  if (name == "avx2") return {x86, "x86-64-v3", "", 32, 16, true, has_avx2, cache};
  if (name == "avx512") return {x86, "x86-64-v4", "", 64, 32, true, has_avx512, cache};
  if (name == "avx512-on-avx2") return {x86, "x86-64-v3", "", 64, 32, true, has_avx2, cache};
  if (name != "host") {
    fail(ErrorKind::Usage,
         "'{}' is no instruction set: choose host, avx2, avx512, aarch64, aarch64-dot or aarch64-i8mm", name);
  }

  std::set<std::string> sorted;
  for (const auto& [feature, is_present] : host) sorted.insert((is_present ? "+" : "-") + feature.str());
  Machine machine{
      llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), "", 16, 16, host.lookup("f16c"), true, cache};
  for (const std::string& feature : sorted) machine.features += (machine.features.empty() ? "" : ",") + feature;
  if (has_avx2) machine.vector_bytes = has_avx512 ? 64 : 32;
  if (has_avx512) machine.vector_registers = 32;
  if (has_avx512 ? host.lookup("avx512vnni") : has_avx2 && host.lookup("avxvnni")) machine.byte_dot = ByteDot::Mixed;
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

bool Machine::is_arm() const { return llvm::Triple(triple).isAArch64(); }

std::string Machine::description() const {
  if (!is_arm()) return cpu;
  std::string words = "aarch64" + features;
  std::erase(words, ',');
  return words;
}

Machine Machine::preferred(std::string_view choice) {
  if (!choice.empty()) return named(choice);
  const char* name = std::getenv("RELIGHT_ISA");
  return named(name && *name ? name : "host");
}

}  // namespace relight
