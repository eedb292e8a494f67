#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/support/source.h"

namespace relight {

struct Token {
  enum class Kind : uint8_t { Name, Number, String, Punctuation, Newline, Indent, Dedent, End };

  Kind kind;
  std::string_view text;  ///< Into the source. A string's includes its quotes.
};

/// Splits TorchScript source into tokens by Python's rules for indentation and line joining. The last is `End`.
std::vector<Token> tokenize(const std::shared_ptr<const Source>& source);

/// The value of a `String` token.
std::string decode_string(std::string_view token);

}  // namespace relight
