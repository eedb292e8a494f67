#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "tests/backends/cuda/simulator/ptx.h"

namespace simulator {
namespace {

using Kind = Instruction::Kind;

constexpr size_t warp_size = 32;

struct Thread {
  /// Runs to the next instruction that needs other threads, or to the end.
  void advance() {
    for (;; ++next) {
      if (next->guard >= 0 && ((registers[next->guard] & 1) != 0) != next->runs_if) continue;
      if (next->kind >= Kind::Shuffle) return;
      execute(*next);
    }
  }

  void execute(const Instruction& instruction) {
    const auto operand = [&](size_t index) { return registers[instruction.operands[index]]; };
    switch (instruction.kind) {
      case Kind::Compute:
        registers[instruction.results[0]] = instruction.operation(operand(0), operand(1), operand(2), operand(3));
        break;
      case Kind::Pack: {
        const int bits = instruction.type.bits / static_cast<int>(instruction.operands.size());
        uint64_t whole = 0;
        for (size_t i = 0; i < instruction.operands.size(); ++i)
          whole |= extended(operand(i), {.bits = bits}) << (i * bits);
        registers[instruction.results[0]] = whole;
        break;
      }
      case Kind::Unpack: {
        const uint64_t whole = operand(0);
        const size_t bits = instruction.type.bits / instruction.results.size();
        for (size_t i = 0; i < instruction.results.size(); ++i) registers[instruction.results[i]] = whole >> (i * bits);
        break;
      }
      case Kind::Branch: next = first + instruction.target - 1; break;
      default: access_memory(instruction);
    }
  }

  void access_memory(const Instruction& instruction) {
    const size_t width = instruction.type.bits / 8;
    const std::vector<int>& elements = instruction.kind == Kind::Store ? instruction.operands : instruction.results;
    const size_t bytes = width * elements.size();
    std::byte* memory = resolve(registers[instruction.address] + instruction.displacement, bytes, bytes);
    for (const int element : elements) {
      uint64_t value = 0;
      std::memcpy(&value, memory, width);
      if (instruction.kind == Kind::Store) {
        value = registers[element];
      } else {
        const uint64_t old = extended(value, instruction.type);
        if (instruction.kind == Kind::Atomic)
          value = instruction.operation(old, registers[instruction.operands[0]], registers[instruction.operands[1]], 0);
        registers[element] = old;
      }
      std::memcpy(memory, &value, width);
      memory += width;
    }
  }

  bool waits_for(Kind kind) const { return next->kind == kind; }

  std::vector<uint64_t> registers;
  const Instruction* first;
  const Instruction* next = nullptr;
};

/// Runs a warp until it has ended or reached a barrier.
void run_warp(std::span<Thread> warp) {
  const auto shuffles = [](const Thread& thread) { return thread.waits_for(Kind::Shuffle); };
  while (true) {
    for (Thread& thread : warp) thread.advance();
    if (std::ranges::none_of(warp, shuffles)) return;
    require(std::ranges::all_of(warp, shuffles), "only a part of a warp takes part in a shuffle");
    std::array<uint64_t, warp_size> offered{};
    for (size_t lane = 0; lane < warp_size; ++lane) offered[lane] = warp[lane].registers[warp[lane].next->operands[0]];
    for (Thread& thread : warp) {
      const Instruction& shuffle = *thread.next++;
      thread.registers[shuffle.results[0]] = offered[thread.registers[shuffle.operands[1]] % warp_size];
    }
  }
}

void run_block(std::span<Thread> threads) {
  const auto is_at_barrier = [](const Thread& thread) { return thread.waits_for(Kind::Barrier); };
  while (true) {
    // The last warp first, so that code which takes the order of threads for granted shows it.
    for (size_t end = threads.size(); end > 0; end -= warp_size) run_warp(threads.subspan(end - warp_size, warp_size));
    if (std::ranges::none_of(threads, is_at_barrier)) return;
    require(std::ranges::all_of(threads, is_at_barrier), "only a part of a block reaches a barrier");
    for (Thread& thread : threads) ++thread.next;
  }
}

struct SharedArray {
  explicit SharedArray(size_t bytes) : memory(bytes), address(map_memory(memory.data(), bytes)) {}
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() { unmap_memory(address); }

  std::vector<std::byte> memory;
  Address address;
};

}  // namespace

void Kernel::run(std::span<const uint64_t> arguments, unsigned blocks, unsigned threads) const {
  require(blocks > 0 && threads % warp_size == 0, "{} blocks of {} threads are not simulated", blocks, threads);
  Thread model{initial_registers, instructions.data()};
  for (size_t i = 0; i < parameters.size(); ++i) model.registers[parameters[i]] = arguments[i];
  std::vector<std::unique_ptr<SharedArray>> arrays;
  for (const auto& [address, bytes] : shared)
    model.registers[address] = arrays.emplace_back(std::make_unique<SharedArray>(bytes))->address;

  std::vector<Thread> all(threads, model);
  for (unsigned block = blocks; block-- > 0;) {
    for (const auto& array : arrays) std::ranges::fill(array->memory, std::byte{0xFF});
    for (unsigned thread = 0; thread < threads; ++thread) {
      all[thread].next = model.first;
      all[thread].registers[thread_register] = thread;
      all[thread].registers[block_register] = block;
    }
    run_block(all);
  }
}

}  // namespace simulator
