#include "backends/cpu/kernels/sharing/weight_sharing.h"

#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "backends/cpu/kernels/sharing/file_board.h"

namespace relight::cpu {
namespace {

/// A smaller weight is not worth a mapping of its own.
constexpr int64_t least_weight_bytes = int64_t{64} << 10;
constexpr int64_t least_total_bytes = int64_t{4} << 20;
/// Weights are divided among several files, since those of one are in memory twice while it is written. But each
/// takes a descriptor.
constexpr int64_t usual_file_bytes = int64_t{16} << 20;
constexpr int64_t most_files = 16;
/// It comes after all code, and leaves the processors to the call that has packed the weights.
constexpr double urgency = -1;
constexpr std::chrono::milliseconds delay{500};

/// What lies behind a storage that can be shared, and is that storage's deleter.
struct Pages {
  void operator()(const Storage* storage) {
    delete storage;
    // The allocator must get back the kind of memory that it gave, or else nothing.
    if (file && !os::map_fresh(whole)) std::ignore = new std::shared_ptr(block);
    block.reset();
    file.reset();
  }

  std::shared_ptr<Storage> block;
  std::span<std::byte> whole;  ///< The pages that the weight fills.
  bool is_added = false;
  std::shared_ptr<const os::MemoryFile> file;
};

Pages* pages_of(const std::shared_ptr<Storage>& storage) { return std::get_deleter<Pages>(storage); }

int64_t alignment_for(int64_t bytes) { return bytes >= os::huge_page_bytes ? os::huge_page_bytes : os::page_bytes(); }

/// Some weights, and their places in one file.
class Bundle {
 public:
  explicit Bundle(const std::vector<std::weak_ptr<Storage>>& weights) {
    int64_t end = 0;
    for (const std::weak_ptr<Storage>& weight : weights) {
      std::shared_ptr<Storage> storage = weight.lock();
      if (!storage) continue;
      Pages& pages = *pages_of(storage);
      const int64_t offset = round_up(end, alignment_for(std::ssize(pages.whole)));
      end = offset + std::ssize(pages.whole);
      parts_.push_back({std::move(storage), pages, offset});
    }
  }

  void share(const std::filesystem::path& board) const {
    if (parts_.empty()) return;
    const std::string name = hashed_name();
    std::optional<os::MemoryFile> found = find_or_post(board, name, [&] { return write(name); });
    if (!found) return;
    const auto file = std::make_shared<const os::MemoryFile>(std::move(*found));
    for (const auto& [storage, pages, offset] : parts_) {
      if (file->map_over_equal(pages.whole, offset)) pages.file = file;
    }
  }

 private:
  struct Part {
    std::shared_ptr<Storage> storage;
    Pages& pages;
    int64_t offset;
  };

  std::string hashed_name() const {
    const auto hash = [](std::span<const std::byte> bytes) {
      return llvm::xxh3_64bits({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
    };
    std::vector<uint64_t> hashes;
    for (const Part& part : parts_) hashes.push_back(hash(part.pages.whole));
    return fmt::format("relight-weights-{:016x}", hash(std::as_bytes(std::span(hashes))));
  }

  std::optional<os::MemoryFile> write(const std::string& name) const {
    std::optional<os::MemoryFile> file = os::MemoryFile::create(name);
    const auto write_part = [&](const Part& part) { return file->write(part.offset, part.pages.whole); };
    return file && std::ranges::all_of(parts_, write_part) && file->seal() ? std::move(file) : std::nullopt;
  }

  std::vector<Part> parts_;
};

bool is_enabled() {
  const char* const choice = std::getenv("RELIGHT_SHARE_WEIGHTS");
  return !choice || std::string_view(choice) != "0";
}

}  // namespace

Tensor WeightSharing::allocate(DType dtype, const Dims& sizes) {
  const int64_t bytes = numel(sizes) * size_of(dtype);
  if (bytes < least_weight_bytes) return Tensor::empty(dtype, sizes);
  // A large block starts at a huge page anyway.
  const int64_t page = os::page_bytes();
  const std::shared_ptr<Storage> block = Storage::allocate(bytes + page);
  std::byte* const first = block->data() + (-reinterpret_cast<uintptr_t>(block->data()) % page);
  const std::shared_ptr<Storage> storage(new Storage(first, bytes, block),
                                         Pages{block, {first, static_cast<size_t>(bytes / page * page)}});
  return {storage, dtype, Geometry::contiguous(sizes)};
}

void WeightSharing::add(std::span<const KernelCall> calls) {
  if (!is_enabled()) return;
  const std::scoped_lock lock(mutex_);
  for (const KernelCall& call : calls) {
    for (const KernelCall::Operand& operand : call.operands) {
      if (operand.tensor.defined()) note(operand.tensor);
    }
  }
  if (waiting_bytes_ >= least_total_bytes) submit();
}

void WeightSharing::note(const Tensor& constant) {
  const std::shared_ptr<Storage> storage = peek(constant.storage());
  Pages* const pages = pages_of(storage);
  if (!pages || std::exchange(pages->is_added, true)) return;
  waiting_.push_back({storage, std::ssize(pages->whole)});
  waiting_bytes_ += std::ssize(pages->whole);
}

void WeightSharing::submit() {
  // The environment is read here, since the program may change it while a job runs.
  const std::filesystem::path board = default_board();
  const int64_t file_bytes = std::max(usual_file_bytes, std::exchange(waiting_bytes_, 0) / most_files);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    std::vector<std::weak_ptr<Storage>> weights;
    for (int64_t bytes = 0; next != waiting_.end() && bytes < file_bytes; ++next) {
      weights.push_back(next->storage);
      bytes += next->bytes;
    }
    backlog_.add(urgency, [board, weights = std::move(weights)] { Bundle(weights).share(board); }, delay);
  }
  waiting_.clear();
}

}  // namespace relight::cpu
