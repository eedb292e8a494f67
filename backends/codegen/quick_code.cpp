#include "backends/codegen/quick_code.h"

#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace relight {
namespace {

/// How many times as long quick code runs, since it keeps nothing in a register from one block to the next.
constexpr double slowdown = 5;
/// What LLVM spends on the final code for each instruction that it is given.
constexpr double compile_cycles = 100'000;

bool is_exact(const llvm::Function& function) {
  namespace id = llvm::Intrinsic;
  constexpr std::array<id::ID, 11> exact{id::copysign, id::fabs,        id::floor,        id::ceil,
                                         id::trunc,    id::roundeven,   id::sqrt,         id::fma,
                                         id::fmuladd,  id::masked_load, id::masked_gather};
  return !function.getReturnType()->isFPOrFPVectorTy() || function.isTargetIntrinsic() ||
         std::ranges::count(exact, function.getIntrinsicID()) > 0;
}

}  // namespace

bool allows_quick_code(const Machine& machine) {
  const char* const choice = std::getenv("RELIGHT_QUICK_CODE");
  return machine.has_x86_fma() && (!choice || std::string_view(choice) != "0");
}

bool has_exact_quick_code(const llvm::Module& module) { return std::ranges::all_of(module.functions(), is_exact); }

double urgency_of(const llvm::Module& module, int64_t cycles) {
  return (slowdown - 1) * static_cast<double>(cycles) / (compile_cycles * module.getInstructionCount());
}

}  // namespace relight
