#pragma once

#include <span>

#include "frontend/exported/emitter.h"
#include "frontend/exported/program.h"

/// A program's graph takes and gives flat rows of values, while its callers see them in containers.
namespace relight::exported {

/// A tensor or a number that the caller passes.
struct Leaf {
  std::string path;  ///< How Python would reach it, such as `batch['points']`.
  Value* value;
};

/// The type of an argument. A list whose items differ in type is a tuple, for which a caller can pass a list too.
TypePtr argument_type(const Program& program, const Tree& tree);

/// An argument like the one that the program was traced with. Its tensors have no data.
IValue example_argument(const Program& program, const Tree& tree);

/// Takes apart the method's `arguments`, one for each parameter, and checks their lengths and keys. Returns a leaf for
/// each of `Program::arguments`.
std::vector<Leaf> emit_leaves(const Emitter& emitter, const Program& program, std::span<Value* const> arguments);

/// Puts `leaves` into the containers of `tree`.
Value* emit_containers(const Emitter& emitter, const Tree& tree, const Values& leaves);

}  // namespace relight::exported
