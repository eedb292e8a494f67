#pragma once

#include <memory>

#include "ir/graph/graph.h"

namespace relight {

struct Operator;
struct StepSummary;

/// Why level 2 leaves a stretch of code to the interpreter.
struct Fallback {
  const char* reason = nullptr;  ///< A string literal that speaks of `node` as "it". It is null if nothing is computed.
  const JitNode* node = nullptr;
};

/// The one hook into running models. For as long as it lives, an observer is told of all that calls do on the thread
/// that made it, in place of any older one. Without an observer, each of these costs a test of a pointer.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  /// Must run on the thread that made it.
  virtual ~Observer();

  /// The observer of this thread, or null.
  static Observer* current();

  /// These surround the run of a graph, also if it fails. It is a model's method, or the callee of the node that began
  /// last.
  virtual void enter(const Graph& /*graph*/) {}
  virtual void leave() noexcept {}

  /// These surround each node without blocks that the interpreter runs. `location` is the node's, with the module that
  /// runs.
  virtual void before_node(const JitNode& /*node*/, Args /*inputs*/) {}
  virtual void after_node(const JitNode& /*node*/, const Location& /*location*/, Args /*inputs*/,
                          const IValue& /*result*/) {}

  /// These surround a stretch of a compiled graph that is interpreted. If it fails, `leave` ends it.
  virtual void enter_fallback(const Fallback& /*fallback*/) {}
  virtual void leave_fallback() {}

  /// These surround each step of a plan.
  virtual void before_step() {}
  virtual void after_step(const std::shared_ptr<const StepSummary>& /*step*/) {}

  /// A call on a GPU's tensors is about to run on the CPU, for lack of a kernel.
  virtual void on_host_call(const Operator& /*op*/) {}

  /// The plan that is about to run serves only the present value of a size, because of the call at `location`.
  virtual void on_pin(const Location& /*location*/) {}

  /// A region is about to be lowered, and this is its graph with plain sizes. The tensors among `references` are its
  /// graph's inputs.
  virtual void on_capture(const Graph& /*region*/, Args /*references*/) {}

 private:
  Observer* outer_;
};

}  // namespace relight
