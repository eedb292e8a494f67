#include "runtime/plan/workspace.h"

#include <algorithm>

#include "ir/support/os.h"

namespace relight {
namespace {

/// A call needs an arena if it uses at least this part of it, or if the arena is small.
constexpr int64_t most_excess = 4;
constexpr int64_t negligible_bytes = int64_t{4} << 20;
/// Touching the pages of a new arena costs less than the call that fills it, so this bounds the loss to a small part.
constexpr int64_t most_unneeded_calls = 256;

std::pair<std::string, std::vector<int64_t>> key_of(const Tensor& source, const std::string& format) {
  std::vector<int64_t> view{reinterpret_cast<intptr_t>(source.storage().get()), source.offset(),
                            static_cast<int64_t>(source.dtype())};
  view.insert(view.end(), source.sizes().begin(), source.sizes().end());
  view.insert(view.end(), source.strides().begin(), source.strides().end());
  return {format, std::move(view)};
}

}  // namespace

Workspace::Workspace(int threads) : threads_(threads > 0 ? threads : os::available_processors()) {}

Workspace::Arena::Arena(Workspace& owner, int64_t bytes) : owner_(owner) {
  Pooled unused;  // It is freed outside the lock.
  std::unique_lock lock(owner_.arena_mutex_);
  const int64_t now = ++owner_.calls_;
  std::vector<Pooled>& idle = owner_.idle_arenas_;
  if (!idle.empty() && now - idle.front().last_needed > most_unneeded_calls) {
    unused = std::move(idle.front());
    idle.erase(idle.begin());
  }
  if (!idle.empty()) {
    memory_ = std::move(idle.back());
    idle.pop_back();
  }
  lock.unlock();

  std::shared_ptr<Storage>& storage = memory_.storage;
  if (!storage || storage->bytes() < bytes) {
    // Pages that are never touched cost nothing, and room to grow spares slightly larger inputs a new arena.
    const int64_t room = storage ? bytes / 2 : 0;
    storage.reset();
    storage = Storage::allocate(bytes + room);
  }
  if (storage->bytes() <= std::max(bytes * most_excess, negligible_bytes)) memory_.last_needed = now;
}

Workspace::Arena::~Arena() {
  const std::scoped_lock lock(owner_.arena_mutex_);
  owner_.idle_arenas_.push_back(std::move(memory_));
}

Tensor Workspace::converted(const Tensor& source, const std::string& format, const WeightConverter& convert) {
  if (!source.storage()->is_frozen) return convert(source.with({}));
  const auto key = key_of(source, format);
  const std::scoped_lock lock(conversion_mutex_);
  if (const auto known = conversions_.find(key); known != conversions_.end()) {
    if (auto storage = known->second.storage.lock())
      return {std::move(storage), known->second.dtype, known->second.geometry};
  }
  // What is made here outlives the capture, so it must hold none of its sizes.
  Tensor result = convert(source.with({}).peeked()).with({});
  if (result.is_on_host()) result = Tensor(Storage::stowable(result.storage()), result.dtype(), result.geometry());
  result.storage()->is_frozen = true;
  std::erase_if(conversions_, [](const auto& entry) { return entry.second.storage.expired(); });
  conversions_[key] = {source.storage(), result.storage(), result.dim() == 0 ? result.storage() : nullptr,
                       result.dtype(), result.geometry()};
  return result;
}

bool Workspace::has_converted(const Tensor& source, const std::string& format) {
  const std::scoped_lock lock(conversion_mutex_);
  const auto known = conversions_.find(key_of(source, format));
  return known != conversions_.end() && !known->second.storage.expired();
}

}  // namespace relight
