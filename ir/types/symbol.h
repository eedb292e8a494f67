#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ir/support/error.h"

namespace relight {

/// An interned name with a namespace, such as `aten::add` or `attr::value`. Copies and comparisons cost a pointer's.
class Symbol {
 public:
  /// Interns `qualified`, which has the form `namespace::name`.
  explicit Symbol(std::string_view qualified) noexcept;

  static Symbol in(std::string_view space, std::string_view name);

  const std::string& str() const { return *text_; }
  std::string_view space() const;
  std::string_view name() const;

  bool operator==(const Symbol&) const = default;

 private:
  const std::string* text_;
};

inline const std::string& to_string(Symbol symbol) { return symbol.str(); }

/// Nodes that give a graph its structure. They have no schema; `verify` defines their forms.
namespace prim {
extern const Symbol param;          ///< Defines a block's inputs.
extern const Symbol return_;        ///< Uses a block's outputs.
extern const Symbol constant;       ///< `[value]()`; None if there is no value.
extern const Symbol uninitialized;  ///< A placeholder on a path that never reads it.
extern const Symbol if_;            ///< `(condition)`, with two blocks.
extern const Symbol loop;  ///< `(trips, go, carried...)`; its block maps `(trip, carried...)` to `(go, carried...)`.
extern const Symbol list_construct;
extern const Symbol list_unpack;
extern const Symbol tuple_construct;
extern const Symbol tuple_unpack;
extern const Symbol tuple_index;
extern const Symbol dict_construct;  ///< `(key, value, ...)`.
extern const Symbol create_object;
extern const Symbol get_attr;         ///< `[name](object)`.
extern const Symbol set_attr;         ///< `[name](object, value)`.
extern const Symbol container_index;  ///< `(modules, key)`: a member of a ModuleList or ModuleDict.
extern const Symbol call_function;    ///< `(function, arguments...)`.
extern const Symbol call_method;      ///< `[name](object, arguments...)`.
extern const Symbol unchecked_cast;
extern const Symbol isinstance;  ///< `[type](value)`.

// Only in captured regions, where every tensor's type has sizes and strides.
extern const Symbol view;        ///< `[offset](base)`: the memory of `base`, under the output's sizes and strides.
extern const Symbol overwrite;   ///< `[strides, offset](base, part)`: a copy of `base` with `part` in that window.
extern const Symbol empty;       ///< A tensor whose elements will all be overwritten.
extern const Symbol check;       ///< `(result)`: keeps a call whose result is unused, because it may fail.
extern const Symbol kernel;      ///< `[body](operands...)`: see runtime/plan/fused_kernel.h.
extern const Symbol recurrence;  ///< See runtime/plan/recurrence_node.h.
}  // namespace prim

namespace attr {
extern const Symbol arena_offsets;
extern const Symbol body;
extern const Symbol in_place;
extern const Symbol keywords;  ///< The names of the last inputs of an unresolved call.
extern const Symbol name;
extern const Symbol offset;
extern const Symbol reason;  ///< Why no operator fits an unresolved call.
extern const Symbol strides;
extern const Symbol type;
extern const Symbol value;
extern const Symbol with;     ///< It marks a call of `__enter__` or `__exit__` that opens or closes a `with` block.
extern const Symbol written;  ///< It marks a constant that some method writes to, and that is therefore state.
}  // namespace attr

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Symbol);

template <>
struct std::hash<relight::Symbol> {
  size_t operator()(relight::Symbol symbol) const noexcept { return std::hash<const void*>()(&symbol.str()); }
};
