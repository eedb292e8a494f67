#include "api/c/values.h"

#include <algorithm>
#include <array>

#include "api/c/tensors.h"

using namespace relight;
using namespace relight::c;

namespace {

using Kind = IValue::Kind;

struct KindInfo {
  Kind kind;
  std::string_view name;
};

/// The kinds are listed by `relight_kind`. `exported` lets no other kind through.
constexpr std::array kinds{
    KindInfo{Kind::None, "None"},
    KindInfo{Kind::Bool, "a bool"},
    KindInfo{Kind::Int, "an int"},
    KindInfo{Kind::Float, "a float"},
    KindInfo{Kind::Complex, "a complex number"},
    KindInfo{Kind::String, "a string"},
    KindInfo{Kind::Tensor, "a tensor"},
    KindInfo{Kind::List, "a list"},
    KindInfo{Kind::Tuple, "a tuple"},
    KindInfo{Kind::Dict, "a dict"},
};

relight_kind code_of(Kind kind) { return std::ranges::find(kinds, kind, &KindInfo::kind) - kinds.begin(); }

std::string_view name_of(Kind kind) { return kinds.at(code_of(kind)).name; }

[[noreturn]] void fail_kind(const IValue& value, std::string_view wanted) {
  fail(ErrorKind::Usage, "the value is {}, not {}", name_of(value.kind()), wanted);
}

const IValue& unwrap_as(const relight_value* value, Kind wanted) {
  if (!unwrap(value).is(wanted)) fail_kind(unwrap(value), name_of(wanted));
  return unwrap(value);
}

std::vector<IValue> unwrap_all(const relight_value* const* values, size_t count, std::string_view name) {
  std::vector<IValue> all;
  for (const relight_value* value : array_of(values, count, name)) {
    if (!value) fail(ErrorKind::Usage, "{}[{}] is NULL", name, all.size());
    all.push_back(unwrap(value));
  }
  return all;
}

template <class Item>
const Item& item_at(const std::vector<Item>& items, size_t index) {
  if (index >= items.size()) fail(ErrorKind::Usage, "there is no item {}, since the length is {}", index, items.size());
  return items[index];
}

/// It is empty unless `value` is a named tuple.
std::span<const std::string> fields_of(const IValue& value) {
  if (!value.is(Kind::Tuple) || !value.to_tuple().named_type) return {};
  return value.to_tuple().named_type->fields();
}

const IValue* find_item(const IValue& value, const std::string& name) {
  if (value.is(Kind::Dict)) return value.to_dict().find(name);
  const std::span<const std::string> fields = fields_of(value);
  if (fields.empty()) fail_kind(value, "a dict or a named tuple");
  const auto field = std::ranges::find(fields, name);
  return field == fields.end() ? nullptr : &value.items()[field - fields.begin()];
}

}  // namespace

relight_error* relight_value_new_none(relight_value** value) {
  return produce_value(value, "value", [] { return IValue(); });
}

relight_error* relight_value_new_bool(bool flag, relight_value** value) {
  return produce_value(value, "value", [&] { return flag; });
}

relight_error* relight_value_new_int(int64_t number, relight_value** value) {
  return produce_value(value, "value", [&] { return number; });
}

relight_error* relight_value_new_float(double number, relight_value** value) {
  return produce_value(value, "value", [&] { return number; });
}

relight_error* relight_value_new_complex(double real, double imaginary, relight_value** value) {
  return produce_value(value, "value", [&] { return Complex(real, imaginary); });
}

relight_error* relight_value_new_string(const char* bytes, size_t length, relight_value** value) {
  return produce_value(value, "value", [&] {
    const std::span<const char> text = array_of(bytes, length, "bytes");
    return std::string(text.begin(), text.end());
  });
}

relight_error* relight_value_new_tensor(const relight_tensor* tensor, relight_value** value) {
  return produce_value(value, "value", [&] { return borrow(*required(tensor, "tensor")); });
}

relight_error* relight_value_new_list(const relight_value* const* items, size_t count, relight_value** value) {
  return produce_value(value, "value",
                       [&] { return IValue::list(Type::of(TypeKind::Any), unwrap_all(items, count, "items")); });
}

relight_error* relight_value_new_tuple(const relight_value* const* items, size_t count, relight_value** value) {
  return produce_value(value, "value", [&] { return IValue::tuple(unwrap_all(items, count, "items")); });
}

relight_error* relight_value_new_dict(const relight_value* const* keys, const relight_value* const* items, size_t count,
                                      relight_value** value) {
  return produce_value(value, "value", [&] {
    const std::vector<IValue> all_keys = unwrap_all(keys, count, "keys");
    const std::vector<IValue> all_items = unwrap_all(items, count, "items");
    auto dict = std::make_shared<Dict>(Type::of(TypeKind::Any), Type::of(TypeKind::Any));
    for (size_t i = 0; i < count; ++i) {
      if (dict->find(all_keys[i])) fail(ErrorKind::Usage, "the key {} is given twice", all_keys[i]);
      dict->set(all_keys[i], all_items[i]);
    }
    return dict;
  });
}

void relight_value_free(relight_value* value) { delete reinterpret_cast<IValue*>(value); }

relight_kind relight_value_kind(const relight_value* value) {
  return code_of(value ? unwrap(value).kind() : Kind::None);
}

relight_error* relight_value_get_bool(const relight_value* value, bool* flag) {
  return produce(flag, "flag", [&] { return unwrap_as(value, Kind::Bool).to_bool(); });
}

relight_error* relight_value_get_int(const relight_value* value, int64_t* number) {
  return produce(number, "number", [&] { return unwrap_as(value, Kind::Int).to_int(); });
}

relight_error* relight_value_get_float(const relight_value* value, double* number) {
  return produce(number, "number", [&] { return unwrap_as(value, Kind::Float).to_double(); });
}

relight_error* relight_value_get_complex(const relight_value* value, double* real, double* imaginary) {
  return produce(imaginary, "imaginary", [&] {
    const Complex number = unwrap_as(value, Kind::Complex).to_scalar().to_complex();
    *required(real, "real") = number.real();
    return number.imag();
  });
}

relight_error* relight_value_get_string(const relight_value* value, const char** bytes, size_t* length) {
  return produce(bytes, "bytes", [&] {
    const std::string& text = unwrap_as(value, Kind::String).to_str();
    if (length) *length = text.size();
    return text.c_str();
  });
}

relight_error* relight_value_get_tensor(const relight_value* value, relight_tensor* tensor) {
  return produce(tensor, "tensor", [&] { return describe(unwrap_as(value, Kind::Tensor).to_tensor()); });
}

size_t relight_value_length(const relight_value* value) {
  switch (relight_value_kind(value)) {
    case RELIGHT_KIND_LIST:
    case RELIGHT_KIND_TUPLE: return unwrap(value).items().size();
    case RELIGHT_KIND_DICT: return unwrap(value).to_dict().entries().size();
    default: return 0;
  }
}

relight_error* relight_value_item(const relight_value* value, size_t index, const relight_value** item) {
  return produce(item, "item", [&] {
    const IValue& container = unwrap(value);
    if (container.is(Kind::Dict)) return wrap(item_at(container.to_dict().entries(), index).second);
    if (!container.is(Kind::List) && !container.is(Kind::Tuple)) fail_kind(container, "a list, a tuple or a dict");
    return wrap(item_at(container.items(), index));
  });
}

relight_error* relight_value_key(const relight_value* value, size_t index, const relight_value** key) {
  return produce(key, "key",
                 [&] { return wrap(item_at(unwrap_as(value, Kind::Dict).to_dict().entries(), index).first); });
}

const char* relight_value_field(const relight_value* value, size_t index) {
  if (!value) return nullptr;
  const std::span<const std::string> fields = fields_of(unwrap(value));
  return index < fields.size() ? fields[index].c_str() : nullptr;
}

relight_error* relight_value_find(const relight_value* value, const char* name, const relight_value** item) {
  return produce(item, "item", [&] {
    const IValue* found = find_item(unwrap(value), required(name, "name"));
    if (!found) fail(ErrorKind::Usage, "the value has no item '{}'", name);
    return wrap(*found);
  });
}

relight_error* relight_value_copy_tensors(const relight_value* value, const relight_tensor* outputs, size_t count) {
  return guarded([&] { copy_tensors(unwrap(value), borrow_all(outputs, count, "outputs")); });
}
