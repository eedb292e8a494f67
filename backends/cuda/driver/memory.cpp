#include "backends/cuda/driver/memory.h"

#include <algorithm>

#include "ir/budget.h"

namespace relight::cuda {
namespace {

/// Freed memory is kept for the next call, up to this share of the GPU's.
constexpr size_t kept_share = 4;

}  // namespace

struct Memory::Usage {
  template <class Visit>
  void for_each_pending(Visit visit) const {
    if (writer.is_pending()) visit(writer);
    for (const Queue::Mark& reader : readers) {
      if (reader.is_pending()) visit(reader);
    }
  }

  Queue::Mark writer;
  boost::container::small_vector<Queue::Mark, 2> readers;  ///< They have all waited for the writer.
  boost::container::small_vector<Handle, 1> consumers;     ///< The streams on which it was handed out.
};

/// As the deleter of a storage, it leads from that to its usage.
struct Memory::Tracker {
  void operator()(const Storage* storage) const { delete storage; }

  Usage* usage;
};

struct Memory::Block {
  std::byte* address;
  Usage usage;
  std::shared_ptr<void> charge;
};

Memory::Memory(Gpu& gpu, int handle) : gpu_(gpu) {
  const Driver& driver = gpu.driver();
  size_t total = 0;
  driver.total_memory(&total, handle);
  uint64_t kept = total / kept_share;
  kept_bytes_ = static_cast<int64_t>(kept);
  int has_pools = 0;
  driver.device_attribute(&has_pools, Driver::supports_pools, handle);
  if (has_pools == 0) return;
  const Driver::PoolProperties properties{.device = handle};
  driver.create_pool(&pool_, &properties);
  driver.set_pool_attribute(pool_, Driver::release_threshold, &kept);
}

Memory::Usage* Memory::usage_of(const std::shared_ptr<Storage>& storage) {
  const Tracker* const tracker = std::get_deleter<Tracker>(storage);
  return tracker ? tracker->usage : nullptr;
}

std::shared_ptr<Storage> Memory::tracked(std::byte* data, int64_t bytes, std::shared_ptr<void> owner,
                                         Usage& usage) const {
  return {new Storage(data, bytes, std::move(owner), gpu_.device()), Tracker{&usage}};
}

std::byte* Memory::try_allocate(const Queue& queue, size_t bytes) const {
  const Driver& driver = gpu_.driver();
  std::byte* address = nullptr;
  const int status = pool_ ? driver.allocate_from_pool.status(&address, bytes, pool_, queue.stream())
                           : driver.allocate.status(&address, bytes);
  if (status == Driver::out_of_memory) return nullptr;
  pool_ ? driver.allocate_from_pool.require(status) : driver.allocate.require(status);
  return address;
}

std::shared_ptr<Storage> Memory::allocate(const Queue& queue, int64_t bytes) {
  constexpr int64_t granule = 256;
  std::shared_ptr<void> charge = BudgetScope::charge_memory(bytes);
  release_postponed();
  const auto size = static_cast<size_t>(round_up(std::max<int64_t>(bytes, 1), granule));
  std::byte* address = try_allocate(queue, size);
  if (!address) {
    gpu_.free_spare_memory();
    address = try_allocate(queue, size);
  }
  check(address != nullptr, "out of memory on {}: cannot allocate {} bytes", gpu_.device(), bytes);
  const std::shared_ptr<Block> block(new Block{address, {queue.mark()}, std::move(charge)},
                                     [this](Block* spent) { release(spent); });
  return tracked(address, bytes, block, block->usage);
}

std::shared_ptr<Storage> Memory::adopt(const Queue& queue, std::byte* data, int64_t bytes,
                                       std::shared_ptr<void> owner) {
  const auto give_back = [this, home = queue.stream(), owner = std::move(owner)](const Usage* usage) {
    usage->for_each_pending([&](const Queue::Mark& work) {
      if (work.stream == home) return;
      const Gpu::Scope scope(gpu_);
      gpu_.driver().synchronize_event.status(work.event());
    });
    delete usage;
  };
  const std::shared_ptr<Usage> usage(new Usage{queue.mark()}, give_back);
  return tracked(data, bytes, usage, *usage);
}

void Memory::will_read(const Queue& queue, const std::shared_ptr<Storage>& storage) {
  Usage* const usage = usage_of(storage);
  if (!usage) return;
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(usage->readers, &queue, &Queue::Mark::queue);
  if (known != usage->readers.end()) {
    *known = queue.mark();
    return;
  }
  queue.follow(usage->writer);
  usage->readers.push_back(queue.mark());
}

void Memory::will_write(const Queue& queue, const std::shared_ptr<Storage>& storage) {
  storage->is_dirty = true;
  Usage* const usage = usage_of(storage);
  if (!usage) return;
  const std::scoped_lock lock(mutex_);
  usage->for_each_pending([&](const Queue::Mark& work) { queue.follow(work); });
  usage->writer = queue.mark();
  usage->readers.clear();
}

void Memory::hand_out(const Queue& queue, const std::shared_ptr<Storage>& storage) {
  Usage* const usage = usage_of(storage);
  if (!usage) return;
  will_read(queue, storage);
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(usage->consumers, queue.stream()) == 0) usage->consumers.push_back(queue.stream());
}

void Memory::release(Block* block) noexcept {
  if (NvidiaLibrary::is_forked()) return;
  try {
    const Gpu::Scope scope(gpu_);
    if (std::ranges::any_of(block->usage.consumers, [&](Handle stream) { return gpu_.is_capturing(stream); })) {
      const std::scoped_lock lock(mutex_);
      postponed_.push_back(block);
      return;
    }
    free(*block);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the driver has gone or has failed for good, with all of its memory.
  }
  delete block;
}

void Memory::free(const Block& block) const {
  const Driver& driver = gpu_.driver();
  // Memory that is freed on the stream that needs the next can be used again at once.
  const Queue* const queue = Queue::current(gpu_);
  const auto& consumers = block.usage.consumers;
  Handle stream = queue ? queue->stream() : block.usage.writer.queue->own_stream();
  if (!consumers.empty()) stream = consumers.back();

  for (Handle consumer : consumers) {
    if (consumer == stream) continue;
    const OwnedHandle event = Driver::own(driver.create_event, driver.destroy_event, Driver::without_timing);
    driver.record_event(event.get(), consumer);
    driver.wait_for_event(stream, event.get(), 0);
  }
  block.usage.for_each_pending([&](const Queue::Mark& work) {
    if (work.queue == queue && stream == queue->stream()) return;
    if (work.queue == queue) driver.record_event(work.event(), queue->stream());  // Its lease has not ended.
    driver.wait_for_event(stream, work.event(), 0);
  });
  if (pool_) {
    driver.free_to_pool(block.address, stream);
  } else {
    driver.synchronize_stream(stream);
    driver.free(block.address);
  }
}

void Memory::release_postponed() {
  std::unique_lock lock(mutex_);
  const std::vector<Block*> blocks = std::exchange(postponed_, {});
  lock.unlock();
  for (Block* block : blocks) release(block);
}

}  // namespace relight::cuda
