#pragma once

#include <functional>
#include <memory>
#include <typeinfo>

#include "runtime/dispatch/infer_schema.h"

namespace relight {

/// Switches off the comparison of a kernel's signature with its schema. The kernel may then leave out the last
/// arguments, and take them as any type that `unbox` knows.
struct NoInferSchemaTag {};

/// A kernel or a fallback. It is made from a function, or a lambda that is not generic, of one of these forms:
///
///     Tensor shift(const Tensor& x, int64_t by);                           // Typed.
///     Tensor shift(DispatchKeySet keys, const Tensor& x, int64_t by);      // Typed, and able to redispatch.
///     IValue shift(Args args);                                             // Boxed.
///     IValue serve(const Operator& op, DispatchKeySet keys, Args args);    // Boxed, for any operator.
///
/// The highest of `keys` is the one that the call has reached.
class CppFunction {
 public:
  using Boxed = std::function<IValue(const Operator&, DispatchKeySet, Args)>;
  template <class Result, class... Types>
  using Unboxed = Result (*)(const void* function, DispatchKeySet, const Types&...);

  template <class Function, class Signature = decltype(parameters_of(std::declval<Function>()))>
  CppFunction(Function function) {
    adopt<true>(std::move(function), Signature());
  }
  template <class Function, class Signature = decltype(parameters_of(std::declval<Function>()))>
  CppFunction(Function function, NoInferSchemaTag /*tag*/) {
    adopt<false>(std::move(function), Signature());
  }
  /// Passes every call on to the next key.
  static CppFunction fallthrough() { return {}; }

  bool is_fallthrough() const { return !boxed_; }
  bool is_typed() const { return function_ != nullptr; }
  /// The schema that its signature implies. It is absent if it is boxed or inference is off.
  std::optional<FunctionSchema> inferred_schema() const { return infer_ ? std::optional(infer_()) : std::nullopt; }
  /// How many arguments a typed kernel reads.
  size_t parameter_count() const { return parameter_count_; }

  IValue operator()(const Operator& op, DispatchKeySet keys, Args args) const { return boxed_(op, keys, args); }

  /// Boxes the arguments only if the kernel has another signature.
  template <class Result, class... Types>
  Result call(const Operator& op, DispatchKeySet keys, const Types&... arguments) const {
    if (signature_ && *signature_ == typeid(Unboxed<Result, Types...>)) {
      return reinterpret_cast<Unboxed<Result, Types...>>(unboxed_)(function_.get(), keys, arguments...);
    }
    const std::array<IValue, sizeof...(Types)> args{to_ivalue(arguments)...};
    [[maybe_unused]] const IValue result = boxed_(op, keys, args);
    if constexpr (!std::is_void_v<Result>) return unbox<Result>(result);
  }

 private:
  CppFunction() = default;

  template <bool Infers, class Function>
  void adopt(Function function, Parameters<Operator, DispatchKeySet, Args> /*parameters*/) {
    boxed_ = std::move(function);
  }
  template <bool Infers, class Function>
  void adopt(Function function, Parameters<Args> /*parameters*/) {
    boxed_ = [function](const Operator& /*op*/, DispatchKeySet /*keys*/, Args args) { return function(args); };
  }
  template <bool Infers, class Function, class... Types>
  void adopt(Function function, Parameters<Types...> /*parameters*/) {
    adopt<Infers>([function = std::move(function)](DispatchKeySet /*keys*/,
                                                   const Types&... arguments) { return function(arguments...); },
                  Parameters<DispatchKeySet, Types...>());
  }
  template <bool Infers, class Function, class... Types>
  void adopt(Function function, Parameters<DispatchKeySet, Types...> /*parameters*/) {
    using Result = std::decay_t<std::invoke_result_t<const Function&, DispatchKeySet, const Types&...>>;
    const auto held = std::make_shared<const Function>(std::move(function));
    const Unboxed<Result, Types...> unboxed = [](const void* self, DispatchKeySet keys, const Types&... arguments) {
      return static_cast<Result>((*static_cast<const Function*>(self))(keys, arguments...));
    };
    function_ = held;
    unboxed_ = reinterpret_cast<void (*)()>(unboxed);
    signature_ = &typeid(unboxed);
    parameter_count_ = sizeof...(Types);
    if constexpr (Infers) infer_ = infer_schema<Result, Types...>;
    boxed_ = [held](const Operator& /*op*/, DispatchKeySet keys, Args args) {
      const auto with_keys = [&](const Types&... arguments) {
        if constexpr (std::is_void_v<Result>) {
          (*held)(keys, arguments...);
        } else {
          return to_ivalue((*held)(keys, arguments...));
        }
      };
      return call_unboxed<decltype(with_keys), Types...>(with_keys, args, std::index_sequence_for<Types...>());
    };
  }

  Boxed boxed_;
  // Of a typed kernel.
  std::shared_ptr<const void> function_;
  void (*unboxed_)() = nullptr;
  const std::type_info* signature_ = nullptr;
  FunctionSchema (*infer_)() = nullptr;
  size_t parameter_count_ = 0;
};

}  // namespace relight
