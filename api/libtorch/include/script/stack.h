#pragma once

#include "conversions.h"

/// The arguments or the results of a call, with the last on top.
namespace torch {
inline namespace on_relight {
namespace jit {

using c10::Stack;

/// The top `count` values.
inline ArrayRef<IValue> last(const Stack& stack, size_t count) {
  TORCH_CHECK(count <= stack.size(), "the stack holds ", stack.size(), " values, and not ", count);
  return ArrayRef<IValue>(stack).slice(stack.size() - count);
}
/// Number `index` of those.
inline const IValue& peek(const Stack& stack, size_t index, size_t count) { return last(stack, count).at(index); }
inline void drop(Stack& stack, size_t count) { stack.resize(stack.size() - last(stack, count).size()); }

template <class... Values>
void push(Stack& stack, Values&&... values) {
  (stack.emplace_back(std::forward<Values>(values)), ...);
}
inline IValue pop(Stack& stack) {
  IValue top = peek(stack, 0, 1);
  stack.pop_back();
  return top;
}
/// The last of `targets` gets the top value.
template <class... Targets>
void pop(Stack& stack, Targets&... targets) {
  const IValue* next = last(stack, sizeof...(targets)).data();
  ((targets = next++->to<Targets>()), ...);
  drop(stack, sizeof...(targets));
}

}  // namespace jit
}  // namespace on_relight
}  // namespace torch
