#include "api/libtorch/include/script/containers.h"

#include <stdexcept>

#include "api/libtorch/native.h"

using relight::libtorch::guarded;
using relight::libtorch::lend;
using relight::libtorch::native;
using relight::libtorch::wrap;

namespace c10::inline on_relight::bridge {

AnyList::AnyList(const TypePtr& element) : list_(wrap(relight::IValue::list(element->native()))) {}

AnyList::AnyList(IValue list) : list_(std::move(list)) {
  TORCH_CHECK(list_.isList(), "Expected GenericList but got ", list_.tagKind());
}

void AnyList::reserve(size_t count) const { native(list_).to_list().items.reserve(count); }

IValue& AnyList::slot(size_t index) const { return lend(native(list_).to_list().items.at(index)); }

void AnyList::insert_item(size_t index, IValue value) const {
  std::vector<relight::IValue>& items = native(list_).to_list().items;
  if (index > items.size()) throw std::out_of_range("the position lies outside the list");
  items.insert(items.begin() + index, std::move(native(value)));
}

void AnyList::erase_items(size_t begin, size_t end) const {
  std::vector<relight::IValue>& items = native(list_).to_list().items;
  if (begin > end || end > items.size()) throw std::out_of_range("the position lies outside the list");
  items.erase(items.begin() + begin, items.begin() + end);
}

AnyDict::AnyDict(const TypePtr& key, const TypePtr& value)
    : dict_(wrap(std::make_shared<relight::Dict>(key->native(), value->native()))) {}

AnyDict::AnyDict(IValue dict) : dict_(std::move(dict)) {
  TORCH_CHECK(dict_.isGenericDict(), "Expected GenericDict but got ", dict_.tagKind());
}

size_t AnyDict::size() const { return native(dict_).to_dict().entries().size(); }

void AnyDict::clear() const { native(dict_).to_dict().clear(); }

size_t AnyDict::number_of(const IValue& key) const {
  const relight::Dict& dict = native(dict_).to_dict();
  const relight::IValue* value = guarded([&] { return dict.find(native(key)); });
  if (!value) return size();
  // The values lie in the order of the entries, so their addresses are sorted.
  const auto address = [](const relight::Dict::Entry& entry) { return &entry.second; };
  return std::ranges::lower_bound(dict.entries(), value, {}, address) - dict.entries().begin();
}

const IValue& AnyDict::key_at(size_t number) const { return lend(native(dict_).to_dict().entries().at(number).first); }

const IValue& AnyDict::value_of(const IValue& key) const {
  const size_t number = number_of(key);
  if (number == size()) throw std::out_of_range(c10::str("the dict has no key ", key));
  return lend(native(dict_).to_dict().entries()[number].second);
}

void AnyDict::assign(const IValue& key, IValue value) const {
  guarded([&] { native(dict_).to_dict().set(native(key), std::move(native(value))); });
}

bool AnyDict::remove(const IValue& key) const {
  const relight::IValue copy = native(key);  // The key may lie in the dict.
  return guarded([&] { return native(dict_).to_dict().erase(copy); });
}

}  // namespace c10::inline on_relight::bridge
