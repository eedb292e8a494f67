#pragma once

#include <span>
#include <string>
#include <string_view>

#include "api/export/signature.h"
#include "api/session.h"

namespace relight {

/// `text` with an underscore for each character that C does not allow in a name.
std::string c_identifier(std::string_view text);

/// One exported method, as its header presents it.
struct CFunction {
  const Standalone::Method& method;
  const BoundCall& call;
  const Signature& tensors;
};

/// The header of a library whose symbols start with `prefix`. It is valid C99 and C++.
std::string c_header(const std::string& prefix, std::span<const CFunction> functions, const Machine& machine,
                     int64_t block_bytes);

}  // namespace relight
