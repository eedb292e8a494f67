#pragma once

#include <memory>
#include <vector>

#include "frontend/script/ast.h"

namespace relight {

/// The statements of a file, less `import` and `pass`. Throws an `ErrorKind::File` error that points at the fault.
std::vector<ast::Statement> parse_source(const std::shared_ptr<const Source>& source);

/// A source that is one expression, such as a type annotation.
ast::Expression parse_expression(const std::shared_ptr<const Source>& source);

}  // namespace relight
