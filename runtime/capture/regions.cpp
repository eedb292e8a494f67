#include "runtime/regions.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <set>

#include "ir/sizes/size_tape.h"
#include "runtime/capture/value_copier.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/vmap/vmap.h"
#include "runtime/plan/observer.h"

namespace relight {
namespace {

/// How many plans a region may need for the same sizes before the inputs that differ are left to the interpreter.
constexpr int most_plans_per_shape = 12;
constexpr size_t most_shapes_remembered = 1024;
/// A loop or a split whose count follows from sizes is unrolled for this many counts, and then interpreted.
constexpr size_t most_unrolled_counts = 4;
/// Without windows, each of a method's many branches on data would cost as much as all the code after it.
constexpr size_t first_window = 32;
constexpr size_t window_growth = 8;

/// Equal tensors count once, so a list that only gets longer keeps its hash.
size_t hash_of_shapes(const Snapshot& snapshot) {
  std::set<size_t> hashes;
  for (const IValue& reference : snapshot.references()) {
    Snapshot one;
    if (reference.is_tensor() && one.add(reference)) hashes.insert(Snapshot::KeyHash()(one.key()));
  }
  return boost::hash_range(hashes.begin(), hashes.end());
}

Recording recording_for(const Tape* tape, const Code& code, const Sequence& sequence, size_t end) {
  if (!tape) return Recording::None;
  const bool is_last = &sequence == &code.body && end == sequence.instructions.size() &&
                       &sequence.instructions[0].node->graph() == tape->method();
  if (is_last) return Recording::Last;
  return tape->takes_segments() ? Recording::Segment : Recording::Inner;
}

/// Whether a region may need what happened before it, beyond which tensors are marked.
bool continues_history(const Tape* tape, Args references) {
  const auto is_followed = [&](const IValue& value) { return value.is_tensor() && tape->follows(value.to_tensor()); };
  return tape && !tape->is_blank() && std::ranges::any_of(references, is_followed);
}

std::vector<Origin> origins_of(const Tape* tape, Args references) {
  std::vector<Origin> origins;
  for (const IValue& reference : tape ? references : Args()) {
    if (reference.is_dense_tensor()) origins.push_back(tape->origin_of(reference.to_tensor()));
  }
  return origins;
}

}  // namespace

Regions::Regions(const Code& code, RegionCompiler& compiler)
    : code_(code),
      compiler_(compiler),
      sites_(code.instruction_count),
      interpreted_ends_(code.instruction_count),
      volatile_reasons_(code.values.size()),
      segments_(code, compiler) {}

void Regions::delimit(const Sequence& sequence, size_t begin, size_t end, Fallback obstacle) {
  const auto volatile_reason = [&](const Instruction& instruction) -> const char* {
    const auto read = std::ranges::find_if(instruction.reads, [&](Register id) { return volatile_reasons_[id]; });
    return read == instruction.reads.end() ? nullptr : volatile_reasons_[*read];
  };
  const auto candidates = std::span(sequence.instructions).subspan(begin, end - begin);
  end = begin + (std::ranges::find_if(candidates, volatile_reason) - candidates.begin());
  site_at(sequence, begin) = {std::make_shared<Region>(sequence, begin, std::max(end, begin + 1))};
  if (end > begin) return;

  const Instruction& first = sequence.instructions[begin];
  const char* const reason = volatile_reason(first);
  leave_to_interpreter(sequence, begin, reason ? Fallback{reason, first.node} : obstacle);
  // What is computed from a changing value changes too, but a tensor's elements are no part of any key.
  for (size_t i = 0; reason && i < first.outputs.size(); ++i) {
    const Type& type = *first.node->output(i)->type();
    if (!type.is(TypeKind::Tensor) && !type.is(TypeKind::Bool)) volatile_reasons_[first.outputs[i]] = reason;
  }
}

void Regions::open_window(const Sequence& sequence, size_t begin, size_t length) {
  const bool is_window = length * window_growth < sequence.instructions.size() - begin;
  delimit(sequence, begin, is_window ? begin + length : sequence.instructions.size());
  Site& site = site_at(sequence, begin);
  site.is_window = is_window && site.region->instructions.size() == length;
}

void Regions::leave_to_interpreter(const Sequence& sequence, size_t begin, Fallback fallback) {
  Site& site = site_at(sequence, begin);
  site.fallback = fallback;
  interpreted_ends_[sequence.instructions[begin].number] =
      static_cast<uint32_t>(begin + site.region->instructions.size());
}

void Regions::mark_volatile(const Sequence& sequence, size_t begin, Register input, const char* reason) {
  volatile_reasons_[input] = reason;
  delimit(sequence, begin, begin + site_at(sequence, begin).region->instructions.size());
}

bool Regions::find_volatile_inputs(const Sequence& sequence, size_t begin, const Frame& frame) {
  Site& site = site_at(sequence, begin);
  const std::shared_ptr<const Region> region = site.region;
  size_t shape_hash = 0;
  std::vector<size_t> hashes;
  for (const Register input : region->inputs) {
    Snapshot one(&code_.touched_slots);
    one.add(frame.read(input));
    hashes.push_back(Snapshot::KeyHash()(one.key()));
    boost::hash_combine(shape_hash, hash_of_shapes(one));
  }
  if (site.misses.size() >= most_shapes_remembered) site.misses.clear();
  auto& [count, last_hashes] = site.misses[shape_hash];
  const std::vector<size_t> before = std::exchange(last_hashes, hashes);
  if (++count <= most_plans_per_shape || before == hashes) return false;
  for (size_t i = 0; i < hashes.size(); ++i) {
    if (hashes[i] != before[i])
      mark_volatile(sequence, begin, region->inputs[i],
                    "it reads a value that keeps changing while the sizes do not, such as a counter");
  }
  return true;
}

std::optional<Register> Regions::describe(const Visit& visit, Snapshot& snapshot) {
  describe_region(visit.region, snapshot);
  snapshot.add_word(static_cast<int64_t>(visit.recording) << 1 | int64_t{visit.is_on_batch});
  snapshot.add_word(visit.generation);  // A plan that is being made now may be remembered after the others are dropped.
  for (const Register input : visit.region.inputs) {
    if (!snapshot.add(visit.frame.read(input))) return input;
  }
  if (!continues_history(visit.tape, snapshot.references())) return std::nullopt;
  for (const Origin origin : origins_of(visit.tape, snapshot.references()))
    snapshot.add_word(static_cast<int64_t>(origin));
  return std::nullopt;
}

RegionCall Regions::call_for(const Visit& visit, const Snapshot& snapshot) {
  return {.region = visit.region,
          .frame = visit.frame,
          .references = snapshot.references(),
          .recording = visit.recording,
          .origins = origins_of(visit.tape, snapshot.references()),
          .continues_history = continues_history(visit.tape, snapshot.references()),
          .is_on_batch = visit.is_on_batch};
}

bool Regions::may_unroll(const Instruction& instruction, int64_t count) {
  const std::scoped_lock lock(mutex_);
  std::set<int64_t>& counts = unrolled_counts_[instruction.number];
  if (counts.size() < most_unrolled_counts) counts.insert(count);
  return counts.contains(count);
}

void Regions::try_window(const Visit& visit, const Snapshot& snapshot) {
  const auto& [sequence, begin, region, frame, tape, recording, generation, is_on_batch] = visit;
  const size_t length = region.instructions.size();
  const LocalKeys unrecorded({});
  const std::variant<CapturedRegion, RegionEnd> outcome = capture_region(call_for(visit, snapshot));
  const auto* end = std::get_if<RegionEnd>(&outcome);

  const std::scoped_lock lock(mutex_);
  if (site_at(sequence, begin).region.get() != &region) return;
  // An end at the last instruction may be due to the window itself.
  if (end && end->position + 1 < length && recording == Recording::None) {
    delimit(sequence, begin, begin + end->position, end->fallback);
  } else {
    open_window(sequence, begin, length * window_growth);
  }
}

std::optional<TemplateMatch> Regions::make_template(const Visit& visit, const Snapshot& snapshot,
                                                    std::span<const int64_t> sizes) {
  const auto& [sequence, begin, region, frame, tape, recording, generation, is_on_batch] = visit;
  std::unique_lock lock(mutex_);
  const bool tries_variables = compiler_.takes_variable_sizes() && !site_at(sequence, begin).needs_plain_sizes;
  lock.unlock();

  // An instruction in a loop may have many counts in one call. Its first stands for them.
  std::set<const Instruction*> asked;
  const auto may_unroll_now = [&](const Instruction& instruction, int64_t count) {
    return !asked.insert(&instruction).second || may_unroll(instruction, count);
  };
  RegionCall call = call_for(visit, snapshot);
  call.may_unroll = may_unroll_now;
  std::optional<Planned> planned = tries_variables ? plan_variable_sizes(call, sizes, compiler_) : std::nullopt;
  const bool is_plain = !planned;
  if (is_plain) planned = plan_plain_sizes(call, compiler_);

  lock.lock();
  Site& site = site_at(sequence, begin);
  const bool is_current = site.region.get() == &region;
  if (is_current && is_plain) site.needs_plain_sizes = true;
  if (auto* match = std::get_if<TemplateMatch>(&*planned)) return std::move(*match);
  if (const auto* end = std::get_if<RegionEnd>(&*planned)) {
    delimit(sequence, begin, begin + end->position, end->fallback);
  } else if (is_current) {
    leave_to_interpreter(sequence, begin, std::get<Fallback>(*planned));
  }
  return std::nullopt;
}

std::shared_ptr<const RegionPlan> Regions::make_plan(const Visit& visit, const Snapshot& snapshot) {
  auto start = std::chrono::steady_clock::now();
  const LocalKeys unrecorded({});
  std::vector<int64_t> sizes;
  Snapshot structure(&code_.touched_slots, &sizes);
  describe(visit, structure);

  std::unique_lock lock(mutex_);
  if (site_at(visit.sequence, visit.begin).region.get() != &visit.region) return nullptr;
  std::optional<TemplateMatch> match = plans_.match(structure.key(), sizes);
  // The position in a cache keeps changing too, but leaving it to the interpreter would end a region at each update.
  // Only in the body of a loop, which tends to be short, does that cost less than a new instance.
  const bool steps_through_cache = match && match->source->write_back.has_updates && &visit.sequence == &code_.body;
  if (!steps_through_cache && find_volatile_inputs(visit.sequence, visit.begin, visit.frame)) return nullptr;
  lock.unlock();
  if (!match) {
    match = make_template(visit, snapshot, sizes);
    start = std::chrono::steady_clock::now();
  }
  if (!match) return nullptr;

  auto plan = std::make_shared<const RegionPlan>(std::move(*match));
  lock.lock();
  plans_.add(snapshot.key(), structure.key(), plan);
  compiler_.count_instance(std::chrono::steady_clock::now() - start);
  return plan;
}

bool Regions::run_plan(const RegionPlan& plan, const std::shared_ptr<const Region>& region, Args references,
                       Frame& frame) {
  std::shared_ptr<Segment> segment;
  Tape* const tape = Tape::current();
  if (tape && !plan.write_back.exits.empty()) segment = segments_.begin(*tape, region, frame);
  if (tape && !plan.plan->written().empty()) {
    if (Vmap::current()) return false;  // The tape has saved batched tensors, and the plan knows only their samples.
    const Tensors inputs = tensors_among(references);
    for (const size_t written : plan.plan->written()) {
      // The history of a write belongs to a whole storage, and capture has taken each input to have its own.
      if (segment && std::ranges::count(inputs, inputs[written].storage(), &Tensor::storage) > 1) return false;
      tape->copy_saved(*inputs[written].storage());
    }
  }
  Plan::Results storages;
  if (!plan.run(references, storages)) return false;
  const SegmentEnd end = plan.write_back.apply(references, storages, frame);
  if (segment) Segment::record(*tape, segment, end);
  return true;
}

Regions::Outcome Regions::run_compiled(const Sequence& sequence, size_t begin, Frame& frame) {
  const auto interpret = [&](size_t end, const char* reason) {
    return Outcome{end, false, {reason, sequence.instructions[begin].node}};
  };
  const DispatchKeySet keys = LocalKeys::current();
  if (!(keys - autograd_keys - DispatchKeySet{DispatchKey::Vmap}).empty())
    return interpret(sequence.instructions.size(), "a dispatch mode is on, and must see each call");
  if (Modes::current().is_cpu_autocast_enabled)
    return interpret(sequence.instructions.size(), "it lies in an autocast scope whose settings are not constants");
  Tape* const tape = Tape::current();
  const Vmap* const vmap = keys.empty() ? nullptr : Vmap::current();
  const auto is_promoted = [&](const IValue& value) {
    return value.is_tensor() && vmap->is_promoted(value.to_tensor());
  };
  while (true) {
    std::unique_lock lock(mutex_);
    if (const int64_t now = Dispatcher::generation(); now != std::exchange(generation_, now)) {
      std::ranges::fill(sites_, Site());
      std::ranges::fill(interpreted_ends_, 0);
      plans_ = {};
    }
    Site& site = site_at(sequence, begin);
    if (!site.region) open_window(sequence, begin, begin == 0 || tape ? sequence.instructions.size() : first_window);
    const size_t end = begin + site.region->instructions.size();
    if (interpreted_ends_[sequence.instructions[begin].number] > 0) return {end, false, site.fallback};
    const std::shared_ptr<const Region> region = site.region;

    const Visit visit{sequence,    begin,          *region, frame, tape, recording_for(tape, code_, sequence, end),
                      generation_, vmap != nullptr};
    Snapshot snapshot(&code_.touched_slots);
    if (const std::optional<Register> too_large = describe(visit, snapshot)) {
      mark_volatile(sequence, begin, *too_large,
                    "it reads a value that cannot be part of a plan's key, such as a long list or a packed layer");
      continue;
    }
    if (std::ranges::any_of(snapshot.references(), needs_dispatch))
      return interpret(begin + 1, "its region reads a conjugate or negative view, or a tensor on another device");
    if (vmap && std::ranges::any_of(snapshot.references(), is_promoted))
      return interpret(begin + 1, "its region reads a tensor that the samples shared until the interpreter wrote it");
    if (tape && !tape->takes_segments() && continues_history(tape, snapshot.references()))
      return interpret(end, "under a vmap, its region continues the history of a gradient");

    std::shared_ptr<const RegionPlan> entry = plans_.find(snapshot.key(), site.last_plan);
    const bool is_window = site.is_window;
    lock.unlock();
    try {
      if (is_window) try_window(visit, snapshot);
      if (!is_window && !entry) entry = make_plan(visit, snapshot);
    } catch (const Error&) {
      // The interpreter raises a model's error again, after the writes that come before it.
      return interpret(end, "planning its region raised an error, or would have passed the memory cap");
    } catch (const NeedsData& stop) {
      return interpret(end, stop.reason);
    }
    if (!entry) continue;
    if (Observer* observer = Observer::current(); observer && entry->source->tape) {
      for (const Location& location : entry->source->tape->pins) observer->on_pin(location);
    }

    if (!run_plan(*entry, region, snapshot.references(), frame))
      return interpret(end, "a step of its region's plan failed, or an argument that it writes overlaps another");
    for (const Register input : region->releases) frame.write(input, {});
    return {end, true};
  }
}

}  // namespace relight
