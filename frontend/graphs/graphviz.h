#pragma once

#include <string>
#include <string_view>

namespace relight {

/// Lays out a DOT text as SVG with Graphviz's `dot`. Throws an `ErrorKind::Unsupported` error if that is not on the
/// PATH, or fails.
std::string render_svg(std::string_view dot);

}  // namespace relight
