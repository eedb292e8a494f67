#pragma once

#include <span>

#include "tests/backends/cuda/simulator/device.h"

/// What the simulated cuBLASLt and cuDNN share. They sum in doubles, and round once.
///
/// Tests can change the libraries through the environment:
///
///     SIMULATED_ALGORITHMS=0    The heuristics propose nothing.
///     SIMULATED_EPILOGUES=0     They propose nothing for a call that adds a bias.
///     SIMULATED_NAN_IN_RELU     With 1 every ReLU keeps NaN, and with 0 only those that say so. Unless it is set,
///                               cuDNN's do and cuBLASLt's do not.
namespace simulator {

/// Libraries make a batch a dimension of the grid.
inline constexpr int64_t longest_batch = 65535;

enum class Number : uint8_t { Half, BFloat16, Float, Double, Int8, Int32 };

size_t width_of(Number type);

/// Elements on the device. Making it checks that they all lie in one allocation.
class Elements {
 public:
  Elements(Number type, Address address, int64_t count, size_t alignment)
      : type_(type), count_(count), data_(resolve(address, count * width_of(type), alignment)) {}

  double operator[](int64_t index) const;
  std::vector<double> all() const;
  void set(int64_t index, double value) const;

 private:
  Number type_;
  int64_t count_;
  std::byte* data_;
};

/// Rounds each of `values`, which are floats, to the ten bits of fraction that TF32 has.
void round_to_tf32(std::span<double> values);

/// The dot product of each of `left` with each of `right`, which varies fastest. Both hold vectors of length `depth`.
std::vector<double> dot_products(std::span<const double> left, std::span<const double> right, int64_t depth);

double relu(double value, bool keeps_nan);

/// Whether a heuristic may propose anything.
bool has_algorithms(bool adds_bias);

/// Making a handle allocates and waits, which no capture allows.
void refuse_during_capture();

/// Checks a library's workspace, and leaves rubbish in it.
void use_workspace(Address workspace, size_t bytes);

}  // namespace simulator
