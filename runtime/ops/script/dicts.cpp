#include "runtime/dispatch/library.h"

namespace relight {
namespace {

/// One schema for each type of key, which `{0}` stands for.
Schemas for_keys(fmt::format_string<const char*&> pattern) {
  Schemas schemas;
  for (const char* key : {"str", "int", "bool", "float", "complex", "Tensor"}) {
    schemas.push_back(fmt::format(pattern, key));
  }
  return schemas;
}

IValue value_at(const Dict& dict, const IValue& key) {
  const IValue* value = dict.find(key);
  if (!value) fail("KeyError: {}", key.is(IValue::Kind::String) ? key.to_str() : to_string(key));
  return *value;
}

IValue value_or(const Dict& dict, const IValue& key, const IValue& fallback) {
  const IValue* value = dict.find(key);
  return value ? *value : fallback;
}

IValue pop(const IValue& dict, const IValue& key) {
  IValue value = value_at(dict.to_dict(), key);
  dict.to_dict().erase(key);
  return value;
}

IValue pair_of(const Dict::Entry& entry) { return IValue::tuple({entry.first, entry.second}); }

template <class Part>
IValue list_of(const Dict& dict, TypePtr type, Part part) {
  std::vector<IValue> items;
  for (const Dict::Entry& entry : dict.entries()) items.push_back(std::invoke(part, entry));
  return IValue::list(std::move(type), std::move(items));
}

void define_construction(Library& library) {
  library.builtin("aten::dict() -> Dict(str, Tensor)",
                  [] { return std::make_shared<Dict>(Type::of(TypeKind::String), Type::of(TypeKind::Tensor)); });
  library.builtin(for_keys("aten::dict.{0}(({0}, tVal)[] inputs) -> Dict({0}, tVal)"), [](const List& pairs) {
    auto dict = std::make_shared<Dict>(pairs.element_type->parts().at(0), pairs.element_type->parts().at(1));
    for (const IValue& pair : pairs.items) dict->set(pair.items().at(0), pair.items().at(1));
    return dict;
  });
  library
      .builtin(for_keys("aten::dict.Dict_{0}(Dict({0}, t)(a) self) -> Dict({0}, t)"),
               [](const Dict& dict) { return std::make_shared<Dict>(dict); })
      .also("aten::copy");
}

void define_access(Library& library) {
  library.builtin(for_keys("aten::len.Dict_{0}(Dict({0}, t) self) -> int"),
                  [](const Dict& dict) { return std::ssize(dict.entries()); });
  library.builtin(for_keys("aten::__contains__.{0}(Dict({0}, t) dict, {0} key) -> bool"),
                  [](const Dict& dict, const IValue& key) { return dict.find(key) != nullptr; });
  library.builtin(for_keys("aten::__getitem__.Dict_{0}(Dict({0}, t) self, {0} key) -> t(*)"), value_at);
  library.builtin(for_keys("aten::get.{0}(Dict({0}, t) self, {0} key) -> t(*)?"),
                  [](const Dict& dict, const IValue& key) { return value_or(dict, key, {}); });
  library.builtin(for_keys("aten::get.default_{0}(Dict({0}, t) self, {0} key, t(b -> *) default_value) -> t(*)"),
                  value_or);
  library.builtin(for_keys("aten::keys.{0}(Dict({0}, t) self) -> {0}[](*)"),
                  [](const Dict& dict) { return list_of(dict, dict.key_type, &Dict::Entry::first); });
  library.builtin(for_keys("aten::values.{0}(Dict({0}, t) self) -> t[](*)"),
                  [](const Dict& dict) { return list_of(dict, dict.value_type, &Dict::Entry::second); });
  library.builtin(for_keys("aten::items.{0}(Dict({0}, t) self) -> (({0}, t)[](*))"), [](const Dict& dict) {
    return list_of(dict, Type::tuple({dict.key_type, dict.value_type}), pair_of);
  });
}

void define_mutation(Library& library) {
  library.builtin(for_keys("aten::_set_item.{0}(Dict({0}, t)(a!) l, {0}(b -> *) idx, t(c -> *) v) -> ()"),
                  [](const IValue& dict, const IValue& key, const IValue& value) { dict.to_dict().set(key, value); });
  library.builtin(
      for_keys("aten::setdefault.{0}(Dict({0}, t)(a!) self, {0}(b -> *) key, t(c -> *) default_value) -> t(*)"),
      [](const IValue& dict, const IValue& key, const IValue& fallback) {
        IValue value = value_or(dict.to_dict(), key, fallback);
        dict.to_dict().set(key, value);
        return value;
      });
  library.builtin(for_keys("aten::update.{0}(Dict({0}, t)(a!) self, Dict({0}, t) to_add) -> ()"),
                  [](const IValue& dict, const Dict& other) {
                    if (&dict.to_dict() == &other) return;
                    for (const auto& [key, value] : other.entries()) dict.to_dict().set(key, value);
                  });
  library.builtin(for_keys("aten::pop.Dict_{0}(Dict({0}, t)(a!) self, {0} key) -> t(*)"), pop);
  library.builtin(
      for_keys("aten::pop.Dict_default_{0}(Dict({0}, t)(a!) self, {0} key, t(b -> *) default_value) -> t(*)"),
      [](const IValue& dict, const IValue& key, const IValue& fallback) {
        return dict.to_dict().find(key) ? pop(dict, key) : fallback;
      });
  library.builtin(for_keys("aten::Delete.Dict_{0}(Dict({0}, t)(a!) self, {0} key) -> ()"),
                  [](const IValue& dict, const IValue& key) { pop(dict, key); });
  library.builtin(for_keys("aten::popitem.{0}(Dict({0}, t)(a!) self) -> (({0}, t)(*))"), [](const IValue& dict) {
    check(!dict.to_dict().entries().empty(), "popitem(): dictionary is empty");
    IValue pair = pair_of(dict.to_dict().entries().front());  // Python takes the last, but TorchScript the first.
    dict.to_dict().erase(pair.items()[0]);
    return pair;
  });
  library.builtin(for_keys("aten::clear.{0}(Dict({0}, t)(a!) self) -> ()"),
                  [](const IValue& dict) { dict.to_dict().clear(); });
}

const Family family("dicts", [](Library& library) {
  define_construction(library);
  define_access(library);
  define_mutation(library);
});

}  // namespace
}  // namespace relight
