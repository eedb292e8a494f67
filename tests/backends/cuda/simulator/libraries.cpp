#include "tests/backends/cuda/simulator/libraries.h"

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstring>

#include "tests/backends/cuda/simulator/streams.h"

namespace simulator {
namespace {

template <class T>
T read(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + (index * sizeof(T)), sizeof(T));
  return value;
}

template <class T>
void write(std::byte* data, int64_t index, T value) {
  std::memcpy(data + (index * sizeof(T)), &value, sizeof(T));
}

}  // namespace

size_t width_of(Number type) {
  switch (type) {
    case Number::Int8: return 1;
    case Number::Half:
    case Number::BFloat16: return 2;
    case Number::Double: return 8;
    default: return 4;
  }
}

double Elements::operator[](int64_t index) const {
  switch (type_) {
    case Number::Half: return decode(Real::Half, read<uint16_t>(data_, index));
    case Number::BFloat16: return decode(Real::BFloat16, read<uint16_t>(data_, index));
    case Number::Float: return read<float>(data_, index);
    case Number::Double: return read<double>(data_, index);
    case Number::Int8: return read<int8_t>(data_, index);
    default: return read<int32_t>(data_, index);
  }
}

std::vector<double> Elements::all() const {
  std::vector<double> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = (*this)[i];
  return values;
}

void Elements::set(int64_t index, double value) const {
  switch (type_) {
    case Number::Half: write(data_, index, static_cast<uint16_t>(encode(Real::Half, value))); break;
    case Number::BFloat16: write(data_, index, static_cast<uint16_t>(encode(Real::BFloat16, value))); break;
    case Number::Float: write(data_, index, static_cast<float>(value)); break;
    case Number::Double: write(data_, index, value); break;
    case Number::Int32: write(data_, index, static_cast<int32_t>(static_cast<int64_t>(value))); break;
    case Number::Int8: require(false, "results of 8 bits are not simulated");
  }
}

void round_to_tf32(std::span<double> values) {
  constexpr uint32_t dropped = (1U << 13) - 1;
  for (double& value : values) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    if (std::isfinite(value)) value = std::bit_cast<float>((bits + (dropped / 2) + 1) & ~dropped);
  }
}

std::vector<double> dot_products(std::span<const double> left, std::span<const double> right, int64_t depth) {
  const Eigen::Map<const Eigen::MatrixXd> outer(left.data(), depth, std::ssize(left) / depth);
  const Eigen::Map<const Eigen::MatrixXd> inner(right.data(), depth, std::ssize(right) / depth);
  std::vector<double> sums(inner.cols() * outer.cols());
  Eigen::Map<Eigen::MatrixXd>(sums.data(), inner.cols(), outer.cols()).noalias() = inner.transpose() * outer;
  return sums;
}

double relu(double value, bool keeps_nan) { return keeps_nan && std::isnan(value) ? value : std::fmax(value, 0.0); }

bool has_algorithms(bool adds_bias) {
  return setting("SIMULATED_ALGORITHMS", 1) != 0 && (!adds_bias || setting("SIMULATED_EPILOGUES", 1) != 0);
}

void refuse_during_capture() {
  for (Stream* stream : Context::stack().back()->streams) stream->refuse_if_capturing();
}

void use_workspace(Address workspace, size_t bytes) {
  constexpr size_t alignment = 256;
  if (bytes > 0) std::memset(resolve(workspace, bytes, alignment), 0xFF, bytes);
}

}  // namespace simulator
