#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "ir/values/storage.h"

namespace relight {

/// A storage with a copy of `bytes`.
std::shared_ptr<Storage> copy_bytes(std::string_view bytes);

inline std::string_view text_of(const Storage& storage) {
  return {reinterpret_cast<const char*>(storage.data()), static_cast<size_t>(storage.bytes())};
}

/// Has `write` make a temporary file, and renames that to `path`, so that a failure leaves `path` as it was.
/// A link is followed. `write` fails by throwing, or by returning false with
/// `errno` set.
void replace_file(const std::filesystem::path& path, const std::function<bool(const std::filesystem::path&)>& write);

/// Writes `contents` through `replace_file`.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace relight
