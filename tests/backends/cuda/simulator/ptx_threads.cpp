#include <algorithm>
#include <cstring>

#include "tests/backends/cuda/simulator/ptx_memory.h"

namespace simulator {
namespace {

using Kind = Instruction::Kind;

constexpr LaneMask all_lanes = ~LaneMask{0};

/// The threads of a warp take each instruction together. Where they branch apart, those that are behind go first, so
/// that they meet again as early as they can.
class Warp {
 public:
  Warp(const Kernel& kernel, std::span<const uint64_t> values, Memory& memory) : kernel_(kernel), memory_(memory) {
    registers_.reserve(values.size());
    for (const uint64_t value : values) registers_.emplace_back().fill(value);
  }

  void start(unsigned block, unsigned first_thread) {
    first_thread_ = first_thread;
    registers_[kernel_.block_register].fill(block);
    for (unsigned lane = 0; lane < warp_size; ++lane) registers_[kernel_.thread_register][lane] = first_thread + lane;
    groups_ = {{kernel_.instructions.data(), all_lanes}};
  }

  /// Runs past the next barrier and returns true, or else to the end.
  bool run() {
    while (!groups_.empty()) {
      const auto behind = std::ranges::min_element(
          groups_, {}, [](const Group& group) { return std::pair(must_wait(group), group.next->rank); });
      require(!must_wait(*behind), "only a part of a warp reaches a shuffle, a barrier or a matrix instruction");
      const Group group = *behind;
      groups_.erase(behind);
      if (advance(group)) return true;
    }
    require(copies_.empty(), "a thread ends before its asynchronous copies");
    return false;
  }

 private:
  /// The threads that are at one instruction.
  struct Group {
    const Instruction* next;
    LaneMask lanes;
  };

  /// A `cp.async` that has read its source, and has not been waited for.
  struct Copy {
    Request destination;
    std::array<std::array<std::byte, 16>, warp_size> contents;
  };

  static bool must_wait(const Group& group) { return group.next->needs_whole_warp() && group.lanes != all_lanes; }

  void add_group(const Instruction* next, LaneMask lanes) {
    if (lanes == 0) return;
    const auto same = std::ranges::find(groups_, next, &Group::next);
    if (same == groups_.end()) return groups_.push_back({next, lanes});
    same->lanes |= lanes;
  }

  /// Runs until the group branches, ends, or may meet another. Returns whether it has passed a barrier.
  bool advance(Group group) {
    do {
      const Instruction& instruction = *group.next++;
      const LaneMask lanes = group.lanes & enabled_by(instruction);
      if (lanes == 0) continue;
      require(!must_wait({&instruction, lanes}), "a guard keeps a part of a warp from an instruction that needs all");
      if (instruction.kind == Kind::Branch) add_group(&kernel_.instructions[instruction.target], lanes);
      if (instruction.kind == Kind::Branch || instruction.kind == Kind::Return) {
        group.lanes &= ~lanes;
        break;
      }
      if (instruction.kind == Kind::Barrier) {
        add_group(group.next, group.lanes);
        return true;
      }
      execute(instruction, lanes);
    } while (!group.next->is_target && !must_wait(group));
    add_group(group.next, group.lanes);
    return false;
  }

  LaneMask enabled_by(const Instruction& instruction) const {
    if (instruction.guard < 0) return all_lanes;
    LaneMask holds = 0;
    for (int lane = 0; lane < warp_size; ++lane) holds |= (registers_[instruction.guard][lane] & 1) << lane;
    return instruction.runs_if ? holds : ~holds;
  }

  void execute(const Instruction& instruction, LaneMask lanes) {
    const auto operand = [&](size_t index) -> const Lanes& { return registers_[instruction.operands[index]]; };
    switch (instruction.kind) {
      case Kind::Compute:
        return set(instruction.results[0], instruction.operation(operand(0), operand(1), operand(2), operand(3)),
                   lanes);
      case Kind::Pack: return pack(instruction, lanes);
      case Kind::Unpack: return unpack(instruction, lanes);
      case Kind::Load: return load(instruction, lanes);
      case Kind::Store: return store(instruction, lanes);
      case Kind::Atomic: return update(instruction, lanes);
      case Kind::StartCopy: return start_copy(instruction, lanes);
      case Kind::FinishCopies: return finish_copies(lanes);
      case Kind::Shuffle: return shuffle(instruction);
      case Kind::LoadMatrices: return load_matrices(instruction);
      default: return multiply(instruction);
    }
  }

  void set(int result, const Lanes& values, LaneMask lanes = all_lanes) {
    if (lanes == all_lanes) {
      registers_[result] = values;
    } else {
      for_each_lane(lanes, [&](int lane) { registers_[result][lane] = values[lane]; });
    }
  }

  void pack(const Instruction& instruction, LaneMask lanes) {
    const int bits = instruction.type.bits / static_cast<int>(instruction.operands.size());
    Lanes whole{};
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      for (int lane = 0; lane < warp_size; ++lane)
        whole[lane] |= extended(registers_[instruction.operands[i]][lane], {.bits = bits}) << (i * bits);
    }
    set(instruction.results[0], whole, lanes);
  }

  void unpack(const Instruction& instruction, LaneMask lanes) {
    const size_t bits = instruction.type.bits / instruction.results.size();
    Lanes rest = registers_[instruction.operands[0]];
    for (const int result : instruction.results) {
      set(result, rest, lanes);
      for (uint64_t& word : rest) word >>= bits;
    }
  }

  Request request(const Instruction::Location& location, LaneMask lanes, size_t bytes, bool writes) const {
    Request made{registers_[location.base], lanes, bytes, writes, first_thread_};
    for (Address& address : made.addresses) address += location.displacement;
    return made;
  }

  static uint64_t read(const std::byte* place, Type type) {
    uint64_t value = 0;
    if (type.bits == 32) {  // The usual width, for which this is no call.
      std::memcpy(&value, place, 4);
    } else {
      std::memcpy(&value, place, type.bits / 8);
    }
    return extended(value, type);
  }

  void load(const Instruction& instruction, LaneMask lanes) {
    const size_t width = instruction.type.bits / 8;
    const Places places =
        memory_.access(request(instruction.location, lanes, width * instruction.results.size(), false));
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      Lanes& result = registers_[instruction.results[i]];
      for_each_lane(lanes, [&](int lane) { result[lane] = read(places[lane] + (i * width), instruction.type); });
    }
  }

  void store(const Instruction& instruction, LaneMask lanes) {
    const size_t width = instruction.type.bits / 8;
    const Places places =
        memory_.access(request(instruction.location, lanes, width * instruction.operands.size(), true));
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const Lanes& values = registers_[instruction.operands[i]];
      for_each_lane(lanes, [&](int lane) { std::memcpy(places[lane] + (i * width), &values[lane], width); });
    }
  }

  void update(const Instruction& instruction, LaneMask lanes) {
    Request made = request(instruction.location, lanes, instruction.type.bits / 8, true);
    // Like reads, atomic updates of shared memory do not race with each other.
    made.writes = !Memory::is_shared(made.addresses[std::countr_zero(lanes)]);
    const Places places = memory_.access(made);
    for_each_lane(lanes, [&](int lane) {
      const auto operand = [&](size_t index) { return registers_[instruction.operands[index]][lane]; };
      const uint64_t old = read(places[lane], instruction.type);
      const uint64_t value = instruction.operation(old, operand(0), operand(1), 0);
      std::memcpy(places[lane], &value, made.bytes);
      registers_[instruction.results[0]][lane] = old;
    });
  }

  /// The destination holds rubbish until the copy is waited for.
  void start_copy(const Instruction& instruction, LaneMask lanes) {
    const size_t bytes = registers_[instruction.operands.front()][0];
    const Lanes& source_bytes = registers_[instruction.operands.back()];
    LaneMask readers = 0;
    for_each_lane(lanes, [&](int lane) { readers |= static_cast<uint32_t>(source_bytes[lane]) > 0 ? 1U << lane : 0; });
    const Places sources = memory_.access(request(instruction.source, readers, bytes, false));
    Copy& copy = copies_.emplace_back(Copy{request(instruction.location, lanes, bytes, true), {}});
    for_each_lane(readers, [&](int lane) {
      const auto count = static_cast<uint32_t>(source_bytes[lane]);
      require(count <= bytes, "a copy of {} bytes reads {}", bytes, count);
      std::memcpy(copy.contents[lane].data(), sources[lane], count);
    });
    const Places places = memory_.access(copy.destination);
    for_each_lane(lanes, [&](int lane) { std::memset(places[lane], 0xFF, bytes); });
  }

  void finish_copies(LaneMask lanes) {
    for (Copy& copy : copies_) {
      Request due = copy.destination;
      due.lanes &= lanes;
      const Places places = memory_.access(due);
      for_each_lane(due.lanes, [&](int lane) { std::memcpy(places[lane], copy.contents[lane].data(), due.bytes); });
      copy.destination.lanes &= ~lanes;
    }
    std::erase_if(copies_, [](const Copy& copy) { return copy.destination.lanes == 0; });
  }

  void shuffle(const Instruction& instruction) {
    const Lanes offered = registers_[instruction.operands[0]];
    for (int lane = 0; lane < warp_size; ++lane)
      registers_[instruction.results[0]][lane] = offered[registers_[instruction.operands[1]][lane] % warp_size];
  }

  /// Each eight threads give the rows of one matrix.
  void load_matrices(const Instruction& instruction) {
    constexpr size_t rows = 8;
    constexpr size_t row_bytes = 16;
    const auto givers = static_cast<LaneMask>((uint64_t{1} << (rows * instruction.results.size())) - 1);
    const Places places = memory_.access(request(instruction.location, givers, row_bytes, false));
    for (size_t i = 0; i < instruction.results.size(); ++i)
      set(instruction.results[i],
          load_matrix(std::span(places).subspan(i * rows).first<rows>(), instruction.transposes));
  }

  void multiply(const Instruction& instruction) {
    std::array<const Lanes*, 10> operands{};
    for (size_t i = 0; i < instruction.operands.size(); ++i) operands.at(i) = &registers_[instruction.operands[i]];
    const auto sums = multiply_matrices(instruction.factor, std::span(operands).first(instruction.operands.size()));
    for (size_t i = 0; i < sums.size(); ++i) set(instruction.results[i], sums[i]);
  }

  const Kernel& kernel_;
  Memory& memory_;
  std::vector<Lanes> registers_;
  unsigned first_thread_ = 0;
  std::vector<Group> groups_;
  std::vector<Copy> copies_;
};

void run_together(std::span<Warp> warps, Memory& memory) {
  while (true) {
    size_t at_barrier = 0;
    for (Warp& warp : warps) at_barrier += warp.run() ? 1 : 0;
    if (at_barrier == 0) return;
    require(at_barrier == warps.size(), "only a part of a block reaches a barrier");
    memory.pass_barrier();
  }
}

}  // namespace

Traffic Kernel::run(std::span<const uint64_t> arguments, unsigned blocks, unsigned threads) const {
  require(blocks > 0 && threads % warp_size == 0, "{} blocks of {} threads are not simulated", blocks, threads);
  std::vector<uint64_t> values = initial_registers;
  for (size_t i = 0; i < parameters.size(); ++i) values[parameters[i]] = arguments[i];
  for (size_t i = 0; i < shared.size(); ++i) values[shared[i].first] = Memory::shared_address(i);
  Memory memory(*this);
  // Without barriers, the warps can take turns with one set of registers, which then stays in the host's cache.
  const bool has_barrier = std::ranges::count(instructions, Kind::Barrier, &Instruction::kind) > 0;
  std::vector<Warp> warps(has_barrier ? threads / warp_size : 1, Warp(*this, values, memory));

  // The last block and the last warp go first, so that code which takes their order for granted shows it.
  for (unsigned block = blocks; block-- > 0;) {
    memory.start_block();
    for (unsigned first_thread = threads; first_thread > 0;) {
      for (Warp& warp : warps) warp.start(block, first_thread -= warp_size);
      run_together(warps, memory);
    }
  }
  return memory.traffic();
}

}  // namespace simulator
