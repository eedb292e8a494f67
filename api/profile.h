#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace relight {

/// What the calls on one thread did, and when.
struct Profile {
  /// A step of a plan, or an interpreted operator, with inputs of certain types.
  struct Site {
    std::string kernel;  ///< `convolution add relu [1, 64, 56, 56]`, or an operator's name.
    /// Those in the model that it works for. The first is the costliest, and is charged with all of its time.
    std::vector<std::string> operators;
    std::string module;              ///< The module of the first operator, such as `self.layer1.0.conv1`.
    std::vector<std::string> stack;  ///< The functions that led to the first operator, the outermost first.
    std::vector<std::string> input_types;
    bool is_compiled = false;
    std::string fallback_reason;  ///< Why level 2 left it to the dispatcher, if it did.
    std::string fallback_source;  ///< The line that this reason speaks of, such as `model.py:41`.
    double flops = 0;
    double bytes = 0;
  };
  /// A stretch of time, in seconds since the profile began.
  struct Span {
    double start;
    double seconds;
  };
  struct Sample {
    size_t site;
    Span span;
  };

  /// A place at which a compiled method hands over to the interpreter.
  struct Handover {
    std::string op;
    std::string reason;
    std::string source;
    int64_t count = 0;
  };

  /// A call that needs the present value of a size, so that each other value costs a capture of its region.
  struct Pin {
    bool operator==(const Pin&) const = default;

    std::string op;
    std::string source;
  };

  std::vector<Site> sites;
  std::vector<Pin> pins;
  std::vector<Handover> handovers;
  std::vector<Sample> samples;
  std::vector<Span> calls;
  std::vector<std::string> counters;
  std::vector<int64_t> counts;     ///< Each sample has one count for each counter.
  std::vector<std::string> notes;  ///< These tell of counters that the system refused.
};

/// Records the calls that this thread makes, on any model, for as long as it lives.
///
///     Profiler profiler;
///     session.forward(inputs);
///     fmt::print("{}", profile_tables(profiler.profile()));
class Profiler {
 public:
  /// `counters` are as for `Counters`.
  explicit Profiler(const std::vector<std::string>& counters = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  const Profile& profile() const;
  /// Forgets the calls so far, such as one that warmed up.
  void clear();

 private:
  class Recorder;

  std::unique_ptr<Recorder> recorder_;
};

}  // namespace relight
