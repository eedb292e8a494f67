#include "api/libtorch/include/script/library.h"

#include <algorithm>

#include "api/libtorch/host_code.h"
#include "api/libtorch/native.h"
#include "api/libtorch/run_for_host.h"
#include "ir/schema/bind_call.h"
#include "runtime/cpp_function.h"
#include "runtime/dispatch/library.h"
#include "runtime/dispatch/plugin.h"
#include "runtime/dispatch/registry.h"

namespace relight::libtorch {
namespace {

/// Returns nothing for a key that no call has.
std::optional<DispatchKey> key_for(c10::DispatchKey key) {
  switch (key) {
    case c10::DispatchKey::CPU: return DispatchKey::CPU;
    case c10::DispatchKey::CatchAll:
    case c10::DispatchKey::CompositeImplicitAutograd: return DispatchKey::CompositeImplicitAutograd;
    case c10::DispatchKey::CompositeExplicitAutograd:
    case c10::DispatchKey::CompositeExplicitAutogradNonFunctional: return DispatchKey::CompositeExplicitAutograd;
    case c10::DispatchKey::Autograd:
    case c10::DispatchKey::AutogradCPU: return DispatchKey::AutogradCPU;
    default: return std::nullopt;
  }
}

/// A kernel for autograd calls its operator again with gradients off, and that call must reach the kernel below.
CppFunction above_autograd(const torch::CppFunction& kernel) {
  return [kernel](const Operator& op, DispatchKeySet keys, Args arguments) {
    return Modes::current().is_grad_enabled ? run_kernel(kernel, arguments)
                                            : op.redispatch(keys.below(DispatchKey::AutogradFunctionality), arguments);
  };
}

}  // namespace
}  // namespace relight::libtorch

namespace own = relight::libtorch;

namespace torch::inline on_relight {

Library& Library::add(const std::function<void(relight::Library&)>& define) {
  block_ ? define(*block_) : own::install_now(define, space_);
  return *this;
}

Library& Library::def(const std::string& schema) {
  return add([&](relight::Library& library) { library.def(schema); });
}

Library& Library::def(const FunctionSchema& schema) {
  using Analysis = relight::AliasAnalysisKind;
  const bool is_conservative = schema.aliasAnalysis() == AliasAnalysisKind::CONSERVATIVE;
  return add([&](relight::Library& library) {
    library.def(toString(schema), is_conservative ? Analysis::Conservative : Analysis::FromSchema);
  });
}

Library& Library::def(const std::string& schema_or_name, const CppFunction& kernel) {
  const size_t length = schema_or_name.find('(');
  if (length != std::string::npos) return def(schema_or_name).impl(schema_or_name.substr(0, length), kernel);
  add([&](relight::Library& library) {
    library.def(own::inferred_schema(schema_or_name, kernel), relight::AliasAnalysisKind::Conservative);
  });
  return impl(schema_or_name, kernel);
}

Library& Library::def(const FunctionSchema& schema, const CppFunction& kernel) {
  const std::string& overload = schema.overload_name();
  return def(schema).impl(overload.empty() ? schema.name() : schema.name() + "." + overload, kernel);
}

Library& Library::impl(const std::string& name, const CppFunction& kernel) {
  const std::optional<relight::DispatchKey> key = own::key_for(kernel.key.value_or(key_));
  if (!key) return *this;
  const bool is_for_autograd = key == relight::DispatchKey::AutogradCPU;
  return add([&](relight::Library& library) {
    library.impl(name, *key, is_for_autograd ? own::above_autograd(kernel) : own::as_boxed(kernel));
  });
}

RegisterOperators& RegisterOperators::op(const std::string& schema_or_name, const CppFunction& kernel) {
  own::install_now(
      [&](relight::Library& native) { Library(native, "", DispatchKey::CatchAll).def(schema_or_name, kernel); });
  return *this;
}

StaticLibrary::StaticLibrary(const char* space, void (*define)(relight::Library&)) noexcept {
  const relight::StaticLibrary installed(space, std::nullopt, define);
}

}  // namespace torch::inline on_relight

namespace c10::inline on_relight {

FunctionSchema OperatorHandle::schema() const { return own::wrap(op_->schema); }

IValue OperatorHandle::call_with(ArrayRef<IValue> arguments) const {
  return own::guarded([&] {
    const std::vector<relight::Argument>& formals = op_->schema.arguments;
    TORCH_CHECK(arguments.size() == formals.size(), "got ", arguments.size(), " arguments for ", schema());
    relight::Keywords named;  // By position, those that are keyword-only would be refused.
    for (size_t i = 0; i < formals.size(); ++i) named.emplace_back(formals[i].name, own::native(arguments[i]));
    return own::wrap(own::run_for_host(*op_, relight::bind_call(op_->schema, {}, named)));
  });
}

void OperatorHandle::callBoxed(std::vector<IValue>& stack) const {
  const size_t kept = stack.size() - std::min(stack.size(), op_->schema.arguments.size());
  const IValue result = call_with(ArrayRef<IValue>(stack).slice(kept));
  stack.resize(kept);
  if (op_->schema.results.size() == 1) stack.push_back(result);
  if (op_->schema.results.size() > 1) std::ranges::copy(ivalue::TupleElements(result), std::back_inserter(stack));
}

Dispatcher& Dispatcher::singleton() {
  static Dispatcher dispatcher;
  return dispatcher;
}

std::optional<OperatorHandle> Dispatcher::findSchema(const OperatorName& name) const {
  const std::string suffix = name.overload_name.empty() ? "" : "." + name.overload_name;
  const relight::Operator* op = relight::Dispatcher::instance().try_find(name.name + suffix);
  return op ? std::optional(OperatorHandle(*op)) : std::nullopt;
}

OperatorHandle Dispatcher::findSchemaOrThrow(const char* name, const char* overload) const {
  const std::optional<OperatorHandle> handle = findSchema({name, overload});
  TORCH_CHECK(handle, "Could not find schema for ", name, ".", overload);
  return *handle;
}

}  // namespace c10::inline on_relight
