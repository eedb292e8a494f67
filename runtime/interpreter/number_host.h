#pragma once

#include <exception>
#include <functional>

#include "runtime/interpreter/code.h"
#include "runtime/plan/number_code.h"

namespace relight {

/// What the machine code of a loop asks of the interpreter, in one run. All values but numbers stay in the frame.
class NumberHost {
 public:
  /// The types of what services take as their arguments `a`, `b` and `c` are in brackets. Those that name a `Place`
  /// also say in which type its number passes.
  enum class Service : uint8_t {
    Read,     ///< [place] It answers the number in a register, and fails on anything else.
    Enter,    ///< [place] The same, but a register that is not initialized gives zero.
    Write,    ///< [place, bits]
    Push,     ///< [register] It sets a value aside.
    Pop,      ///< [register] It puts the value that was set aside last into the register.
    Execute,  ///< [position] It interprets one of the `instructions`.
    Spend,    ///< [steps] It looks at the budget.
    // These serve only the plain cases, and leave the others to `Execute`.
    Length,     ///< [register]
    Number,     ///< [place, index] It answers an item of a list.
    Item,       ///< [register, index, register] It puts an item of a list into a register.
    SetNumber,  ///< [place, index, bits]
    Append,     ///< [place, bits]
  };

  /// A register and a type of number, as one argument.
  static int64_t place(Register id, DType dtype) { return (int64_t{id} << 8) + static_cast<int64_t>(dtype); }
  /// The function of each `Service`, in their order.
  static std::vector<NumberCode::Service> services();

  /// How the interpreter does what machine code cannot.
  struct Callbacks {
    std::function<void(const Instruction&)> execute;
    std::function<void(int64_t steps)> spend;
  };

  NumberHost(Frame& frame, std::span<const Instruction* const> instructions, Callbacks callbacks)
      : frame_(frame), instructions_(instructions), callbacks_(std::move(callbacks)) {}

  /// Runs `function`, and throws what made it leave.
  void run(const NumberFunction& function);

 private:
  struct Services;

  Frame& frame_;
  std::span<const Instruction* const> instructions_;
  Callbacks callbacks_;
  boost::container::small_vector<IValue, 4> set_aside_;
  std::exception_ptr error_;  ///< It waits here, since no exception can pass through generated code.
};

}  // namespace relight
