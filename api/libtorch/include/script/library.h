#pragma once

#include <functional>

#include "conversions.h"
#include "schema.h"

namespace relight {
class Library;
struct Operator;
}  // namespace relight

namespace c10 {
inline namespace on_relight {

/// Kernels for the first seven are registered. The others would never be called, and are left out.
enum class DispatchKey : uint8_t {
  CatchAll,
  CPU,
  CompositeImplicitAutograd,
  CompositeExplicitAutograd,
  CompositeExplicitAutogradNonFunctional,
  Autograd,
  AutogradCPU,
  Autocast,
  AutocastCPU,
  AutocastCUDA,
  AutogradCUDA,
  CUDA,
  HIP,
  MPS,
  Meta,
  XPU,
};

namespace bridge {

/// Calls typed functions on boxed arguments.
template <class Function>
struct Signature : Signature<decltype(&Function::operator())> {};
template <class Result, class Lambda, class... Types>
struct Signature<Result (Lambda::*)(Types...) const> : Signature<Result (*)(Types...)> {};
template <class Result, class... Types>
struct Signature<Result (*)(Types...) noexcept> : Signature<Result (*)(Types...)> {};
template <class Result, class... Types>
struct Signature<Result (*)(Types...)> {
  static std::vector<TypePtr> arguments() { return {getTypePtr<std::decay_t<Types>>()...}; }
  static TypePtr result() {
    return getTypePtr<std::conditional_t<std::is_void_v<Result>, std::tuple<>, std::decay_t<Result>>>();
  }

  template <class Function>
  static IValue call(const Function& function, ArrayRef<IValue> values) {
    TORCH_CHECK(values.size() == sizeof...(Types), "its kernel takes ", sizeof...(Types), " arguments, but its schema ",
                values.size());
    [[maybe_unused]] const IValue* next = values.data();
    // The values get names, so that parameters can be references and `ArrayRef`s to them.
    std::tuple<decltype(Conversion<std::decay_t<Types>>::from(*next))...> held{
        Conversion<std::decay_t<Types>>::from(*next++)...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(function, held);
      return {};
    } else {
      return std::apply(function, held);
    }
  }
};

}  // namespace bridge

template <class Function>
class TypedOperatorHandle;

/// One overload of a registered operator.
class OperatorHandle {
 public:
  explicit OperatorHandle(const relight::Operator& op) : op_(&op) {}

  FunctionSchema schema() const;
  /// Replaces the arguments at the end of `stack`, of which none may be left out, by the results.
  void callBoxed(std::vector<IValue>& stack) const;
  void callBoxed(std::vector<IValue>* stack) const { callBoxed(*stack); }
  template <class Function>
  TypedOperatorHandle<Function> typed() const {
    return TypedOperatorHandle<Function>(*op_);
  }

 protected:
  /// Several results are a tuple.
  IValue call_with(ArrayRef<IValue> arguments) const;

 private:
  const relight::Operator* op_;
};

template <class Result, class... Types>
class TypedOperatorHandle<Result(Types...)> : public OperatorHandle {
 public:
  using OperatorHandle::OperatorHandle;

  std::decay_t<Result> call(const std::decay_t<Types>&... arguments) const {
    [[maybe_unused]] const IValue result = call_with(std::array<IValue, sizeof...(Types)>{IValue(arguments)...});
    if constexpr (!std::is_void_v<Result>) return result.to<std::decay_t<Result>>();
  }
};

struct OperatorName {
  std::string name;
  std::string overload_name;
};

class Dispatcher {
 public:
  static Dispatcher& singleton();

  std::optional<OperatorHandle> findSchema(const OperatorName& name) const;
  OperatorHandle findSchemaOrThrow(const char* name, const char* overload) const;
};

}  // namespace on_relight
}  // namespace c10

namespace torch {
inline namespace on_relight {

/// A kernel, made from a function or from a lambda that is not generic. It only ever sees tensors with elements.
struct CppFunction {
  template <class Function, class Signature = bridge::Signature<Function>>
  CppFunction(Function function)
      : boxed([function](ArrayRef<IValue> values) { return Signature::call(function, values); }),
        arguments(Signature::arguments()),
        result(Signature::result()) {}

  std::function<IValue(ArrayRef<IValue>)> boxed;
  std::vector<c10::TypePtr> arguments;
  c10::TypePtr result;
  std::optional<DispatchKey> key;
};

inline CppFunction dispatch(DispatchKey key, CppFunction kernel) {
  kernel.key = key;
  return kernel;
}
inline CppFunction dispatch(c10::DeviceType type, CppFunction kernel) {
  return dispatch(type == kCPU ? DispatchKey::CPU : DispatchKey::CUDA, std::move(kernel));
}

template <class T>
class class_;

/// What a `TORCH_LIBRARY` block defines operators with.
class Library {
 public:
  enum Kind : uint8_t { DEF, IMPL, FRAGMENT };

  Library(relight::Library& block, const char* space, DispatchKey key) : block_(&block), space_(space), key_(key) {}
  /// What a library outside a block is given is registered at once and for good.
  Library(Kind /*kind*/, std::string space, std::optional<DispatchKey> key, const char* /*file*/, uint32_t /*line*/)
      : space_(std::move(space)), key_(key.value_or(DispatchKey::CatchAll)) {}

  /// Declares an operator, whose kernels come from `impl`.
  Library& def(const std::string& schema);
  Library& def(const FunctionSchema& schema);
  /// Also gives it a kernel. For a bare name, the schema follows from the kernel's signature.
  Library& def(const std::string& schema_or_name, const CppFunction& kernel);
  Library& def(const FunctionSchema& schema, const CppFunction& kernel);
  Library& impl(const std::string& name, const CppFunction& kernel);
  template <class Key>
  Library& impl(const std::string& name, Key key, const CppFunction& kernel) {
    return impl(name, dispatch(key, kernel));
  }
  template <class T>
  torch::class_<T> class_(const std::string& name) {
    return torch::class_<T>(space_, name);
  }
  /// There is no Python here, so it does nothing.
  Library& set_python_module(const char* /*module*/, const char* /*context*/ = "") { return *this; }

 private:
  Library& add(const std::function<void(relight::Library&)>& define);

  relight::Library* block_ = nullptr;
  std::string space_;
  DispatchKey key_;
};

/// The older way to define operators. Each is registered at once and for good, under a name with its namespace.
class RegisterOperators {
 public:
  RegisterOperators() = default;
  RegisterOperators(const std::string& schema_or_name, const CppFunction& kernel) { op(schema_or_name, kernel); }

  RegisterOperators& op(const std::string& schema_or_name, const CppFunction& kernel);
};

/// Installs a block when its program or plug-in is loaded.
struct StaticLibrary {
  StaticLibrary(const char* space, void (*define)(relight::Library&)) noexcept;
};

}  // namespace on_relight
}  // namespace torch

#define TORCH_FN(...) (__VA_ARGS__)
#define TORCH_SELECTIVE_NAME(name) name
#define TORCH_SELECTIVE_SCHEMA(schema) schema

/// Each starts a block that defines operators in the namespace `space`, or gives them kernels for `key`.
#define TORCH_LIBRARY(space, library) TORCH_LIBRARY_IMPL(space, CatchAll, library)
#define TORCH_LIBRARY_FRAGMENT(space, library) TORCH_LIBRARY_IMPL(space, CatchAll, library)
#define TORCH_LIBRARY_IMPL(space, key, library) RELIGHT_TORCH_LIBRARY(#space, key, library, __LINE__)

// Two steps, so that the line number is expanded before it is pasted.
#define RELIGHT_TORCH_LIBRARY(space, key, library, number) RELIGHT_TORCH_BLOCK(space, key, library, number)
#define RELIGHT_TORCH_BLOCK(space, key, library, number)                                                     \
  static void torch_block_##key##_##number(::torch::Library&);                                               \
  static const ::torch::StaticLibrary torch_library_##key##_##number(space, [](::relight::Library& native) { \
    ::torch::Library block(native, space, ::c10::DispatchKey::key);                                          \
    torch_block_##key##_##number(block);                                                                     \
  });                                                                                                        \
  static void torch_block_##key##_##number(                                                                  \
      [[maybe_unused]] ::torch::Library& library)  // NOLINT(bugprone-macro-parentheses)
