#include "api/python/callbacks.h"

#include <algorithm>

#include "ir/schema/bind_call.h"
#include "ir/values/conform.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// Copies are the callback's own business, which no mode or trace should see.
Tensor private_copy(const Tensor& tensor, const Geometry& layout) {
  const LocalKeys none({});
  return copy_as(tensor, tensor.dtype(), layout.strides);
}

/// `tensor` as a view of the argument in whose memory it lies, if there is one. DLPack has lost that connection.
std::optional<Tensor> as_view_of(Args args, const Tensor& tensor) {
  std::optional<Tensor> found;
  for_each_tensor(args, [&](const Tensor& argument) {
    if (!argument.is_plain() || !tensor.is_plain()) return;
    const auto address = [](const std::byte* data) { return reinterpret_cast<intptr_t>(data); };
    const int64_t width = size_of(tensor.dtype());
    const int64_t before = address(tensor.bytes()) - address(argument.storage()->data());
    if (before < 0 || before % width != 0 || before + (tensor.geometry().span() * width) > argument.storage()->bytes())
      return;
    const Geometry geometry{tensor.sizes(), tensor.strides(), before / width};
    if (tensor.dtype() == argument.dtype() && geometry == argument.geometry()) found = argument;
    if (!found) found = Tensor(argument.storage(), tensor.dtype(), geometry);
  });
  return found;
}

class ResultImporter {
 public:
  ResultImporter(Args args, Returns returns, bool may_alias) : args_(args), returns_(returns), may_alias_(may_alias) {}

  IValue import(nb::handle object, const Type& type) {
    if (type.is(TypeKind::Optional)) return import(object, *type.element());
    if (PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) {
      std::vector<IValue> items;
      for (const nb::handle item : object) {
        const size_t part = type.is(TypeKind::Tuple) ? items.size() : 0;
        items.push_back(import(item, part < type.parts().size() ? *type.parts()[part] : *Type::of(TypeKind::Any)));
      }
      return PyTuple_Check(object.ptr()) ? IValue::tuple(std::move(items))
                                         : IValue::list(Type::of(TypeKind::Any), std::move(items));
    }
    if (returns_ == Returns::Handles && nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
    nb::object source = nb::borrow(object);
    if (type.is(TypeKind::Tensor)) {  // NumPy gives a scalar where PyTorch gives a tensor of no dimensions.
      const nb::module_ numpy = nb::module_::import_("numpy");
      if (nb::isinstance(object, numpy.attr("generic"))) source = numpy.attr("array")(object);
    }
    return deep_copy(converter_.from_python(source), [&](const Tensor& tensor) { return take(tensor); });
  }

 private:
  Tensor take(const Tensor& tensor) const {
    if (returns_ == Returns::Shapes) return Tensor::meta(tensor.dtype(), tensor.sizes());
    if (std::optional<Tensor> view = may_alias_ ? as_view_of(args_, tensor) : std::nullopt) return *view;
    return private_copy(
        tensor, returns_ == Returns::ContiguousCopies ? Geometry::contiguous(tensor.sizes()) : layout_for(tensor));
  }

  Args args_;
  Returns returns_;
  bool may_alias_;
  Converter converter_;
};

/// None, the one result's type, or a tuple.
TypePtr result_type_of(const FunctionSchema& schema) {
  std::vector<TypePtr> types;
  for (const Argument& result : schema.results) types.push_back(without_variables(result.type));
  if (types.empty()) return Type::of(TypeKind::None);
  return types.size() == 1 ? types[0] : Type::tuple(std::move(types));
}

}  // namespace

bool writes_container(const FunctionSchema& schema) {
  return std::ranges::any_of(schema.arguments, [](const Argument& argument) {
    const bool is_container = argument.type->may_contain(TypeKind::List) || argument.type->may_contain(TypeKind::Dict);
    return is_container && argument.alias && argument.alias->is_write;
  });
}

nb::object expose(const IValue& value) {
  if (value.is_tensor()) {
    const Tensor& tensor = value.to_tensor();
    // Python may keep the tensor beyond a capture, so its sizes are made plain. That would cost a leaf its lineage.
    if ((!tensor.has_data() || tensor.is_variable()) && !tensor.requires_grad())
      tensor.rebind(tensor.view(tensor.geometry().with({})));
    // A plan lends its arena only for the call.
    return nb::cast(tensor.storage()->is_borrowed() ? private_copy(tensor, layout_for(tensor)) : tensor,
                    nb::rv_policy::copy);
  }
  if (value.is(IValue::Kind::Dict)) {
    nb::dict dict;
    for (const auto& [key, item] : value.to_dict().entries()) dict[expose(key)] = expose(item);
    return dict;
  }
  if (!value.is(IValue::Kind::List) && !value.is(IValue::Kind::Tuple)) return Converter().to_python(value);
  nb::list items;
  for (const IValue& item : value.items()) items.append(expose(item));
  return value.is(IValue::Kind::List) ? nb::object(items) : nb::tuple(items);
}

std::pair<nb::tuple, nb::dict> expose_arguments(const FunctionSchema& schema, Args args) {
  nb::list positional;
  nb::dict keywords;
  for (size_t i = 0; i < args.size(); ++i) {
    if (i < schema.arguments.size() && schema.arguments[i].is_keyword_only) {
      keywords[schema.arguments[i].name.c_str()] = expose(args[i]);
    } else {
      positional.append(expose(args[i]));
    }
  }
  return {nb::tuple(positional), keywords};
}

IValue import_results(const Operator& op, Args args, nb::handle returned, Returns returns) {
  if (op.schema.results.empty()) return {};
  const TypePtr type = result_type_of(op.schema);
  const auto refuse = [&](std::string_view found) {
    fail("the Python function must return {}, but returned {}", annotation(*type), found);
  };
  IValue value;
  try {
    value = ResultImporter(args, returns, op.may_alias()).import(returned, *type);
  } catch (const Error& error) {
    refuse(fmt::format("{} ({})", nb::inst_name(returned).c_str(), error.message()));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse(fmt::format("{} ({})", nb::inst_name(returned).c_str(), nb::str(error.value()).c_str()));
  }
  if (value.is(IValue::Kind::Bool) && type->is(TypeKind::Number)) return value;
  std::optional<IValue> fitted = conform(value, type);
  if (!fitted) refuse(annotation(*value.type()));
  return std::move(*fitted);
}

IValue call_python(nb::handle function, const Operator& op, Args args, Returns returns) {
  const auto [positional, keywords] = expose_arguments(op.schema, args);
  return import_results(op, args, function(*positional, **keywords), returns);
}

}  // namespace relight
