#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/support/error.h"

namespace relight {

struct Source;

/// Bytes `[begin, end)` of a source text.
struct SourceRange {
  std::shared_ptr<const Source> source;
  uint32_t begin = 0;
  uint32_t end = 0;

  /// The file, the line and an underlined excerpt, of the author's own code where the archive records it.
  ErrorFrame frame() const;
  /// The same file and line as `model.py:41`, or empty if there is no source.
  std::string place() const;
};

struct Source {
  std::string file;
  std::string text;
  int first_line = 1;
  /// Maps an offset in generated code to the code that it was generated from.
  std::function<std::optional<SourceRange>(uint32_t)> origin;
};

/// The function that a node was written in, and the inlined calls that led there.
struct Scope {
  std::string function;  ///< The function's name, such as `Linear.forward`.
  std::string module;    ///< The module's path, such as `self.encoder.0`.
  std::shared_ptr<const Scope> caller;
  SourceRange call_site;  ///< Where `caller` calls the function.
};

/// Where a node came from.
struct Location {
  SourceRange range;
  std::shared_ptr<const Scope> scope;

  /// Adds this place, and the calls that it was inlined through, to the error's frames.
  void annotate(Error& error) const;
};

/// Throws an `ErrorKind::File` error that points at `range` itself, not at its origin.
[[noreturn]] void fail_at(const SourceRange& range, std::string message);

}  // namespace relight
