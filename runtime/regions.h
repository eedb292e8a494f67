#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/capture/region_capture.h"
#include "runtime/capture/shape_stream.h"

namespace relight {

/// Turns captured graphs into plans. The interpreter calls it, from any thread; `api` implements it.
class RegionCompiler {
 public:
  virtual ~RegionCompiler() = default;

  /// May change `graph`. `written` is as for `Plan`. `capture_time` is for the statistics.
  virtual PlanOrReason compile(Graph& graph, std::vector<size_t> written,
                               std::chrono::duration<double> capture_time) = 0;
};

/// Finds the regions of one graph as it runs, and keeps their plans. Several threads may use it.
///
/// A region starts as the whole rest of its sequence. It shrinks when capture meets an instruction that needs data,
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
    /// For each hash of the sizes of the tensors that enter, it holds the number of captures and the inputs' last
    /// hashes.
    std::unordered_map<size_t, std::pair<int, std::vector<size_t>>> captures;
    ShapeStream shapes;
    Fallback fallback;  ///< Why the region is always interpreted, if it is.
  };
  struct Entry {
    std::shared_ptr<const Plan> plan;
    WriteBack write_back;
  };
  struct Cached {
    std::shared_ptr<const Entry> entry;
    uint64_t last_use;
  };

  // These need the lock.
  /// Makes the region end at `end` or before. If that leaves it empty, `obstacle` is why.
  void delimit(const Sequence& sequence, size_t begin, size_t end, Fallback obstacle = {});
  void mark_volatile(const Sequence& sequence, size_t begin, Register input, const char* reason);
  bool find_volatile_inputs(const Sequence& sequence, size_t begin, const Frame& frame);
  void remember(const Snapshot::Key& key, std::shared_ptr<const Entry> entry);

  /// Returns null if the site has changed, and must be looked at again. Throws what the model throws.
  std::shared_ptr<const Entry> make_entry(const Sequence& sequence, size_t begin, const Region& region,
                                          const Frame& frame, const Snapshot& snapshot, Recording recording);
  void leave_to_interpreter(const Sequence& sequence, size_t begin, Fallback fallback);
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
  std::unordered_map<Snapshot::Key, Cached, Snapshot::KeyHash> plans_;
  int64_t plan_bytes_ = 0;
  uint64_t clock_ = 0;
  int64_t generation_ = 0;  ///< The dispatcher's, when the plans were made.
};

}  // namespace relight
