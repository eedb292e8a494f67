#pragma once

#include "frontend/script/ast.h"
#include "frontend/script/importer.h"

namespace relight {

/// Type-checks `definition` and fills the empty graph of `function`, whose schema was made from it.
///
/// A call to an operator that is unknown, or that no overload fits, becomes an unresolved node, which raises only
/// if it is reached. Any other fault throws an `ErrorKind::File` error that points at it.
/// The class `incomplete`, if given, gains each attribute that the function assigns and that it lacks.
void compile_function(const Function& function, const ast::Statement& definition, Importer& importer,
                      ClassType* incomplete = nullptr);

}  // namespace relight
