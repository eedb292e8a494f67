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
      is_volatile_(code.register_count) {}

void Regions::delimit(const Sequence& sequence, size_t begin, size_t end) {
  const auto reads_volatile = [&](const Instruction& instruction) {
    return std::ranges::any_of(instruction.reads, [&](Register id) { return is_volatile_[id]; });
  };
  const auto candidates = std::span(sequence.instructions).subspan(begin, end - begin);
  end = begin + (std::ranges::find_if(candidates, reads_volatile) - candidates.begin());
  site_at(sequence, begin) = {std::make_shared<Region>(sequence, begin, std::max(end, begin + 1))};
  if (end == begin) leave_to_interpreter(sequence, begin);

  const Instruction& first = sequence.instructions[begin];
  if (!reads_volatile(first)) return;
  // What is computed from a changing value changes too, but a tensor's elements are no part of any key.
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    const Type& type = *first.node->output(i)->type();
    if (!type.is(TypeKind::Tensor) && !type.is(TypeKind::Bool)) is_volatile_[first.outputs[i]] = true;
  }
}

void Regions::leave_to_interpreter(const Sequence& sequence, size_t begin) {
  const size_t end = begin + site_at(sequence, begin).region->instructions.size();
  interpreted_ends_[sequence.instructions[begin].number] = static_cast<uint32_t>(end);
}

void Regions::mark_volatile(const Sequence& sequence, size_t begin, Register input) {
  is_volatile_[input] = true;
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
    if (hashes[i] != before[i]) mark_volatile(sequence, begin, region->inputs[i]);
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
  std::variant<CapturedRegion, size_t> outcome = capture_region(region, frame, snapshot, recording);
  auto* captured = std::get_if<CapturedRegion>(&outcome);
  std::shared_ptr<const Plan> plan;
  if (captured && captured->computes) {
    if (Observer* observer = Observer::current()) observer->on_capture(*captured->graph, snapshot.references());
    plan = compiler_.compile(*captured->graph, std::move(captured->written), std::chrono::steady_clock::now() - start)
               .plan;
  }
  lock.lock();
  if (!captured) delimit(sequence, begin, begin + std::get<size_t>(outcome));
  if (captured && !plan && site_at(sequence, begin).region.get() == &region) leave_to_interpreter(sequence, begin);
  if (!plan) return nullptr;
  site_at(sequence, begin).shapes.note_plan(*plan, elements_in(snapshot));
  auto entry = std::make_shared<const Entry>(Entry{std::move(plan), std::move(captured->write_back)});
  remember(snapshot.key(), entry);
  return entry;
}

Regions::Outcome Regions::run_compiled(const Sequence& sequence, size_t begin, Frame& frame) {
  if (!(LocalKeys::current() - autograd_keys).empty() || Modes::current().is_cpu_autocast_enabled)
    return {sequence.instructions.size(), false};  // A mode must see each call.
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
    if (interpreted_ends_[sequence.instructions[begin].number] > 0) return {end, false};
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
      mark_volatile(sequence, begin, *too_large);
      continue;
    }
    if (std::ranges::any_of(snapshot.references(), needs_dispatch)) return {begin + 1, false};
    if (tape && continues_history(*tape, snapshot.references())) return {end, false};

    std::shared_ptr<const Entry> entry;
    if (const auto cached = plans_.find(snapshot.key()); cached != plans_.end()) {
      cached->second.last_use = ++clock_;
      entry = cached->second.entry;
      site.shapes.note_reuse();
    } else if (tape && !site.shapes.deserves_plan(Snapshot::KeyHash()(snapshot.key()), elements_in(snapshot))) {
      return {end, false};
    }
    lock.unlock();
    try {
      if (!entry) entry = make_entry(sequence, begin, *region, frame, snapshot, recording);
    } catch (const Error&) {
      return {end, false};  // The interpreter raises it again, after the writes that come before it.
    } catch (const NeedsData&) {
      return {end, false};  // Lowering has reached an operator whose kernel was replaced.
    }
    if (!entry) continue;

    boost::container::small_vector<const Tensor*, 12> tensors;
    for (const IValue& reference : snapshot.references()) {
      if (reference.is_tensor()) tensors.push_back(&reference.to_tensor());
    }
    for (const size_t written : tape ? entry->plan->written() : std::span<const size_t>())
      tape->copy_saved(*tensors[written]->storage());
    Plan::Results storages;
    if (!entry->plan->run({tensors.data(), tensors.size()}, storages)) return {end, false};
    entry->write_back.apply(snapshot.references(), storages, frame);
    for (const Register input : region->releases) frame.write(input, {});
    return {end, true};
  }
}

}  // namespace relight
