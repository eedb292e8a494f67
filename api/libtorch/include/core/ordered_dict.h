#pragma once

#include <unordered_map>

#include "error.h"

namespace torch {
inline namespace on_relight {

/// A map that keeps the order of insertion. Unlike `c10::Dict` it holds any C++ type, and copies are independent.
template <class Key, class Value>
class OrderedDict {
 public:
  class Item {
   public:
    Item(Key key, Value value) : pair_(std::move(key), std::move(value)) {}

    const Key& key() const { return pair_.first; }
    Value& value() { return pair_.second; }
    const Value& value() const { return pair_.second; }
    const std::pair<Key, Value>& pair() const { return pair_; }
    Value& operator*() { return value(); }
    const Value& operator*() const { return value(); }
    Value* operator->() { return &value(); }
    const Value* operator->() const { return &value(); }

   private:
    std::pair<Key, Value> pair_;
  };

  OrderedDict() = default;
  OrderedDict(std::initializer_list<Item> items) {
    for (const Item& item : items) insert(item.key(), item.value());
  }

  size_t size() const { return items_.size(); }
  bool is_empty() const { return items_.empty(); }
  auto begin() { return items_.begin(); }
  auto begin() const { return items_.begin(); }
  auto end() { return items_.end(); }
  auto end() const { return items_.end(); }
  const std::vector<Item>& items() const { return items_; }
  std::vector<Key> keys() const {
    return collect<Key>([](const Item& item) { return item.key(); });
  }
  std::vector<Value> values() const {
    return collect<Value>([](const Item& item) { return item.value(); });
  }

  bool contains(const Key& key) const { return positions_.count(key) > 0; }
  /// These return null if there is no such key, where `[]` throws.
  Value* find(const Key& key) { return contains(key) ? &(*this)[key] : nullptr; }
  const Value* find(const Key& key) const { return contains(key) ? &(*this)[key] : nullptr; }
  Value& operator[](const Key& key) { return items_[position_of(key)].value(); }
  const Value& operator[](const Key& key) const { return items_[position_of(key)].value(); }
  Item& operator[](size_t position) { return items_.at(position); }
  const Item& operator[](size_t position) const { return items_.at(position); }

  /// Throws if the key is there already.
  Value& insert(const Key& key, Value value) {
    TORCH_CHECK(positions_.emplace(key, size()).second, "Key '", key, "' already defined");
    return items_.emplace_back(key, std::move(value)).value();
  }
  void clear() { *this = {}; }

 private:
  size_t position_of(const Key& key) const {
    TORCH_CHECK(contains(key), "Key '", key, "' is not defined");
    return positions_.at(key);
  }
  template <class Part, class Read>
  std::vector<Part> collect(Read read) const {
    std::vector<Part> parts;
    std::transform(begin(), end(), std::back_inserter(parts), read);
    return parts;
  }

  std::vector<Item> items_;
  std::unordered_map<Key, size_t> positions_;
};

}  // namespace on_relight
}  // namespace torch
