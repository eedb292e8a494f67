// It uses libzip, since Debian 12's minizip ignores the sizes and offsets of ZIP64. The writer uses minizip, since
// libzip would rename a file of its own over the target.

#include <zip.h>

#include <algorithm>

#include "frontend/files/file_kinds.h"
#include "frontend/files/zip.h"
#include "ir/budget.h"
#include "ir/support/error.h"

namespace relight {
namespace {

constexpr int64_t largest_transfer = 1 << 24;  // Between two checkpoints.
constexpr uint64_t highest_deflate_ratio = 1032;
constexpr int64_t ordinary_deflate_ratio = 10;
constexpr uint64_t largest_member = uint64_t{1} << 60;

/// An input, as a source for libzip. Its position tells where a member's bytes lie, which libzip itself does not.
struct Stream {
  Input input;
  uint64_t position = 0;

  uint64_t size() const { return input.size(); }

  static zip_int64_t serve(void* opaque, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Stream& self = *static_cast<Stream*>(opaque);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_TELL: return static_cast<int64_t>(self.position);
      case ZIP_SOURCE_READ: {
        const int64_t count = self.input.read(self.position, {static_cast<std::byte*>(data), length});
        self.position += std::max<int64_t>(count, 0);
        return count;
      }
      case ZIP_SOURCE_SEEK: {
        const int64_t place = zip_source_seek_compute_offset(self.position, self.size(), data, length, nullptr);
        if (place < 0) return -1;
        self.position = place;
        return 0;
      }
      case ZIP_SOURCE_STAT:
        *static_cast<zip_stat_t*>(data) = {.valid = ZIP_STAT_SIZE, .size = self.size()};
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_ERROR: return -1;
      default: return 0;
    }
  }
};

using OpenMember = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

[[noreturn]] void fail_as_damaged(const std::string& name) {
  fail(ErrorKind::File, "the member {} is damaged; download or copy the file again", name);
}

/// What macOS adds to a folder, or to a zip file that it makes.
bool is_litter(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('/') + 1);
  return name.starts_with("__MACOSX/") || last == ".DS_Store" || last.starts_with("._");
}

/// Where a member's bytes lie in the file.
struct Extent {
  uint64_t begin;
  uint64_t size;
  size_t member;
};

void check_disjoint(std::vector<Extent> extents, const std::vector<std::string>& names) {
  std::ranges::sort(extents, {}, &Extent::begin);
  const auto first =
      std::ranges::adjacent_find(extents, [](const Extent& a, const Extent& b) { return b.begin - a.begin < a.size; });
  if (first != extents.end())
    fail(ErrorKind::File, "it has overlapping members, {} and {}", names[first[0].member], names[first[1].member]);
}

}  // namespace

struct ZipReader::Handle {
  OpenMember open(uint64_t index, zip_flags_t flags) const {
    return {zip_fopen_index(zip.get(), index, flags), zip_fclose};
  }

  /// Where the bytes of a member start, as they are stored. It is absent if it has none, or they cannot be read.
  std::optional<uint64_t> locate(uint64_t index) const {
    const OpenMember member = open(index, ZIP_FL_COMPRESSED);
    char first = 0;
    if (!member || zip_fread(member.get(), &first, 1) != 1) return std::nullopt;
    return stream.position - 1;
  }

  Stream stream;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip{nullptr, zip_discard};
};

ZipReader::ZipReader(Input input) : handle_(std::make_unique<Handle>(Handle{{std::move(input)}})) {
  Stream& stream = handle_->stream;
  zip_source_t* const source = zip_source_function_create(Stream::serve, &stream, nullptr);
  handle_->zip.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
  zip_t* const zip = handle_->zip.get();
  if (!zip) {
    zip_source_free(source);
    if (is_zip(stream.input.head()))
      fail(ErrorKind::File, "it is a truncated or damaged zip file; download or copy it again");
    fail(ErrorKind::File, "it is not a zip file, as PyTorch writes them, or it is truncated");
  }

  std::vector<Extent> extents;
  int64_t excess = -ordinary_deflate_ratio * stream.input.size();
  for (uint64_t index = 0, count = zip_get_num_entries(zip, 0); index < count; ++index) {
    zip_stat_t info{};
    if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &info) != 0 || info.comp_size > stream.size() ||
        info.size > largest_member) {
      fail(ErrorKind::File, "its zip directory is damaged or truncated; download or copy it again");
    }
    std::string name = info.name;
    if (name.find('/') == std::string::npos) std::ranges::replace(name, '\\', '/');  // As some Windows tools write.
    if (name.ends_with('/') || is_litter(name)) continue;
    const Member member{index, static_cast<int64_t>(info.size), handle_->locate(index)};
    if (!members_.emplace(name, member).second) fail(ErrorKind::File, "it has duplicate members named {}", name);
    check_limit(&Limits::inflated_bytes, excess += member.size, "the inflated size of its members");
    if (member.begin) extents.push_back({*member.begin, info.comp_size, names_.size()});
    names_.push_back(std::move(name));
  }
  check_disjoint(std::move(extents), names_);
}

ZipReader::~ZipReader() = default;

const ZipReader::Member& ZipReader::member(const std::string& name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) fail(ErrorKind::File, "the member {} is missing", name);
  return found->second;
}

std::shared_ptr<Storage> ZipReader::read(const std::string& name) const {
  const auto [index, size, begin] = member(name);
  const std::scoped_lock lock(mutex_);
  zip_stat_t info{};
  zip_stat_index(handle_->zip.get(), index, 0, &info);
  const bool is_stored = info.comp_method == ZIP_CM_STORE;
  if (info.encryption_method != ZIP_EM_NONE || (!is_stored && info.comp_method != ZIP_CM_DEFLATE))
    fail(ErrorKind::File, "the member {} is encrypted, or compressed by another method than Deflate", name);
  if (size == 0) return Storage::allocate(0);
  if (!begin || info.comp_size > handle_->stream.size() - *begin ||
      info.size > info.comp_size * (is_stored ? 1 : highest_deflate_ratio))
    fail_as_damaged(name);

  const OpenMember opened = handle_->open(index, 0);
  if (!opened) fail_as_damaged(name);
  std::shared_ptr<Storage> copy = Storage::allocate(size);
  for (int64_t done = 0; done < size; checkpoint()) {
    const int64_t count = zip_fread(opened.get(), copy->data() + done, std::min(size - done, largest_transfer));
    if (count <= 0) fail_as_damaged(name);
    done += count;
  }
  char beyond = 0;
  // Reaching the end verifies the checksum.
  if (info.crc != 0 && zip_fread(opened.get(), &beyond, 1) != 0) fail_as_damaged(name);
  return copy;
}

}  // namespace relight
