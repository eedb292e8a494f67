#include <minizip/zip.h>

#include <algorithm>
#include <cstdio>

#include "frontend/files/zip.h"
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

/// Has minizip write to `file`, which stays ours and keeps its errors. minizip-ng does not report every failed write.
zlib_filefunc64_def writing_to(FILE* file) {
  return {
      [](void* opened, const void*, int) { return opened; },
      [](void*, void* from, void* data, uLong size) { return std::fread(data, 1, size, static_cast<FILE*>(from)); },
      [](void*, void* to, const void* data, uLong size) { return std::fwrite(data, 1, size, static_cast<FILE*>(to)); },
      [](void*, void* in) -> ZPOS64_T { return ftello(static_cast<FILE*>(in)); },
      [](void*, void* in, ZPOS64_T offset, int origin) -> long {
        return fseeko(static_cast<FILE*>(in), static_cast<off_t>(offset), origin);
      },
      [](void*, void* in) { return std::fflush(static_cast<FILE*>(in)); },
      [](void*, void* in) { return std::ferror(static_cast<FILE*>(in)); },
      file};
}

}  // namespace

bool write_zip(const std::filesystem::path& path, const ZipMembers& members) {
  constexpr uLong utf8_names = 1 << 11;
  constexpr int64_t header_bytes = 30;
  constexpr int64_t zip64_field_bytes = 20;
  const zip_fileinfo epoch{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wbe"), std::fclose);
  if (!file) return false;
  zlib_filefunc64_def functions = writing_to(file.get());
  zipFile zip = zipOpen2_64(path.c_str(), APPEND_STATUS_CREATE, nullptr, &functions);
  bool is_good = zip != nullptr;
  for (const auto& [name, contents] : members) {
    const int64_t size = contents->bytes();
    const int64_t position = ftello(file.get());
    // minizip-ng writes ZIP64 only when told to, and takes a member's extra field from the one for the directory.
    const bool is_zip64 = std::max(size, position) >= UINT32_MAX;
    const std::string padding =
        padding_field(position + header_bytes + std::ssize(name) + (is_zip64 ? zip64_field_bytes : 0));
    is_good = is_good && zipOpenNewFileInZip4_64(zip, name.c_str(), &epoch, padding.data(), padding.size(),
                                                 padding.data(), padding.size(), nullptr, 0, 0, 0, 0, 0, 0, nullptr, 0,
                                                 0, utf8_names, is_zip64 ? 1 : 0) == ZIP_OK;
    const std::shared_ptr<Storage> source = peek(contents);
    for (int64_t done = 0; is_good && done < size; done += largest_transfer)
      is_good = zipWriteInFileInZip(zip, source->data() + done, std::min(size - done, largest_transfer)) == ZIP_OK;
    is_good = is_good && zipCloseFileInZip(zip) == ZIP_OK;
  }
  return zipClose(zip, nullptr) == ZIP_OK && is_good && std::fflush(file.get()) == 0 && std::ferror(file.get()) == 0;
}

}  // namespace relight
