#include "runtime/regions.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <set>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/autograd/tape.h"
#include "runtime/plan/observer.h"

namespace relight {
namespace {

constexpr int64_t most_plan_bytes = int64_t{32} << 20;
/// How often a region may be captured for the same sizes before the inputs that differ are left to the interpreter.
constexpr int most_captures_per_shape = 12;
constexpr size_t most_shapes_remembered = 1024;

int64_t bytes_of(const Snapshot::Key& key, const Plan& plan) {
  return plan.bytes() + static_cast<int64_t>(sizeof(int64_t) * key.size());
}

int64_t word_of(const Modes& modes) {
  return int64_t{modes.is_grad_enabled} | int64_t{modes.is_autocast_enabled} << 1 |
         int64_t{modes.is_cpu_autocast_enabled} << 2;
}

/// Equal tensors count once, so a list that only gets longer keeps its hash.
size_t hash_of_shapes(const Snapshot& snapshot) {
  std::set<size_t> hashes;
  for (const IValue& reference : snapshot.references()) {
    Snapshot one;
    if (reference.is_tensor() && one.add(reference)) hashes.insert(Snapshot::KeyHash()(one.key()));
  }
  return boost::hash_range(hashes.begin(), hashes.end());
}

double elements_in(const Snapshot& snapshot) {
  double count = 0;
  for (const IValue& reference : snapshot.references())
    count += reference.is_tensor() ? static_cast<double>(reference.to_tensor().numel()) : 0;
  return count;
}

/// Whether `value` is a tensor whose keys ask for more than a plan does.
bool needs_dispatch(const IValue& value) {
  if (!value.is_tensor() || value.to_tensor().is_plain()) return false;
  const Tensor& tensor = value.to_tensor();
  if (tensor.is_quantized()) return !tensor.is_on_host();
  return !tensor.storage()->is_on_gpu() || tensor.device() != Modes::current().device || tensor.is_conj() ||
         tensor.is_neg();
}

Recording recording_for(const Tape* tape, const Code& code, const Sequence& sequence, size_t end) {
  if (!tape) return Recording::None;
  const bool is_last = &sequence == &code.body && end == sequence.instructions.size() &&
                       &sequence.instructions[0].node->graph() == tape->method();
  return is_last ? Recording::Last : Recording::Inner;
}

/// Whether a region may need what happened before it. Capture knows only which tensors are marked.
bool continues_history(const Tape& tape, Args references) {
  const auto is_followed = [&](const IValue& value) { return value.is_tensor() && tape.follows(value.to_tensor()); };
  return !tape.is_blank() && std::ranges::any_of(references, is_followed);
}

}  // namespace

Regions::Regions(const Code& code, RegionCompiler& compiler)
    : code_(code),
      compiler_(compiler),
      sites_(code.instruction_count),
      interpreted_ends_(code.instruction_count),
      volatile_reasons_(code.register_count) {}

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
  if (site.captures.size() >= most_shapes_remembered) site.captures.clear();
  auto& [count, last_hashes] = site.captures[shape_hash];
  const std::vector<size_t> before = std::exchange(last_hashes, hashes);
  if (++count <= most_captures_per_shape || before == hashes) return false;
  for (size_t i = 0; i < hashes.size(); ++i) {
    if (hashes[i] != before[i])
      mark_volatile(sequence, begin, region->inputs[i],
                    "it reads a value that keeps changing while the sizes do not, such as a counter");
  }
  return true;
}

void Regions::remember(const Snapshot::Key& key, std::shared_ptr<const Entry> entry) {
  while (plan_bytes_ > most_plan_bytes && plans_.size() > 1) {
    const auto oldest = std::ranges::min_element(plans_, {}, [](const auto& item) { return item.second.last_use; });
    plan_bytes_ -= bytes_of(oldest->first, *oldest->second.entry->plan);
    plans_.erase(oldest);
  }
  const int64_t bytes = bytes_of(key, *entry->plan);
  if (plans_.emplace(key, Cached{std::move(entry), ++clock_}).second) plan_bytes_ += bytes;
}

std::shared_ptr<const Regions::Entry> Regions::make_entry(const Sequence& sequence, size_t begin, const Region& region,
                                                          const Frame& frame, const Snapshot& snapshot,
                                                          Recording recording) {
  std::unique_lock lock(mutex_);
  if (site_at(sequence, begin).region.get() != &region || find_volatile_inputs(sequence, begin, frame)) return nullptr;
  lock.unlock();

  const auto start = std::chrono::steady_clock::now();
  const LocalKeys unrecorded({});
  std::variant<CapturedRegion, RegionEnd> outcome = capture_region(region, frame, snapshot, recording);
  auto* captured = std::get_if<CapturedRegion>(&outcome);
  PlanOrReason made;
  if (captured && captured->computes) {
    if (Observer* observer = Observer::current()) observer->on_capture(*captured->graph, snapshot.references());
    made = compiler_.compile(*captured->graph, std::move(captured->written), std::chrono::steady_clock::now() - start);
  }
  lock.lock();
  if (const auto* end = std::get_if<RegionEnd>(&outcome))
    delimit(sequence, begin, begin + end->position, end->fallback);
  if (captured && !made.plan && site_at(sequence, begin).region.get() == &region)
    leave_to_interpreter(sequence, begin, {made.reason, region.instructions.front().node});
  if (!made.plan) return nullptr;
  site_at(sequence, begin).shapes.note_plan(*made.plan, elements_in(snapshot));
  auto entry = std::make_shared<const Entry>(Entry{std::move(made.plan), std::move(captured->write_back)});
  remember(snapshot.key(), entry);
  return entry;
}

Regions::Outcome Regions::run_compiled(const Sequence& sequence, size_t begin, Frame& frame) {
  const auto interpret = [&](size_t end, const char* reason) {
    return Outcome{end, false, {reason, sequence.instructions[begin].node}};
  };
  if (!(LocalKeys::current() - autograd_keys).empty())
    return interpret(sequence.instructions.size(), "a dispatch mode is on, and must see each call");
  if (Modes::current().is_cpu_autocast_enabled)
    return interpret(sequence.instructions.size(), "it lies in an autocast scope whose settings are not constants");
  Tape* const tape = Tape::current();
  while (true) {
    std::unique_lock lock(mutex_);
    if (const int64_t now = Dispatcher::generation(); now != std::exchange(generation_, now)) {
      std::ranges::fill(sites_, Site());
      std::ranges::fill(interpreted_ends_, 0);
      plans_.clear();
      plan_bytes_ = 0;
    }
    Site& site = site_at(sequence, begin);
    if (!site.region) delimit(sequence, begin, sequence.instructions.size());
    const size_t end = begin + site.region->instructions.size();
    if (interpreted_ends_[sequence.instructions[begin].number] > 0) return {end, false, site.fallback};
    const std::shared_ptr<const Region> region = site.region;

    Snapshot snapshot(&code_.touched_slots);
    for (const size_t word : {sequence.instructions[begin].number, end}) snapshot.add_word(static_cast<int64_t>(word));
    snapshot.add_word(word_of(Modes::current()));
    const Recording recording = recording_for(tape, code_, sequence, end);
    snapshot.add_word(static_cast<int64_t>(recording));
    snapshot.add_word(generation_);  // A plan that is being made now may be remembered after the others are dropped.
    const auto too_large =
        std::ranges::find_if(region->inputs, [&](Register id) { return !snapshot.add(frame.read(id)); });
    if (too_large != region->inputs.end()) {
      mark_volatile(sequence, begin, *too_large,
                    "it reads a value that cannot be part of a plan's key, such as a long list or a packed layer");
      continue;
    }
    if (std::ranges::any_of(snapshot.references(), needs_dispatch))
      return interpret(begin + 1, "its region reads a conjugate or negative view, or a tensor on another device");
    if (tape && continues_history(*tape, snapshot.references()))
      return interpret(end, "its region continues a gradient's history from an earlier one");

    std::shared_ptr<const Entry> entry;
    if (const auto cached = plans_.find(snapshot.key()); cached != plans_.end()) {
      cached->second.last_use = ++clock_;
      entry = cached->second.entry;
      site.shapes.note_reuse();
    } else if (tape && !site.shapes.deserves_plan(Snapshot::KeyHash()(snapshot.key()), elements_in(snapshot))) {
      return interpret(end,
                       "its region takes a small gradient of a new shape, which is planned only if it comes again");
    }
    lock.unlock();
    try {
      if (!entry) entry = make_entry(sequence, begin, *region, frame, snapshot, recording);
    } catch (const Error&) {
      // The interpreter raises a model's error again, after the writes that come before it.
      return interpret(end, "planning its region raised an error, or would have passed the memory cap");
    } catch (const NeedsData& stop) {
      return interpret(end, stop.reason);
    }
    if (!entry) continue;

    boost::container::small_vector<const Tensor*, 12> tensors;
    for (const IValue& reference : snapshot.references()) {
      if (reference.is_tensor()) tensors.push_back(&reference.to_tensor());
    }
    for (const size_t written : tape ? entry->plan->written() : std::span<const size_t>())
      tape->copy_saved(*tensors[written]->storage());
    Plan::Results storages;
    if (!entry->plan->run({tensors.data(), tensors.size()}, storages))
      return interpret(end, "a step of its region's plan failed, or an argument that it writes overlaps another");
    entry->write_back.apply(snapshot.references(), storages, frame);
    for (const Register input : region->releases) frame.write(input, {});
    return {end, true};
  }
}

}  // namespace relight
