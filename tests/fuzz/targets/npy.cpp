#include "frontend/files/npy.h"

#include "frontend/files/file.h"
#include "frontend/files/file_kinds.h"
#include "tests/fuzz/fuzz.h"

/// An `.npz` takes it through the zip reader too.
void relight::fuzz(std::string_view input) {
  if (is_zip(input)) {
    read_npz(Input(input));
  } else {
    to_npy(read_npy(input));
  }
}
