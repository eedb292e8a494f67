#include "api/libtorch/call.h"

#include <algorithm>

#include "api/libtorch/native.h"
#include "api/libtorch/run_for_host.h"
#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight::libtorch {
namespace {

using Arguments = boost::container::small_vector<IValue, 8>;

const Operator& resolve(LazyOperator& lazy) {
  const Operator* op = lazy.found.load(std::memory_order_acquire);
  if (!op) lazy.found.store(op = &Dispatcher::instance().find(lazy.full_name), std::memory_order_release);
  return *op;
}

template <class T>
IValue value_if(bool is_set, T value) {
  return is_set ? native(c10::IValue(value)) : IValue();
}

/// The arguments `dtype`, `layout`, `device` and `pin_memory`.
std::array<IValue, 4> unpacked(const c10::TensorOptions& options) {
  return {value_if(options.has_dtype(), options.dtype().toScalarType()),
          value_if(options.has_layout(), options.layout()), value_if(options.has_device(), options.device()), IValue()};
}

void apply_options(const FunctionSchema& schema, const c10::TensorOptions& options, Arguments& arguments) {
  const std::array<IValue, 4> four = unpacked(options);
  arguments.insert(arguments.begin() + *schema.find_argument("dtype"), four.begin(), four.end());
  const std::optional<size_t> format = schema.find_argument("memory_format");
  if (format && arguments[*format].is_none()) arguments[*format] = native(c10::IValue(options.memory_format_opt()));
}

/// Does for an argument what TorchScript's compiler would have done, and refuses what kernels never expect.
void prepare(const Operator& op, const Argument& formal, IValue& value) {
  if (formal.type->is(TypeKind::Tensor) && value.is_none())
    fail("{}: the tensor '{}' is undefined", op.schema.name, formal.name);
  if (value.is(IValue::Kind::Device)) require_reachable(value.to_device());
  if (!value.is(IValue::Kind::List)) return;
  std::vector<IValue>& items = value.to_list().items;
  // In a list, an undefined tensor is an empty vector that promotes nothing. As in libtorch, `cat` skips it.
  if (value.to_list().element_type->is(TypeKind::Tensor) && std::ranges::any_of(items, &IValue::is_none))
    std::ranges::replace_if(items, &IValue::is_none, IValue(Tensor::empty(DType::Bool, Dims{0})));
  if (formal.fixed_length > 1 && items.size() == 1) items.resize(*formal.fixed_length, IValue(items[0]));
}

/// Gives a factory the program's default type where it would make Floats.
void apply_default_dtype(const Operator& op, Arguments& arguments) {
  const c10::ScalarType wanted = c10::get_default_dtype_as_scalartype();
  if (wanted == c10::kFloat || std::ranges::any_of(arguments, &IValue::is_tensor)) return;
  Arguments trial = arguments;
  trial[*device_argument(op)] = Device{DeviceType::Meta};
  std::ranges::replace_if(trial, [](const IValue& value) { return value.is(IValue::Kind::Object); }, IValue());
  if (op.call({trial.data(), trial.size()}).to_tensor().dtype() == DType::Float)
    arguments[*op.schema.find_argument("dtype")] = native(wanted);
}

}  // namespace

c10::IValue call_boxed(LazyOperator& op, std::initializer_list<Operand> operands, const c10::TensorOptions* options) {
  return guarded([&] {
    const Operator& callee = resolve(op);
    const std::vector<Argument>& formals = callee.schema.arguments;
    Arguments arguments;
    for (const Operand& operand : operands) {
      c10::IValue value = operand.boxed();
      arguments.push_back(std::move(native(value)));
    }
    if (options) apply_options(callee.schema, *options, arguments);
    for (size_t i = 0; i < arguments.size(); ++i) prepare(callee, formals[i], arguments[i]);
    while (arguments.size() < formals.size()) arguments.push_back(*formals[arguments.size()].default_value);
    if (options && !options->has_dtype()) apply_default_dtype(callee, arguments);

    c10::IValue result = wrap(run_for_host(callee, {arguments.data(), arguments.size()}));
    if (options && options->requires_grad()) result.toTensor().requires_grad_();
    return result;
  });
}

}  // namespace relight::libtorch
