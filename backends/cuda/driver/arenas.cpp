#include "backends/cuda/driver/arenas.h"

#include "backends/cuda/driver/memory.h"

namespace relight::cuda {

Arenas::Loan::~Loan() {
  if (arena_) arenas_.keep({model_, queue_}, std::move(arena_));
}

std::byte* Arenas::Loan::take(const Queue& queue, int64_t bytes) {
  Memory& memory = queue.gpu().memory();
  queue_ = &queue;
  arena_ = arenas_.remove({model_, queue_});
  if (arena_ && arena_->bytes() < bytes) arena_.reset();
  if (!arena_) arena_ = memory.allocate(queue, bytes);
  memory.will_write(queue, arena_);
  return arena_->address();
}

std::shared_ptr<Storage> Arenas::remove(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = idle_.extract(key);
  return found ? found.mapped() : nullptr;
}

void Arenas::keep(const Key& key, std::shared_ptr<Storage> arena) {
  const std::scoped_lock lock(mutex_);
  idle_[key] = std::move(arena);
  int64_t bytes = 0;
  for (const auto& [owner, each] : idle_) bytes += each->bytes();
  if (bytes > most_bytes_) idle_.clear();
}

void Arenas::drop(const void* model) {
  if (NvidiaLibrary::is_forked()) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(idle_, [&](const auto& entry) { return !model || entry.first.first == model; });
}

}  // namespace relight::cuda
