#include "runtime/capture/region_segments.h"

#include <algorithm>

#include "ir/values/parts.h"
#include "runtime/capture/value_copier.h"
#include "runtime/keys/vmap/vmap.h"

namespace relight {
namespace {

constexpr size_t most_refusals_remembered = 1024;

std::vector<IValue> copy_all(ValueCopier& copier, Args values) {
  std::vector<IValue> copies;
  for (const IValue& value : values) copies.push_back(copier.copy(value));
  return copies;
}

Tensors gradients_in(const IValue& list) {
  Tensors gradients;
  for (const IValue& item : list.items()) gradients.push_back(item.is_tensor() ? item.to_tensor() : Tensor());
  return gradients;
}

bool has_batched_seeds(const SegmentQuery& query) {
  return std::ranges::any_of(query.back().seeds, [](const Tensor& seed) { return seed.defined() && is_batched(seed); });
}

}  // namespace

class RegionSegments::Run final : public Segment {
 public:
  Run(Tape& tape, RegionSegments& owner, std::shared_ptr<const Region> region, std::vector<IValue> values,
      const Tensors& tensors)
      : Segment(tape, tensors), owner_(owner), region_(std::move(region)), values_(std::move(values)) {}

 private:
  Tensors answer(SegmentQuery query) const override {
    const Vmap* const vmap = Vmap::current();
    // Capture binds each handle once, so a seed must be no other seed and no input.
    map_seeds(query, [&](const Tensor& seed) { return (vmap ? vmap->newest(seed) : seed).view(seed.geometry()); });
    const ScopedModes as_at_entry(modes_);
    const LocalKeys unrecorded({});
    std::optional<Tensors> gradients = run_plan(query);
    return gradients ? std::move(*gradients) : interpret_again(query);
  }

  /// The values that entered, in new containers and handles.
  std::vector<IValue> restore(bool are_copies, std::vector<IValue>* references = nullptr) const {
    size_t next = 0;
    ValueCopier copier(owner_.code_.touched_slots,
                       [&](const IValue& value) { return value.is_tensor() ? input(next++, are_copies) : value; });
    std::vector<IValue> values = copy_all(copier, values_);
    if (references) *references = copier.references();
    return values;
  }

  Frame frame_with(Args values) const {
    Frame frame(owner_.code_);
    for (size_t i = 0; i < values.size(); ++i) frame.write(region_->inputs[i], values[i]);
    return frame;
  }

  /// Returns false if the seeds make it too much for a snapshot.
  bool describe(Args values, const SegmentQuery& query, Snapshot& snapshot) const {
    describe_region(*region_, snapshot);
    snapshot.add_word(Dispatcher::generation());
    for (const Origin origin : origins()) snapshot.add_word(static_cast<int64_t>(origin));
    const auto add = [&](const IValue& value) { return snapshot.add(value); };
    const auto add_pass = [&](const SegmentPass& pass) {
      for (const std::vector<bool>* flags : {&pass.wanted, &pass.overwritten}) {
        snapshot.add_word(std::ssize(*flags));
        for (const bool flag : *flags) snapshot.add_word(int64_t{flag});
      }
      return std::ranges::all_of(pass.seeds, add);
    };
    return std::ranges::all_of(values, add) && std::ranges::all_of(query, add_pass);
  }

  /// Returns nothing if the interpreter must do it, which also raises any error at the right place.
  std::optional<Tensors> run_plan(const SegmentQuery& query) const {
    const std::vector<IValue> values = restore(false);
    Snapshot snapshot(&owner_.code_.touched_slots);
    if (!describe(values, query, snapshot) || std::ranges::any_of(snapshot.references(), needs_dispatch))
      return std::nullopt;

    std::unique_lock lock(owner_.mutex_);
    PlanCache::Link link;
    std::shared_ptr<const RegionPlan> plan = owner_.plans_.find(snapshot.key(), link);
    lock.unlock();
    try {
      if (!plan) plan = make_plan(values, query, snapshot);
    } catch (const Error&) {
      return std::nullopt;
    } catch (const NeedsData&) {
      return std::nullopt;
    }
    Plan::Results storages;
    if (!plan || !plan->run(snapshot.references(), storages)) return std::nullopt;
    return gradients_in(plan->write_back.build(snapshot.references(), storages).back());
  }

  std::shared_ptr<const RegionPlan> make_plan(Args values, const SegmentQuery& query, const Snapshot& snapshot) const {
    std::vector<int64_t> sizes;
    Snapshot structure(&owner_.code_.touched_slots, &sizes);
    describe(values, query, structure);
    const size_t hash = Snapshot::KeyHash()(structure.key());
    std::unique_lock lock(owner_.mutex_);
    if (owner_.refused_.contains(hash)) return nullptr;
    std::optional<TemplateMatch> match = owner_.plans_.match(structure.key(), sizes);
    lock.unlock();
    if (!match) match = make_template(values, query, snapshot, sizes);
    if (!match) {
      lock.lock();
      if (owner_.refused_.size() == most_refusals_remembered) owner_.refused_.clear();
      owner_.refused_.insert(hash);
      return nullptr;
    }

    const auto start = std::chrono::steady_clock::now();
    auto plan = std::make_shared<const RegionPlan>(std::move(*match));
    lock.lock();
    owner_.plans_.add(snapshot.key(), structure.key(), plan);
    owner_.compiler_.count_instance(std::chrono::steady_clock::now() - start);
    return plan;
  }

  std::optional<TemplateMatch> make_template(Args values, const SegmentQuery& query, const Snapshot& snapshot,
                                             std::span<const int64_t> sizes) const {
    const Frame frame = frame_with(values);
    const RegionCall call{.region = *region_,
                          .frame = frame,
                          .references = snapshot.references(),
                          .recording = Recording::Segment,
                          .origins = origins(),
                          .query = &query,
                          .is_on_batch = has_batched_seeds(query)};
    RegionCompiler& compiler = owner_.compiler_;
    std::optional<Planned> planned =
        compiler.takes_variable_sizes() ? plan_variable_sizes(call, sizes, compiler) : std::nullopt;
    if (!planned) planned = plan_plain_sizes(call, compiler);
    auto* match = std::get_if<TemplateMatch>(&*planned);
    return match ? std::optional(std::move(*match)) : std::nullopt;
  }

  Tensors interpret_again(const SegmentQuery& query) const {
    std::vector<IValue> references;
    Frame frame = frame_with(restore(true, &references));
    Tape tape;
    SegmentRun run(tape, tensors_among(references), origins());
    interpret(region_->instructions, frame);
    run.finish(values_left(*region_, frame, references));
    std::optional<Vmap> vmap;
    if (has_batched_seeds(query)) vmap.emplace();
    return run.answer(query);
  }

  RegionSegments& owner_;
  std::shared_ptr<const Region> region_;
  std::vector<IValue> values_;  ///< Those of the region's inputs. Only their containers and numbers count.
  Modes modes_ = Modes::current();
};

std::shared_ptr<Segment> RegionSegments::begin(Tape& tape, std::shared_ptr<const Region> region, const Frame& frame) {
  ValueCopier copier(code_.touched_slots, std::identity());
  std::vector<IValue> values;
  for (const Register input : region->inputs) values.push_back(copier.copy(frame.read(input)));
  return std::make_shared<Run>(tape, *this, std::move(region), std::move(values), tensors_among(copier.references()));
}

}  // namespace relight
