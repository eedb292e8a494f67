#include "frontend/files/file.h"
#include "frontend/pickle/unpickler.h"
#include "frontend/script/debug_records.h"
#include "tests/fuzz/fuzz.h"

void relight::fuzz(std::string_view input) {
  if (const std::optional<SourceRange> origin = find_origin(input, 1)) origin->frame();
  to_string(unpickle(input, {.record = [](const std::string& /*key*/) { return copy_bytes(std::string(64, '\1')); }}));
}
