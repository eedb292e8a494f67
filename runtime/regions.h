#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "runtime/capture/plan_cache.h"
#include "runtime/capture/region_segments.h"

namespace relight {

/// Finds the regions of one graph as it runs, and keeps their plans. Several threads may use it.
///
/// A region starts as the whole rest of its sequence, which is tried in growing windows if it is long and follows
/// another region. It shrinks when capture meets an instruction that needs data,
/// and when a value that enters it, such as a step counter, keeps changing while its tensors' sizes do not.
class Regions {
 public:
  Regions(const Code& code, RegionCompiler& compiler);

  struct Outcome {
    size_t end;    ///< It lies after `begin`.
    bool is_done;  ///< If not, nothing was written, and the interpreter must run the instructions up to `end`.
    Fallback fallback;
  };

  /// Runs the region that starts at instruction `begin` of `sequence`, if it can. The outcome may lack its `fallback`
  /// unless that is asked for, since looking it up takes a lock.
  Outcome run(const Sequence& sequence, size_t begin, Frame& frame, bool wants_reason) {
    const size_t end = interpreted_ends_[sequence.instructions[begin].number].load(std::memory_order_relaxed);
    return end > 0 && !wants_reason ? Outcome{end, false} : run_compiled(sequence, begin, frame);
  }

 private:
  /// The state of the region that starts at one instruction.
  struct Site {
    std::shared_ptr<const Region> region;
    PlanCache::Link last_plan;
    /// For each hash of the sizes of the tensors that enter, it holds the number of plans and the inputs' last
    /// hashes.
    std::unordered_map<size_t, std::pair<int, std::vector<size_t>>> misses;
    bool needs_plain_sizes = false;  ///< Whether a capture with variable sizes has failed where a plain one did not.
    bool is_window = false;          ///< Whether the region is only a trial, and may reach further.
    Fallback fallback;               ///< Why the region is always interpreted, if it is.
  };
  /// One arrival at the start of a region.
  struct Visit {
    const Sequence& sequence;
    size_t begin;
    const Region& region;
    const Frame& frame;
    const Tape* tape;
    Recording recording;
    int64_t generation;
    bool is_on_batch;
  };

  // These need the lock.
  /// Makes the region end at `end` or before. If that leaves it empty, `obstacle` is why.
  void delimit(const Sequence& sequence, size_t begin, size_t end, Fallback obstacle = {});
  /// Makes the region `length` instructions long, or the whole rest if that is not much more.
  void open_window(const Sequence& sequence, size_t begin, size_t length);
  void mark_volatile(const Sequence& sequence, size_t begin, Register input, const char* reason);
  bool find_volatile_inputs(const Sequence& sequence, size_t begin, const Frame& frame);

  /// Describes `visit` to `snapshot`. Returns an input that it cannot describe, if there is one.
  static std::optional<Register> describe(const Visit& visit, Snapshot& snapshot);
  static RegionCall call_for(const Visit& visit, const Snapshot& snapshot);
  /// These return nothing if the site has changed, and must be looked at again. They throw what the model throws.
  std::shared_ptr<const RegionPlan> make_plan(const Visit& visit, const Snapshot& snapshot);
  std::optional<TemplateMatch> make_template(const Visit& visit, const Snapshot& snapshot,
                                             std::span<const int64_t> sizes);
  /// Captures a window, and then ends its region where the capture stopped or else widens it.
  void try_window(const Visit& visit, const Snapshot& snapshot);
  bool may_unroll(const Instruction& instruction, int64_t count);
  void leave_to_interpreter(const Sequence& sequence, size_t begin, Fallback fallback);
  /// Returns false, having changed nothing, if the plan fails.
  bool run_plan(const RegionPlan& plan, const std::shared_ptr<const Region>& region, Args references, Frame& frame);
  Outcome run_compiled(const Sequence& sequence, size_t begin, Frame& frame);
  Site& site_at(const Sequence& sequence, size_t begin) { return sites_[sequence.instructions[begin].number]; }

  const Code& code_;
  RegionCompiler& compiler_;
  std::mutex mutex_;
  std::vector<Site> sites_;
  /// Where the interpreted stretch that starts at each instruction ends, or zero. It is read without the lock.
  std::vector<std::atomic<uint32_t>> interpreted_ends_;
  /// Why an instruction that reads each register is interpreted, or null.
  std::vector<const char*> volatile_reasons_;
  /// The counts for which each instruction has been unrolled, by its number.
  std::map<size_t, std::set<int64_t>> unrolled_counts_;
  PlanCache plans_;
  RegionSegments segments_;
  int64_t generation_ = 0;  ///< The dispatcher's, when the plans were made.
};

}  // namespace relight
