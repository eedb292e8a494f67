#include "tests/backends/cuda/simulator/ptx_memory.h"

#include <algorithm>

namespace simulator {
namespace {

constexpr size_t sector_bytes = 32;
constexpr size_t banks = 32;
constexpr size_t bank_bytes = 4;

/// The different pieces of `bytes` bytes in which these threads' addresses lie, by their numbers.
std::span<uint64_t> pieces_of(const Lanes& addresses, LaneMask lanes, size_t bytes, Lanes& room) {
  auto* end = room.data();
  for_each_lane(lanes, [&](int lane) { *end++ = addresses[lane] >> std::countr_zero(bytes); });
  if (!std::is_sorted(room.data(), end)) std::sort(room.data(), end);
  return {room.data(), std::unique(room.data(), end)};
}

/// Shared memory serves at once as many threads as could fill its banks, unless they ask one bank for different words.
int64_t bank_conflicts_of(const Request& request) {
  const size_t width = std::max(request.bytes, bank_bytes);
  const size_t together = banks * bank_bytes / width;
  int64_t conflicts = 0;
  for (size_t first = 0; first < warp_size; first += together) {
    const auto phase = static_cast<LaneMask>(((uint64_t{1} << together) - 1) << first);
    Lanes room;
    std::array<int, banks> turns{};
    for (const uint64_t piece : pieces_of(request.addresses, request.lanes & phase, width, room))
      ++turns[piece % together];
    conflicts += std::max(std::ranges::max(turns) - 1, 0);
  }
  return conflicts;
}

}  // namespace

Memory::Memory(const Kernel& kernel) {
  for (const auto& [address, bytes] : kernel.shared)
    arrays_.push_back({std::vector<std::byte>(bytes), std::vector<Stamp>(bytes), std::vector<Stamp>(bytes)});
}

void Memory::start_block() {
  for (SharedArray& array : arrays_) std::ranges::fill(array.bytes, std::byte{0xFF});
  ++epoch_;
}

Places Memory::access(const Request& request) {
  if (request.lanes == 0) return {};
  for_each_lane(request.lanes, [&](int lane) {
    const Address address = request.addresses[lane];
    require((address & (request.bytes - 1)) == 0, "{:#x} is not aligned to {} bytes", address, request.bytes);
  });
  return is_shared(request.addresses[std::countr_zero(request.lanes)]) ? access_shared(request)
                                                                       : access_global(request);
}

Places Memory::access_global(const Request& request) {
  Places places{};
  for_each_lane(request.lanes, [&](int lane) { places[lane] = resolve(request.addresses[lane], request.bytes); });
  Lanes room;
  const int64_t sectors = std::ssize(pieces_of(request.addresses, request.lanes, sector_bytes, room));
  const size_t bytes = std::popcount(request.lanes) * request.bytes;
  const auto fewest_sectors = static_cast<int64_t>((bytes + sector_bytes - 1) / sector_bytes);
  ++traffic_.requests;
  traffic_.sectors += sectors;
  traffic_.uncoalesced += sectors > 2 * fewest_sectors ? 1 : 0;
  (request.writes ? traffic_.bytes_written : traffic_.bytes_read) += static_cast<int64_t>(bytes);
  return places;
}

Places Memory::access_shared(const Request& request) {
  Places places{};
  for_each_lane(request.lanes, [&](int lane) {
    const Address address = request.addresses[lane];
    const size_t index = (address >> offset_bits) - 1;
    const size_t offset = address - shared_address(index);
    require(index < arrays_.size() && offset + request.bytes <= arrays_[index].bytes.size(),
            "{} bytes at {:#x} lie in no allocation", request.bytes, address);
    check_order(arrays_[index], offset, request, request.first_thread + lane);
    places[lane] = &arrays_[index].bytes[offset];
  });
  traffic_.bank_conflicts += bank_conflicts_of(request);
  return places;
}

void Memory::check_order(SharedArray& array, size_t offset, const Request& request, unsigned thread) const {
  constexpr int thread_bits = 11;
  constexpr Stamp several_threads = (1 << thread_bits) - 1;
  const Stamp start = epoch_ << thread_bits;
  const Stamp own = start | thread;
  const auto is_foreign = [&](Stamp stamp) { return stamp >= start && stamp != own; };
  bool races = false;
  for (size_t byte = offset; byte < offset + request.bytes; ++byte) {
    Stamp& write = array.writes[byte];
    Stamp& read = array.reads[byte];
    races |= is_foreign(write) || (request.writes && is_foreign(read));
    if (request.writes) {
      write = own;
    } else {
      read = is_foreign(read) ? start | several_threads : own;
    }
  }
  require(!races, "thread {} races with another for byte {} of shared memory: a barrier is missing", thread, offset);
}

}  // namespace simulator
