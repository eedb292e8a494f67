#include "api/c/exported.h"

#include "ir/graph/module.h"
#include "ir/support/limits.h"

namespace relight::c {
namespace {

using Kind = IValue::Kind;

const TypePtr& any() { return Type::of(TypeKind::Any); }

std::vector<IValue> all_exported(const std::vector<IValue>& items) {
  const Nested nested;
  std::vector<IValue> result;
  result.reserve(items.size());
  for (const IValue& item : items) result.push_back(exported(item));
  return result;
}

IValue named_tuple(const std::string& name, std::vector<std::string> fields, const std::vector<IValue>& items) {
  TypePtr type = Type::named_tuple(name, std::move(fields), std::vector(items.size(), any()));
  return std::make_shared<const Tuple>(Tuple{all_exported(items), std::move(type)});
}

IValue exported_object(const Object& object) {
  std::vector<std::string> fields;
  for (const ClassType::Attribute& attribute : object.type->attributes()) fields.push_back(attribute.name);
  return named_tuple(object.type->name(), std::move(fields), object.slots);
}

IValue exported_dict(const Dict& dict) {
  const Nested nested;
  auto result = std::make_shared<Dict>(any(), any());
  for (const auto& [key, item] : dict.entries()) result->set(exported(key), exported(item));
  return result;
}

/// A tensor of its own, whose sizes no later call can change.
Tensor exported_tensor(const Tensor& tensor) {
  if (tensor.is_wrapper())
    fail(ErrorKind::Unsupported, "C cannot read {}; let the model return its parts, or a dense tensor", tensor);
  if (!tensor.is_plain()) fail(ErrorKind::Unsupported, "C cannot read a tensor with {}", tensor.keys());
  return {tensor.storage(), tensor.dtype(), tensor.geometry()};
}

}  // namespace

// No type of the model's is kept, since a class points at code that the value may outlive.
IValue exported(const IValue& value) {
  switch (value.kind()) {
    case Kind::Device: return to_string(value.to_device());
    case Kind::Tensor: return exported_tensor(value.to_tensor());
    case Kind::List: return IValue::list(any(), all_exported(value.items()));
    case Kind::Tuple: {
      const TypePtr& type = value.to_tuple().named_type;
      return type ? named_tuple(type->name(), type->fields(), value.items())
                  : IValue::tuple(all_exported(value.items()));
    }
    case Kind::Dict: return exported_dict(value.to_dict());
    case Kind::Object: return exported_object(*value.to_object());
    case Kind::Enum: return exported(value.to_enum().type->members()[value.to_enum().index].value);
    default: return value;
  }
}

}  // namespace relight::c
