#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/support/error.h"

namespace relight {

/// The types that Relight tells apart. The other names that PyTorch has had, such as `xla`, take the values after
/// these.
enum class DeviceType : uint8_t { CPU, CUDA, MPS, XPU, Meta, PrivateUse1 };

struct Device {
  DeviceType type = DeviceType::CPU;
  int8_t index = -1;  ///< -1 if none was named.

  /// Reads `cpu`, `cuda:1` and the like.
  static Device parse(std::string_view text);

  /// Whether a model that names it means the device that it was loaded for, be that the CPU or a GPU.
  bool is_default() const { return type != DeviceType::Meta && type != DeviceType::PrivateUse1; }

  bool operator==(const Device&) const = default;
};

std::string_view to_string(DeviceType type);
std::string to_string(Device device);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Device);
