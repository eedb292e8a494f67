#include "ir/types/device.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace relight {
namespace {

/// Those of the enumerators of `DeviceType` come first, in their order.
constexpr auto names = std::to_array<std::string_view>(
    {"cpu",  "cuda", "mps",  "xpu",    "meta",  "privateuseone", "xla",    "hpu",    "hip",   "ipu", "mtia",  "maia",
     "lazy", "ve",   "fpga", "vulkan", "metal", "opengl",        "opencl", "mkldnn", "ideep", "ort", "msnpu", "mlc"});

}  // namespace

Device Device::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const auto* const name = std::ranges::find(names, text.substr(0, colon));
  if (name == names.end()) fail(ErrorKind::Unsupported, "'{}' is not a device that Relight knows", text);
  Device device{.type = static_cast<DeviceType>(name - names.begin())};
  if (colon != std::string_view::npos) {
    const auto [end, problem] = std::from_chars(text.begin() + colon + 1, text.end(), device.index);
    check(problem == std::errc() && end == text.end() && device.index >= 0, "invalid device index in '{}'", text);
  }
  return device;
}

std::string_view to_string(DeviceType type) { return names[static_cast<size_t>(type)]; }

std::string to_string(Device device) {
  const std::string_view name = to_string(device.type);
  return device.index < 0 ? std::string(name) : fmt::format("{}:{}", name, int{device.index});
}

}  // namespace relight
