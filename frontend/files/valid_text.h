#pragma once

#include <string>
#include <string_view>

namespace relight {

/// `text` with each byte that XML, Graphviz or a terminal cannot take written as `\xNN`: control characters, and all
/// that is not valid UTF-8. Markup is left for the writer to escape.
std::string with_valid_characters(std::string_view text);

}  // namespace relight
