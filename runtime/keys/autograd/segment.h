#pragma once

#include <optional>

#include "runtime/keys/autograd/tape.h"
#include "runtime/ops/functional.h"

/// A plan makes many calls that no tape sees. The tape learns of them as one *segment*, which is differentiated by
/// making the calls again on a tape of their own.
///
/// History enters and leaves a segment at its *ports*: first the inputs that the tape follows, and then the exits.
namespace relight {

/// A tensor with which history leaves a segment.
struct Exit {
  enum class Kind : uint8_t {
    Leaf,
    Result,
    Written,  ///< An input that the segment has written.
    View,     ///< A view of the port `parent`.
  };

  Kind kind;
  Tensor tensor;
  Tensor window;  ///< A dense view of all of its memory that the segment knows. A view has none.
  size_t parent = 0;
};

/// What the calls of a segment leave behind.
struct SegmentEnd {
  std::vector<Exit> exits;
  Tensors survivors;  ///< All tensors that the model can still reach, with or without a history.
};

/// What the tensors that a tape cannot tell apart have in common.
inline Memory kin_of(const Tensor& tensor) { return {tensor.storage().get(), tensor.lineage()}; }

/// What a backward pass asks of a segment.
struct SegmentQuery {
  Tensors seeds;             ///< For each exit, the gradient of its window, or an undefined tensor.
  std::vector<bool> wanted;  ///< For each port, whether its gradient is needed.
  /// For each survivor, whether the model has written to it since.
  std::vector<bool> overwritten;
};

/// A segment as the model's tape knows it.
class Segment {
 public:
  struct Port {
    /// An exit's version holds the segment, so it must not be held in turn.
    std::weak_ptr<Version> version;
    Geometry window;
    uint64_t lineage;
    std::optional<size_t> parent;
  };

  /// It is made before the calls are. `inputs` are all tensors that they can reach.
  Segment(Tape& tape, const Tensors& inputs);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  virtual ~Segment() = default;

  /// Gives the exits their history, once the calls are made.
  static void record(Tape& tape, const std::shared_ptr<Segment>& segment, const SegmentEnd& end);

  std::span<const Version::Read> entries() const { return entries_; }
  std::span<const Port> ports() const { return ports_; }
  /// For each port, the gradient of its window if that is wanted and reached, and else an undefined tensor. An exit
  /// gets only what comes from the calls of the segment, and not its own seed.
  Tensors pull_back(Tensors seeds, std::vector<bool> wanted) const;

 protected:
  virtual Tensors answer(const SegmentQuery& query) const = 0;

  const std::vector<Origin>& origins() const { return origins_; }
  /// A new handle to input number `index` as it entered. It has no history, and shares its memory unless it `is_copy`.
  Tensor input(size_t index, bool is_copy) const;

 private:
  std::vector<Origin> origins_;
  std::vector<Geometry> geometries_;
  std::shared_ptr<SavedCall> inputs_;               ///< Its arguments are the windows of the inputs.
  std::vector<std::shared_ptr<SavedCall>> guards_;  ///< Each has a survivor for its result.
  std::vector<Version::Read> entries_;
  std::vector<Port> ports_;
};

/// Follows the calls of a segment on their own tape, which must be new.
class SegmentRun {
 public:
  /// `origins` say what the model's tape knows of `inputs`.
  SegmentRun(Tape& tape, Tensors inputs, std::span<const Origin> origins);

  /// `values` hold all that survives, the inputs too. The order of the answer is the same whenever the same calls are
  /// made. Throws `NeedsData` if exits cannot tell what has become of an input.
  const SegmentEnd& finish(Args values);
  /// As `Segment::pull_back`. It comes after `finish`.
  Tensors answer(const SegmentQuery& query);

 private:
  /// The port of the tensors of `lineage` in the memory of `member`. It is added if there is none.
  size_t port_of(const Tensor& member, uint64_t lineage);
  size_t add_exit(const Memory& tensors, Exit exit);

  Tape& tape_;
  Tensors inputs_;
  std::vector<uint64_t> first_lineages_;
  std::vector<bool> first_marks_;
  std::vector<Version::Read> entries_;
  SegmentEnd end_;
  /// These are keyed by `kin_of`.
  std::map<Memory, Tensor> followed_;
  std::map<Memory, size_t> ports_;
};

}  // namespace relight
