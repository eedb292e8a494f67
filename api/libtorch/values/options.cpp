#include "api/libtorch/include/core/options.h"

#include <cctype>
#include <charconv>

namespace c10::inline on_relight {
namespace {

/// They are in the order of `DeviceType`.
constexpr auto device_names = std::to_array<std::string_view>(
    {"cpu",   "cuda", "mkldnn", "opengl", "opencl", "ideep", "hip",  "fpga", "maia", "xla",          "vulkan",
     "metal", "xpu",  "mps",    "meta",   "hpu",    "ve",    "lazy", "ipu",  "mtia", "privateuseone"});

}  // namespace

std::string DeviceTypeName(DeviceType type, bool in_lower_case) {
  TORCH_CHECK(static_cast<size_t>(type) < device_names.size(), "Unknown device: ", static_cast<int>(type));
  std::string name(device_names[static_cast<size_t>(type)]);
  if (!in_lower_case) std::ranges::transform(name, name.begin(), [](char c) { return std::toupper(c); });
  return name;
}

std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << DeviceTypeName(type, true); }

Device::Device(const std::string& text) : Device(kCPU) {
  const size_t colon = text.find(':');
  const auto* const found = std::ranges::find(device_names, text.substr(0, colon));
  TORCH_CHECK(found != device_names.end(), "Invalid device string: '", text, "'");
  type_ = static_cast<DeviceType>(found - device_names.begin());
  if (colon == std::string::npos) return;
  const char* const end = text.data() + text.size();
  TORCH_CHECK(std::from_chars(text.data() + colon + 1, end, index_).ptr == end && index_ >= 0,
              "Invalid device string: '", text, "'");
}

std::string Device::str() const {
  return DeviceTypeName(type_, true) + (has_index() ? ":" + std::to_string(index_) : "");
}

std::ostream& operator<<(std::ostream& out, Layout layout) {
  constexpr std::array names{"Strided",   "Sparse",    "SparseCsr", "Mkldnn",
                             "SparseCsc", "SparseBsr", "SparseBsc", "Jagged"};
  return out << names.at(static_cast<size_t>(layout));
}

std::ostream& operator<<(std::ostream& out, MemoryFormat format) {
  constexpr std::array names{"Contiguous", "Preserve", "ChannelsLast", "ChannelsLast3d"};
  return out << names.at(static_cast<size_t>(format));
}

std::ostream& operator<<(std::ostream& out, const TensorOptions& options) {
  const auto unless = [](bool is_set) { return is_set ? "" : " (default)"; };
  const auto flag = [](bool is_on) { return is_on ? "true" : "false (default)"; };
  out << "TensorOptions(dtype=" << options.dtype() << unless(options.has_dtype()) << ", device=" << options.device()
      << unless(options.has_device()) << ", layout=" << options.layout() << unless(options.has_layout())
      << ", requires_grad=" << flag(options.requires_grad()) << ", pinned_memory=" << flag(options.pinned_memory())
      << ", memory_format=";
  return options.memory_format_opt() ? out << *options.memory_format_opt() << ')' : out << "(nullopt))";
}

}  // namespace c10::inline on_relight
