#include "backends/cuda/kernels/loop_kernel.h"

#include <algorithm>
#include <deque>

#include "backends/cuda/kernels/loop_code.h"
#include "backends/cuda/kernels/transposing_kernel.h"
#include "backends/cuda/kernels/vectors.h"

namespace relight::cuda {
namespace {

using namespace emit;
using Source = LoopForm::Source;

bool checks_values(const LoopForm& form) {
  const auto divides_integers = [](const ExprNode& node) {
    return (node.op == ExprOp::Div || node.op == ExprOp::Rem) && !is_floating(node.dtype);
  };
  return std::ranges::count(form.sources, Source::Kind::Gather, &Source::kind) > 0 ||
         std::ranges::any_of(form.exprs.nodes, divides_integers);
}

/// Runs one loop nest, or several side by side, each on blocks of its own.
class LoopKernel final : public Kernel {
 public:
  /// Only a single nest may have partials, which `LoopCode` describes.
  explicit LoopKernel(std::vector<LoopNest> nests, std::span<const Partials> known = {},
                      const std::optional<Partials>& wanted = {})
      : Kernel("loop") {
    structural(nests.size());
    int64_t blocks = 0;
    for (LoopNest& nest : nests) {
      starts_.push_back(nests_.empty() ? fixed(0) : variable(blocks));
      blocks += nests_.emplace_back(*this, std::move(nest), known, wanted).block_count();
    }
    set_tasks(blocks, block_threads);
  }

  bool can_fault() const override { return std::ranges::any_of(nests_, checks_values, &LoopCode::form); }

 private:
  void emit_task(Val task, Val /*member*/) const override { emit_nests(0, nests_.size(), task); }

  void emit_nests(size_t begin, size_t end, Val block) const {
    if (end - begin == 1) return nests_[begin].emit_block(block - starts_[begin]);
    const size_t middle = (begin + end) / 2;
    when(block < starts_[middle], [&] { emit_nests(begin, middle, block); }, [&] { emit_nests(middle, end, block); });
  }

  std::deque<LoopCode> nests_;
  std::vector<Extent> starts_;  ///< This is the first block of each nest.
};

/// A form without reductions, some of whose operands lie across its result.
class TransposingLoop final : public TransposingKernel {
 public:
  TransposingLoop(LoopNest nest, const Transposition& transposition)
      : TransposingKernel("transposing_loop", nest.form.sizes, transposition),
        form_(std::move(nest.form)),
        elements_(form_, *this) {
    for (const Operand& operand : nest.operands) accesses_.push_back(add_strided(operand));
    for (const Source& source : form_.sources) {
      const Dims& strides = form_.accesses[source.access].strides;
      const bool lies_across = strides[transposition.dim] == 1 && strides.back() > 1;
      if (structural(source.kind == Source::Kind::Load && lies_across && staged_.size() < most_staged))
        staged_.push_back(source.access);
    }
  }

  bool can_fault() const override { return checks_values(form_); }

 private:
  std::vector<Val> read(std::span<const Val> indices) const override {
    std::vector<Val> values;
    for (const size_t access : staged_) values.push_back(accesses_[access].read({indices.begin(), indices.end()}));
    return values;
  }

  void write(std::span<const Val> indices, std::span<const Val> staged) const override {
    ElementEmitter elements(
        elements_, [](const Source& /*source*/) { return 0; }, 0,
        [&](const Source& source, DType dtype) {
          if (const auto found = std::ranges::find(staged_, source.access); found != staged_.end())
            return staged[found - staged_.begin()];
          const Val displacement = elements.displacement(source);
          const Val pointer = offset(accesses_[source.access].pointer(indices), displacement, size_of(dtype));
          return load_elements(dtype, pointer, Extent(), 1, {});
        });
    accesses_[0].write({indices.begin(), indices.end()}, elements.value(form_.result));
  }

  LoopForm form_;
  ElementCode elements_;
  std::vector<Strided> accesses_;
  std::vector<size_t> staged_;  ///< These accesses pass through shared memory.
};

std::vector<Operand> operands_of(const LoopForm& form) {
  std::vector<Operand> operands;
  for (size_t access = 0; access < form.accesses.size(); ++access) operands.push_back(operand_of(form, access));
  return operands;
}

LoopNest nest_of(LoopForm form) {
  std::vector<Operand> operands = operands_of(form);
  return {std::move(form), std::move(operands)};
}

std::optional<Transposition> transposition_for(const LoopNest& nest) {
  if (!nest.form.reduced.empty()) return std::nullopt;
  for (const Source& source : nest.form.sources) {
    if (source.kind != Source::Kind::Load) continue;
    if (const auto transposition = Transposition::of(nest.operands[source.access].geometry)) return transposition;
  }
  return std::nullopt;
}

/// The same work as nests that can run side by side. Of a long vector whose length alone keeps threads from taking
/// several elements each, the last few become a nest of their own.
std::vector<LoopNest> with_tail_apart(LoopNest nest) {
  constexpr int64_t most_lanes = 8;
  if (nest.lanes > 1 || nest.form.sizes.size() > 1 || nest.form.sizes[0] < enough_points) return {std::move(nest)};
  const auto stretch = [&](int64_t begin, int64_t end) {
    LoopForm form = nest.form;
    form.sizes = {end - begin};
    std::vector<Operand> operands = nest.operands;
    for (Operand& operand : operands) operand.geometry.offset += begin * operand.geometry.strides[0];
    return LoopNest(std::move(form), std::move(operands));
  };
  const int64_t length = nest.form.sizes[0];
  LoopNest body = stretch(0, length - (length % most_lanes));
  if (body.lanes == 1) return {std::move(nest)};
  return {std::move(body), stretch(length - (length % most_lanes), length)};
}

/// The kernel that stores the result.
std::unique_ptr<Launch> last_kernel(LoopNest nest, std::span<const Partials> known) {
  if (const std::optional<Transposition> transposition = transposition_for(nest))
    return std::make_unique<TransposingLoop>(std::move(nest), *transposition);
  return std::make_unique<LoopKernel>(with_tail_apart(std::move(nest)), known);
}

/// A layout for partial results in which the threads that read them together find them side by side.
Geometry partials_layout(const LoopNest& nest) {
  if (!nest.has_lanes_along_points()) return Geometry::contiguous({numel(nest.points()), nest.parts});
  return Geometry::dense({numel(nest.points()) * nest.lanes, nest.parts}, {1, 0});
}

}  // namespace

Operand operand_of(const LoopForm& form, size_t access) {
  const auto& [value, strides] = form.accesses[access];
  return Operand::of(value).viewed({form.sizes, strides, access == 0 ? form.store_offset : Size()});
}

Launches launch_loops(LoopForm form) {
  LoopNest nest = nest_of(std::move(form));
  Launches launches;
  std::vector<Partials> known;
  for (int32_t id = 0; nest.parts > 1 && id < std::ssize(nest.form.exprs.nodes); ++id) {
    const ExprNode& node = nest.form.exprs.nodes[id];
    if (node.op != ExprOp::Input || nest.form.sources[node.index].kind != Source::Kind::Reduce) continue;
    const Partials partials{id, launches.scratch(node.dtype, partials_layout(nest))};
    launches.all.push_back(std::make_unique<LoopKernel>(std::vector{nest}, known, partials));
    known.push_back(partials);
  }
  launches.all.push_back(last_kernel(std::move(nest), known));
  return launches;
}

Launches launch_side_by_side(std::vector<LoopForm> forms) {
  Launches launches;
  std::vector<LoopNest> nests;
  for (LoopForm& form : forms) {
    LoopNest nest = nest_of(std::move(form));
    if (transposition_for(nest)) {
      launches.all.push_back(last_kernel(std::move(nest), {}));
    } else {
      nests.push_back(std::move(nest));
    }
  }
  if (!nests.empty()) launches.all.push_back(std::make_unique<LoopKernel>(std::move(nests)));
  return launches;
}

std::unique_ptr<Launch> make_loop_kernel(LoopForm form, const std::optional<Operand>& contracted) {
  std::vector<Operand> operands = operands_of(form);
  if (contracted) {
    *std::ranges::find(form.sources, Source::Kind::Contraction, &Source::kind) = {.kind = Source::Kind::Load,
                                                                                  .access = form.accesses.size()};
    form.accesses.push_back({form.contraction->output(), contracted->geometry.strides});
    operands.push_back(*contracted);
  }
  return last_kernel({std::move(form), std::move(operands)}, {});
}

}  // namespace relight::cuda
