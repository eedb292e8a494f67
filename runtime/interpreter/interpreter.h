#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "ir/graph/graph.h"
#include "runtime/interpreter/memory_census.h"

namespace relight {

class Capture;
class CapturedLoops;
class RegionCompiler;
class Regions;

/// Runs graphs, node by node through the dispatcher, or region by region through compiled plans.
/// It may run calls on several threads at once. The graphs must outlive it, and must not change.
class Interpreter {
 public:
  /// A graph, ready to run.
  struct Program;

  /// Without a `compiler`, every node is interpreted.
  explicit Interpreter(RegionCompiler* compiler = nullptr);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  /// Lives as long as the interpreter.
  Program& prepare(const Graph& graph);

  /// Returns the graph's output, or a tuple if it has several. An `Error` gains the place where it arose.
  IValue run(Program& program, Args inputs, const CallSite* caller = nullptr);
  IValue run(const Graph& graph, Args inputs) { return run(prepare(graph), inputs); }

 private:
  RegionCompiler* compiler_;
  std::mutex mutex_;
  std::unordered_map<const Graph*, std::unique_ptr<Program>> programs_;
  MemoryCensus::Schedule census_schedule_;
};

/// Runs instructions that call no functions, node by node.
void interpret(std::span<const Instruction> instructions, Frame& frame);

/// The node at which a capture had to stop.
struct Obstacle : NeedsData {
  Obstacle(const JitNode& node, const char* reason) : NeedsData(reason), node(&node) {}

  const JitNode* node;
};

/// Runs instructions on the stand-ins in a frame, under a capture whose keys are on.
class CapturedExecution {
 public:
  CapturedExecution(Frame& frame, Capture& capture, CapturedLoops& loops)
      : frame_(frame), capture_(capture), loops_(loops) {}

  /// Throws `Obstacle` if the instruction cannot be captured.
  void execute(const Instruction& instruction);

 private:
  Frame& frame_;
  Capture& capture_;
  CapturedLoops& loops_;
  MemoryCensus::Schedule census_schedule_;
};

}  // namespace relight
