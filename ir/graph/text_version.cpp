#include "ir/graph/text_version.h"

#include <charconv>

#include "ir/values/ivalue.h"

namespace relight {

void check_text_version(std::string_view version) {
  const char* const end = version.data() + version.size();
  int64_t number = 0;
  if (std::from_chars(version.data(), end, number).ptr != end || number < 1)
    fail(ErrorKind::File, "{} is not a version number", quoted(version));
  if (number > text_version) {
    fail(ErrorKind::File, "the file has version {}, but this Relight reads up to version {}; use a newer Relight",
         number, text_version);
  }
}

}  // namespace relight
