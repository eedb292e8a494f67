#pragma once

#include <optional>

#include "runtime/keys/autograd/tape.h"
#include "runtime/ops/functional.h"

/// A plan makes many calls that no tape sees. The tape learns of them as one *segment*, which is differentiated by
/// making the calls again on a tape of their own.
///
/// History enters and leaves a segment at its *ports*: first the inputs that the tape follows, and then the exits.
///
/// A backward pass through a segment that may be differentiated again is a segment too. Its results are the gradients
/// at the ports, and it has one more port for each of its seeds.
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
struct SegmentPass {
  Tensors seeds;             ///< For each result, the gradient of its window, or an undefined tensor.
  std::vector<bool> wanted;  ///< For each port, whether its gradient is needed.
  /// For each survivor, whether the model has written to it since.
  std::vector<bool> overwritten;
};

/// The first pass starts from the exits, and each further one from the gradients that the one before it gave.
using SegmentQuery = std::vector<SegmentPass>;

/// Replaces each seed that is defined.
void map_seeds(SegmentQuery& query, const std::function<Tensor(const Tensor&)>& map);

/// A segment as the model's tape knows it.
class Segment : public std::enable_shared_from_this<Segment> {
 public:
  struct Port {
    Version::Read entry;  ///< It has a version only if history enters here.
    /// An exit's version holds the segment, so it must not be held in turn.
    std::weak_ptr<Version> version;
    Geometry window;
    uint64_t lineage = 0;
    std::optional<size_t> parent;
  };

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  virtual ~Segment() = default;

  /// Gives the exits their history, once the calls are made.
  static void record(Tape& tape, const std::shared_ptr<Segment>& segment, const SegmentEnd& end);

  std::span<const Port> ports() const { return ports_; }
  size_t result_count() const { return result_count_; }
  /// For each port, the gradient of its window if that is wanted and reached, and else an undefined tensor. An exit
  /// gets only what comes from the calls of the segment, and not its own seed. While gradients are being recorded,
  /// these get a history on `tape`.
  Tensors pull_back(Tape& tape, const Tensors& seeds, std::vector<bool> wanted) const;

 protected:
  /// It is made before the calls are. `inputs` are all tensors that they can reach.
  Segment(Tape& tape, const Tensors& inputs);

  /// The gradients of the last pass.
  virtual Tensors answer(SegmentQuery query) const = 0;

  const std::vector<Origin>& origins() const { return origins_; }
  /// A new handle to input number `index` as it entered. It has no history, and shares its memory unless it `is_copy`.
  Tensor input(size_t index, bool is_copy) const;

 private:
  class BackwardPass;

  /// Keeps the elements that `tensor` has now, as the next input.
  void save(Tape& tape, const Tensor& tensor);

  std::vector<Origin> origins_;
  std::vector<Geometry> geometries_;
  std::shared_ptr<SavedCall> inputs_ = std::make_shared<SavedCall>();  ///< Its arguments are the windows of the inputs.
  std::vector<std::shared_ptr<SavedCall>> guards_;                     ///< Each has a survivor for its result.
  std::vector<Port> ports_;
  size_t result_count_ = 0;
};

/// Follows the calls of a segment on their own tape, which must be new.
class SegmentRun {
 public:
  /// `origins` say what the model's tape knows of `inputs`.
  SegmentRun(Tape& tape, Tensors inputs, std::span<const Origin> origins);

  /// `values` hold all that survives, the inputs too. The order of the answer is the same whenever the same calls are
  /// made. Throws `NeedsData` if exits cannot tell what has become of an input.
  const SegmentEnd& finish(Args values);
  /// The gradients of the last pass, as `Segment::pull_back` describes them. It comes after `finish`.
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
