#pragma once

#include "ir/values/parts.h"
#include "runtime/dispatch/library.h"

/// Gives operators their kernels for sparse tensors. One kernel serves all layouts and backends, since it only calls
/// operators on the parts. Unless its operator may alias, any part of its result that an argument has too is copied.
namespace relight {

using OperatorNames = std::initializer_list<std::string_view>;

/// `kernel` gets the operator too, so that it can serve several.
void serve_sparse_with(Library& library, OperatorNames names, IValue (*kernel)(const Operator&, Args));
void serve_sparse(Library& library, std::string_view name, const Kernel& kernel);

/// Serves overloads that are defined elsewhere.
template <class Function>
void serve_sparse(Library& library, OperatorNames names, const Function& function) {
  for (const std::string_view name : names) serve_sparse(library, name, boxed(function));
}

/// Defines composites whose `function` takes sparse tensors as well as dense ones.
template <class Function>
Definition sparse_composite(Library& library, const Schemas& schemas, const Function& function) {
  for (const std::string_view schema : schemas)
    serve_sparse(library, schema.substr(0, schema.find('(')), boxed(function));
  return library.composite(schemas, function);
}

/// The layout of the first sparse tensor. Throws if there is none.
Parts::Kind sparse_layout_among(Args args);

/// Calls `op` with the values of its sparse argument in that one's place, and gives the result its structure.
IValue call_on_values(const Operator& op, Args args);
/// The same for an operator that is not linear, and so needs the sum of the values in each place.
IValue call_on_coalesced_values(const Operator& op, Args args);

/// `results`, with a copy of each part that shares its storage with a part of `args`.
IValue with_own_memory(const IValue& results, Args args);

}  // namespace relight
