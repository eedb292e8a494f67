#include <minizip/zip.h>

#include <algorithm>

#include "frontend/zip.h"
#include "ir/geometry.h"

namespace relight {
namespace {

constexpr int64_t largest_transfer = 1 << 30;

/// An extra field, of a kind that readers skip, which ends at an aligned place if it starts at `position`.
std::string padding_field(int64_t position) {
  constexpr int64_t prefix_bytes = 4;
  const int64_t length = round_up(position + prefix_bytes, Storage::alignment) - position - prefix_bytes;
  return std::string{'F', 'B', static_cast<char>(length), '\0'} + std::string(length, '\0');
}

}  // namespace

bool write_zip(const std::filesystem::path& path, const ZipMembers& members) {
  constexpr uLong utf8_names = 1 << 11;
  constexpr int64_t header_bytes = 30;
  constexpr int64_t zip64_field_bytes = 20;
  const zip_fileinfo epoch{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  zipFile zip = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  bool is_good = zip != nullptr;
  int64_t position = 0;
  for (const auto& [name, contents] : members) {
    const int64_t size = contents->bytes();
    const bool is_large = size >= UINT32_MAX;
    position += header_bytes + std::ssize(name) + (is_large ? zip64_field_bytes : 0);
    const std::string padding = padding_field(position);
    position += std::ssize(padding) + size;
    is_good = is_good &&
              zipOpenNewFileInZip4_64(zip, name.c_str(), &epoch, padding.data(), padding.size(), nullptr, 0, nullptr, 0,
                                      0, 0, 0, 0, 0, nullptr, 0, 0, utf8_names, is_large ? 1 : 0) == ZIP_OK;
    const std::shared_ptr<Storage> source = peek(contents);
    for (int64_t done = 0; is_good && done < size; done += largest_transfer)
      is_good = zipWriteInFileInZip(zip, source->data() + done, std::min(size - done, largest_transfer)) == ZIP_OK;
  }
  return zipClose(zip, nullptr) == ZIP_OK && is_good;
}

}  // namespace relight
