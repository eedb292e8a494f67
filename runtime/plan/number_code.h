#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "ir/expr/expr.h"

namespace relight {

/// A structured program over variables that hold one bool, long or double each, for a backend to make machine code of.
/// Whatever else it needs, such as an item of a list, it asks of its host.
// NOLINTNEXTLINE(bugprone-exception-escape): moving the small vectors of an `ExprGraph` never allocates.
struct NumberCode {
  /// The position of a node in `exprs`. An input stands for what the variable of that number holds at the time.
  using Value = int32_t;
  using Variable = int32_t;
  /// Numbers pass to and from it as their bits. It returns nonzero if it cannot serve, and does not throw.
  using Service = int32_t (*)(void* host, int64_t* answer, int64_t a, int64_t b, int64_t c);

  struct Statement;
  using Block = std::vector<Statement>;

  struct Assign {
    Variable target;
    Value value;
  };
  struct Ask {
    size_t service;  ///< A position in `services`.
    std::array<Value, 3> arguments;
    std::optional<Variable> answer;
    Block otherwise;  ///< It runs if the service cannot serve.
  };
  struct If {
    Value condition;
    Block then, otherwise;
  };
  struct While {
    Value condition;
    Block body;
  };
  /// It ends the program with a failure.
  struct Leave {};
  struct Statement : std::variant<Assign, Ask, If, While, Leave> {
    using variant::variant;
  };

  std::vector<DType> variables;  ///< The type of each. They start as zeros.
  ExprGraph exprs;               ///< Its functions are all on reals.
  std::vector<Service> services;
  Block body;
};

/// The machine code of a `NumberCode`. It hands `host` to the services, and returns false if it met a `Leave`.
using NumberFunction = std::function<bool(void* host)>;

}  // namespace relight
