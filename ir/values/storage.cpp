#include "ir/values/storage.h"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <ranges>

#include "ir/budget.h"
#include "ir/geometry.h"
#include "ir/sizes/size_tape.h"
#include "ir/support/os.h"

namespace relight {
namespace {

constexpr int64_t small_bytes = 4096;
constexpr int64_t huge_page = int64_t{2} << 20;

}  // namespace

/// The memory of a stowable storage, or the means to fill it again.
class Storage::Stowage {
 public:
  explicit Stowage(std::shared_ptr<Storage> contents) : bytes_(contents->bytes()), contents_(std::move(contents)) {}

  /// Nobody can tell when an address is no longer used, so the memory stays from now on.
  std::byte* hold() {
    if (std::byte* const held = held_.load(std::memory_order_acquire)) return held;
    const std::scoped_lock lock(mutex_);
    contents_ = restored();
    parts_.clear();
    held_.store(contents_->data(), std::memory_order_release);
    return contents_->data();
  }

  std::shared_ptr<Storage> peek() {
    const std::scoped_lock lock(mutex_);
    return restored();
  }

  void stow(int64_t offset, int64_t bytes, Restorer restore) {
    const std::scoped_lock lock(mutex_);
    if (held_.load(std::memory_order_relaxed)) return;
    parts_[{offset, offset + bytes}] = std::move(restore);  // An older form of the same bytes can now be freed.
    int64_t covered = 0;
    for (const auto& [begin, end] : std::views::keys(parts_))
      covered = begin <= covered ? std::max(covered, end) : covered;
    if (covered == bytes_ && contents_) peeked_ = std::exchange(contents_, nullptr);
  }

 private:
  std::shared_ptr<Storage> restored() {
    if (std::shared_ptr<Storage> present = contents_ ? contents_ : peeked_.lock()) return present;
    // No budget pays for this, since the caller may be a kernel that must not be interrupted.
    std::shared_ptr<Storage> fresh = allocate(bytes_, nullptr);
    for (const auto& [range, restore] : parts_) restore(fresh->data() + range.first);
    peeked_ = fresh;
    return fresh;
  }

  int64_t bytes_;
  std::mutex mutex_;
  std::atomic<std::byte*> held_ = nullptr;
  std::shared_ptr<Storage> contents_;
  std::weak_ptr<Storage> peeked_;
  /// The key is a part's first byte and the one after its last.
  std::map<std::pair<int64_t, int64_t>, Restorer> parts_;
};

/// A variable number, which is written to memory when someone first needs it there.
struct Storage::Number {
  std::byte* pin() {
    if (value) value->store(element.data(), dtype);
    value.reset();
    return element.data();
  }

  std::optional<Scalar> value;
  DType dtype;
  alignas(Complex) std::array<std::byte, sizeof(Complex)> element{};
};

std::shared_ptr<Storage> Storage::allocate(int64_t bytes) { return allocate(bytes, BudgetScope::charge_memory(bytes)); }

std::shared_ptr<Storage> Storage::allocate(int64_t bytes, std::shared_ptr<void> charge) {
  if (bytes >= 0 && bytes <= small_bytes && !charge) {
    // Aligned by hand, since the allocator's fast path serves no such alignment.
    const auto memory = std::make_shared_for_overwrite<std::byte[]>(bytes + alignment);
    return std::make_shared<Storage>(memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) % alignment), bytes,
                                     memory);
  }
  const bool is_huge = bytes >= huge_page;
  void* memory = nullptr;
  check(posix_memalign(&memory, is_huge ? huge_page : alignment, std::max<int64_t>(bytes, 1)) == 0,
        "out of memory: cannot allocate {} bytes", bytes);
  auto* const data = static_cast<std::byte*>(memory);
  if (is_huge) os::prefer_huge_pages(data, bytes);
  const auto release = [charge = std::move(charge)](void* block) { std::free(block); };
  return std::make_shared<Storage>(data, bytes, std::shared_ptr<void>(memory, release));
}

std::shared_ptr<Storage> Storage::without_data(Size bytes) {
  // A plug-in may keep a tensor that it was shown under capture, and its sizes must not dangle then.
  auto storage = std::make_shared<Storage>(nullptr, 0, bytes.tape() ? bytes.tape()->shared_from_this() : nullptr);
  storage->bytes_ = bytes;
  storage->has_data_ = false;
  return storage;
}

std::shared_ptr<Storage> Storage::holding(const Scalar& number, DType dtype) {
  if (!number.is_variable()) {
    std::shared_ptr<Storage> storage = allocate(size_of(dtype));
    number.store(storage->data(), dtype);
    return storage;
  }
  const auto held = std::make_shared<Number>(Number{number.converted(dtype), dtype});
  auto storage = std::make_shared<Storage>(nullptr, size_of(dtype), held);
  storage->number_ = held;
  return storage;
}

const Scalar* Storage::variable_number(DType dtype) const {
  if (!number_ || number_->dtype != dtype) return nullptr;
  const std::optional<Scalar>& value = number_->value;
  return value && value->is_variable() ? &*value : nullptr;
}

void Storage::refuse_host_access() const {
  fail(ErrorKind::Unsupported, "a tensor on {} cannot be read on the CPU", device_);
}

std::shared_ptr<Storage> Storage::stowable(std::shared_ptr<Storage> contents) {
  auto storage = std::make_shared<Storage>(nullptr, contents->bytes(), nullptr);
  storage->stowage_ = std::make_shared<Stowage>(std::move(contents));
  return storage;
}

std::byte* Storage::find_address() const {
  if (!has_data_) throw NeedsData("its C++ code reads the elements of a tensor");
  if (number_) return number_->pin();
  return stowage_ ? stowage_->hold() : nullptr;
}

void Storage::stow(int64_t offset, int64_t bytes, Restorer restore) const {
  if (stowage_) stowage_->stow(offset, bytes, std::move(restore));
}

std::shared_ptr<Storage> peek(const std::shared_ptr<Storage>& storage) {
  return storage->stowage_ ? storage->stowage_->peek() : storage;
}

}  // namespace relight
