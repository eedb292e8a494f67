#include "runtime/keys/key_fallbacks.h"

#include <algorithm>

#include "ir/values/parts.h"
#include "runtime/devices.h"
#include "runtime/dispatch/library.h"
#include "runtime/keys/autocast.h"
#include "runtime/keys/autograd/tape.h"
#include "runtime/keys/functionalize.h"
#include "runtime/keys/lazy_views.h"
#include "runtime/keys/mkldnn.h"
#include "runtime/keys/nested/rules.h"
#include "runtime/keys/quantized.h"
#include "runtime/keys/sparse.h"
#include "runtime/keys/tracer.h"
#include "runtime/keys/vmap/vmap.h"
#include "runtime/keys/zero_tensor.h"

namespace relight {
namespace {

/// Whether a captured graph can hold `argument`: it follows tensors only into lists, and only on the host.
bool is_capturable(const IValue& argument) {
  switch (argument.kind()) {
    case IValue::Kind::Device: return argument.to_device().is_default();
    case IValue::Kind::List:
      return argument.to_list().element_type->is(TypeKind::Int) || std::ranges::all_of(argument.items(), is_capturable);
    case IValue::Kind::Tuple:
    case IValue::Kind::Dict:
    case IValue::Kind::Object: return false;
    default: return true;
  }
}

IValue functionalize(const Operator& op, DispatchKeySet keys, Args args) {
  if (op.kind != OperatorKind::View && !op.traits.ends_region && has_quantized_arguments(keys, args)) {
    if (!op.body && !quantized_kernel(op)) throw NeedsData("it has only a C++ kernel for quantized tensors");
    return op.redispatch({DispatchKey::QuantizedCPU}, args);
  }
  if (!std::ranges::all_of(args, is_capturable))
    throw NeedsData("it takes a tuple, a dict, an object or a device that a plan cannot hold");
  return Functionalizer::current().dispatch(op, args);
}

IValue lacks_shape_rule(const Operator& /*op*/, DispatchKeySet /*keys*/, Args /*args*/) {
  throw NeedsData("the sizes of its result depend on data, or it has no shape rule");
}

}  // namespace

void define_key_fallbacks(Library& library) {
  using enum DispatchKey;
  library.fallback(Meta, lacks_shape_rule);
  library.fallback(Fake, infer_fake_results);
  library.fallback(Capture, [](const Operator& op, DispatchKeySet, Args args) {
    return Functionalizer::current().capture().record(op, args);
  });
  library.fallback(Functionalize, functionalize);
  library.fallback(Vmap, relight::Vmap::dispatch);
  library.fallback(Conjugate, resolve_lazy_views);
  library.fallback(Negative, resolve_lazy_views);
  library.fallback(ZeroTensor, call_on_plain_zeros);
  library.fallback(ADInplaceOrView, Tape::protect_saved);
  library.fallback(Autograd, Tape::record);
  library.fallback(Tracer, trace_call);
  library.fallback(AutocastCPU, autocast);
  for (const DispatchKey key : {BackendSelect, AutocastXPU, AutocastIPU, AutocastHPU, AutocastXLA, AutocastCUDA,
                                AutocastPrivateUse1, Batched}) {
    library.fallback(key, CppFunction::fallthrough());
  }
}

const CppFunction* own_kernel(const Operator& op, DispatchKey key) {
  struct Kernels {
    CppFunction on_cpu = [](const Operator& op, DispatchKeySet, Args args) { return op.cpu_kernel(args); };
    CppFunction on_meta = [](const Operator& op, DispatchKeySet, Args args) { return op.shape_rule(args); };
    CppFunction on_any_backend = run_body_on_backend;
    CppFunction selecting = select_backend;
    CppFunction unwrapping = call_on_dense_tensors;
    CppFunction as_if_dense = [](const Operator& op, DispatchKeySet, Args args) {
      return op.redispatch(LocalKeys::applied_to({}), args);
    };
  };
  static const auto* const kernels = new Kernels;  // Never freed: tables point to them.
  // It changes a handle and no part, and capture must see that.
  if (op.is(Primitive::Rebind) && !(DispatchKeySet{key} & layout_keys).empty()) return &kernels->as_if_dense;
  switch (key) {
    case DispatchKey::CPU: return op.cpu_kernel ? &kernels->on_cpu : nullptr;
    case DispatchKey::MkldnnCPU: return op.cpu_kernel ? &kernels->unwrapping : nullptr;
    case DispatchKey::Meta: return op.shape_rule ? &kernels->on_meta : nullptr;
    case DispatchKey::QuantizedCPU:
    case DispatchKey::QuantizedCUDA:
    case DispatchKey::QuantizedMeta: return quantized_kernel(op);
    case DispatchKey::SparseCPU:
    case DispatchKey::SparseCUDA:
    case DispatchKey::SparseMeta:
    case DispatchKey::SparseCsrCPU:
    case DispatchKey::SparseCsrCUDA: return sparse_kernel(op, key);
    case DispatchKey::NestedTensorCPU:
    case DispatchKey::NestedTensorCUDA:
    case DispatchKey::NestedTensorMeta: return nested::default_kernel(op);
    case DispatchKey::CompositeExplicitAutograd: return op.body ? &kernels->on_any_backend : nullptr;
    case DispatchKey::BackendSelect: return op.cpu_kernel && device_argument(op) ? &kernels->selecting : nullptr;
    default: return nullptr;
  }
}

}  // namespace relight
