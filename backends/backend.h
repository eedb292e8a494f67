#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "runtime/plan/number_code.h"
#include "runtime/plan/plan.h"
#include "runtime/target.h"

namespace relight {

/// What a backend has spent on code so far.
struct CodeStatistics {
  int64_t routines = 0;
  std::chrono::duration<double> time{};
};

/// Makes plans of one model's lowered regions, for one kind of processor. Any number of threads may use it.
class Backend {
 public:
  virtual ~Backend() = default;

  /// What the lowering passes must ask.
  virtual const Target& target() const = 0;
  /// Whether its graphs may have variable sizes.
  virtual bool takes_variable_sizes() const = 0;
  /// `graph` has been lowered for `target()`, and `written` is as for `Plan`.
  virtual TemplateOrReason make_template(const Graph& graph, std::vector<size_t> written) = 0;
  /// Returns null if it generates no code for the host. The function must not outlive it.
  virtual NumberFunction make_function(const NumberCode& /*code*/) { return nullptr; }

  virtual CodeStatistics statistics() const = 0;
  /// The code so far, as LLVM IR or as assembly. The backend must have been asked to keep it.
  virtual std::string listing(bool as_assembly) const = 0;
};

}  // namespace relight
