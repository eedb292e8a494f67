#include "tests/backends/cuda/simulator/device.h"

#include <bit>
#include <cmath>
#include <span>
#include <utility>

namespace simulator {
namespace {

/// An address is this mark, the number of a mapping, and an offset.
constexpr Address mark = Address{1} << 60;
constexpr int offset_bits = 36;

struct Mapping {
  std::span<std::byte> memory;
  bool is_touched = false;
};

std::vector<Mapping>& mappings() {
  static auto* const all = new std::vector<Mapping>;
  return *all;
}

Mapping& mapping_at(Address address) { return mappings().at((address - mark) >> offset_bits); }

std::vector<Address>& touched() {
  static auto* const all = new std::vector<Address>;
  return *all;
}

std::vector<size_t>& free_numbers() {
  static auto* const all = new std::vector<size_t>;
  return *all;
}

}  // namespace

Address map_memory(std::byte* data, size_t bytes) {
  if (free_numbers().empty()) {
    free_numbers().push_back(mappings().size());
    mappings().emplace_back();
  }
  const size_t number = free_numbers().back();
  free_numbers().pop_back();
  mappings()[number] = {{data, bytes}};
  return mark + (number << offset_bits);
}

void remap_memory(Address address, std::span<std::byte> memory) { mapping_at(address).memory = memory; }

void unmap_memory(Address address) {
  const size_t number = (address - mark) >> offset_bits;
  mappings().at(number) = {};
  free_numbers().push_back(number);
}

std::byte* resolve(Address address, size_t bytes, size_t alignment) {
  const size_t number = (address - mark) >> offset_bits;
  const size_t offset = address & ((Address{1} << offset_bits) - 1);
  require(number < mappings().size() && offset + bytes <= mappings()[number].memory.size(),
          "{} bytes at {:#x} lie in no allocation", bytes, address);
  require((address & (alignment - 1)) == 0, "{:#x} is not aligned to {} bytes", address, alignment);
  Mapping& mapping = mappings()[number];
  if (!std::exchange(mapping.is_touched, true)) touched().push_back(address - offset);
  return mapping.memory.data() + offset;
}

std::vector<Address> take_touched() {
  for (const Address address : touched()) mapping_at(address).is_touched = false;
  return std::exchange(touched(), {});
}

size_t width_of(Real type) { return type <= Real::BFloat16 ? 2 : (type == Real::Float ? 4 : 8); }

double decode(Real type, uint64_t bits) {
  switch (type) {
    case Real::Half: return static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    case Real::BFloat16: return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case Real::Float: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    default: return std::bit_cast<double>(bits);
  }
}

uint64_t encode(Real type, double value) {
  const auto word = std::bit_cast<uint32_t>(static_cast<float>(value));
  switch (type) {
    case Real::Half: return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
    case Real::BFloat16: return std::isnan(value) ? 0x7FFF : (word + 0x7FFF + ((word >> 16) & 1)) >> 16;
    case Real::Float: return word;
    default: return std::bit_cast<uint64_t>(value);
  }
}

}  // namespace simulator
