#include <sys/mman.h>

#include "api/session.h"
#include "frontend/files/file.h"
#include "frontend/files/zip.h"
#include "ir/schema/scanner.h"
#include "tests/fuzz/fuzz.h"

namespace relight {
namespace {

/// Zipping it here spares the fuzzer the checksums.
std::filesystem::path write_archive(std::string_view source, std::string_view pickle) {
  static const std::filesystem::path path = fmt::format("/proc/self/fd/{}", memfd_create("archive", 0));
  ZipMembers members{{"a/version", copy_bytes("10")},
                     {"a/constants.pkl", copy_bytes(").")},
                     {"a/code/__torch__.py", copy_bytes(source)},
                     {"a/data.pkl", copy_bytes(pickle)}};
  for (int key = 0; key < 8; ++key)
    members.emplace_back(fmt::format("a/data/{}", key), copy_bytes(std::string(512, '?')));
  if (!write_zip(path, members)) internal_error("cannot write {}", path.string());
  return path;
}

}  // namespace

/// The input is an archive's source, a zero byte, and its `data.pkl`. Its length picks the level.
void fuzz(std::string_view input) {
  const size_t split = input.find('\0');
  check(split != std::string_view::npos, "it has no pickle");
  const Options options{.opt_level = static_cast<int>(input.size() % 3), .threads = 1};
  Session session(Model::load(write_archive(input.substr(0, split), input.substr(split + 1)), options));
  Scanner text(std::make_shared<Source>(Source{"<input>", "Float(2, 4){1, -2, 3, 0, 0.5, 6, -7, 8}"}));
  const IValue x = text.literal(*Type::of(TypeKind::Any));
  for (int call = 0; call < 2; ++call) to_string(session.call(session.call_method(), {{x}}));
}

}  // namespace relight
