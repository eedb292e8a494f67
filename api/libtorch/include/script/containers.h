#pragma once

#include "ivalue.h"

namespace c10 {
inline namespace on_relight {

/// The type that `T` stands for.
template <class T>
const TypePtr& getTypePtr() {
  static const TypePtr type = bridge::Conversion<T>::type();
  return type;
}

namespace bridge {

/// `value` as a `T`. As in libtorch, that is a reference into it where there can be one.
template <class T>
decltype(auto) view(const IValue& value) {
  if constexpr (std::is_same_v<T, IValue>) {
    return (value);
  } else if constexpr (std::is_same_v<T, at::Tensor>) {
    return value.toTensor();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.toStringRef();
  } else {
    return value.to<T>();
  }
}

/// What lists of all types share.
class AnyList {
 public:
  const IValue& handle() const { return list_; }
  size_t size() const { return list_.toListRef().size(); }
  bool empty() const { return size() == 0; }
  void reserve(size_t count) const;
  void clear() const { erase_items(0, size()); }
  void pop_back() const { erase_items(size() - 1, size()); }
  TypePtr elementType() const { return list_.type()->containedTypes()[0]; }
  bool is(const AnyList& other) const { return list_.isSameIdentity(other.list_); }
  friend bool operator==(const AnyList& a, const AnyList& b) { return a.list_ == b.list_; }
  friend bool operator!=(const AnyList& a, const AnyList& b) { return a.list_ != b.list_; }

 protected:
  explicit AnyList(const TypePtr& element);
  explicit AnyList(IValue list);

  /// Throws `std::out_of_range` if there is no such item.
  IValue& slot(size_t index) const;
  void insert_item(size_t index, IValue value) const;
  void erase_items(size_t begin, size_t end) const;

 private:
  IValue list_;
};

/// What dicts of all types share. Their entries are numbered in the order of insertion.
class AnyDict {
 public:
  const IValue& handle() const { return dict_; }
  size_t size() const;
  bool empty() const { return size() == 0; }
  void clear() const;
  void reserve(size_t /*count*/) const {}
  TypePtr keyType() const { return dict_.type()->containedTypes()[0]; }
  TypePtr valueType() const { return dict_.type()->containedTypes()[1]; }
  bool is(const AnyDict& other) const { return dict_.isSameIdentity(other.dict_); }
  friend bool operator==(const AnyDict& a, const AnyDict& b) { return a.dict_ == b.dict_; }
  friend bool operator!=(const AnyDict& a, const AnyDict& b) { return a.dict_ != b.dict_; }

 protected:
  AnyDict(const TypePtr& key, const TypePtr& value);
  explicit AnyDict(IValue dict);

  /// Returns `size()` if there is no such key.
  size_t number_of(const IValue& key) const;
  const IValue& key_at(size_t number) const;
  /// Throws `std::out_of_range` if there is no such key.
  const IValue& value_of(const IValue& key) const;
  void assign(const IValue& key, IValue value) const;
  bool remove(const IValue& key) const;

 private:
  IValue dict_;
};

/// Selects the constructor that shares a list or a dict that an `IValue` holds.
struct Sharing {};

}  // namespace bridge

/// A TorchScript list. Copies are the same list.
template <class T>
class List : public bridge::AnyList {
 public:
  /// An item, which can be read and assigned. It is valid until the list changes its size.
  class Reference {
   public:
    explicit Reference(IValue& item) : item_(&item) {}
    Reference(const Reference&) = default;
    ~Reference() = default;
    Reference& operator=(const Reference& other) {  // NOLINT(bugprone-unhandled-self-assignment): IValue handles it.
      *item_ = *other.item_;
      return *this;
    }
    Reference& operator=(const T& value) {
      *item_ = value;
      return *this;
    }

    const IValue& get() const { return *item_; }
    operator T() const { return item_->to<T>(); }
    friend void swap(Reference a, Reference b) noexcept { std::swap(*a.item_, *b.item_); }

   private:
    IValue* item_;
  };

  using value_type = T;
  using size_type = size_t;
  using iterator = bridge::Position<List>;
  using const_iterator = iterator;

  List() : AnyList(getTypePtr<T>()) {}
  explicit List(const TypePtr& element) : AnyList(element) {}
  List(std::initializer_list<T> items) : List(ArrayRef<T>(items)) {}
  explicit List(ArrayRef<T> items) : List() {
    reserve(items.size());
    for (const T& item : items) push_back(item);
  }
  List(bridge::Sharing /*tag*/, IValue list) : AnyList(std::move(list)) {}

  decltype(auto) get(size_t index) const { return bridge::view<T>(slot(index)); }
  T extract(size_t index) const { return get(index); }
  void set(size_t index, const T& value) const { slot(index) = value; }
  Reference item(size_t index) const { return Reference(slot(index)); }
  Reference operator[](size_t index) { return item(index); }
  decltype(auto) operator[](size_t index) const { return get(index); }
  iterator begin() const { return {*this, 0}; }
  iterator end() const { return {*this, size()}; }

  void push_back(const T& value) const { insert_item(size(), value); }
  template <class... Parts>
  void emplace_back(Parts&&... parts) const {
    push_back(T(std::forward<Parts>(parts)...));
  }
  void append(const List& other) const {
    for (const T& value : other.vec()) push_back(value);
  }
  iterator insert(iterator position, const T& value) const {
    insert_item(position.index(), value);
    return position;
  }
  iterator erase(iterator first, const iterator& last) const {
    erase_items(first.index(), last.index());
    return first;
  }
  iterator erase(const iterator& position) const { return erase(position, position + 1); }
  void resize(size_t count, const T& value = T()) const {
    erase_items(std::min(count, size()), size());
    while (size() < count) push_back(value);
  }

  List copy() const {
    List other(elementType());
    other.append(*this);
    return other;
  }
  std::vector<T> vec() const {
    std::vector<T> values;
    for (const IValue& value : handle().toListRef()) values.push_back(value.template to<T>());
    return values;
  }
};

/// A TorchScript dict, which keeps the order of insertion. Copies are the same dict.
template <class Key, class Value>
class Dict : public bridge::AnyDict {
 public:
  class Entry {
   public:
    Entry(Dict dict, size_t number) : dict_(std::move(dict)), number_(number) {}

    decltype(auto) key() const { return bridge::view<Key>(dict_.key_at(number_)); }
    decltype(auto) value() const { return bridge::view<Value>(dict_.value_of(dict_.key_at(number_))); }
    void setValue(const Value& value) const { dict_.assign(dict_.key_at(number_), value); }

   private:
    Dict dict_;
    size_t number_;
  };

  using key_type = Key;
  using mapped_type = Value;
  using value_type = Entry;
  using size_type = size_t;
  using iterator = bridge::Position<Dict>;

  Dict() : AnyDict(getTypePtr<Key>(), getTypePtr<Value>()) {}
  Dict(const TypePtr& key, const TypePtr& value) : AnyDict(key, value) {}
  Dict(bridge::Sharing /*tag*/, IValue dict) : AnyDict(std::move(dict)) {}

  /// The result is constant so that `auto&` binds to it, as it does to libtorch's reference.
  const Entry item(size_t number) const { return {*this, number}; }
  iterator begin() const { return {*this, 0}; }
  iterator end() const { return {*this, size()}; }
  iterator find(const Key& key) const { return {*this, number_of(key)}; }
  bool contains(const Key& key) const { return number_of(key) < size(); }
  Value at(const Key& key) const { return value_of(key).template to<Value>(); }

  /// Leaves the value of a key that is there already. A `Key` and a `Value` need only be constructible from the two.
  template <class Name, class Given = Value>
  std::pair<iterator, bool> insert(const Name& name, const Given& value) const {
    const Key key(name);
    const iterator position = find(key);
    const bool is_new = position.index() == size();
    if (is_new) assign(key, Value(value));
    return {position, is_new};
  }
  template <class Name, class Given = Value>
  std::pair<iterator, bool> insert_or_assign(const Name& name, const Given& value) const {
    const std::pair<iterator, bool> outcome = insert(name, value);
    if (!outcome.second) outcome.first->setValue(Value(value));
    return outcome;
  }
  size_t erase(const Key& key) const { return remove(key) ? 1 : 0; }
  void erase(const iterator& position) const { remove(key_at(position.index())); }

  Dict copy() const {
    Dict other(keyType(), valueType());
    for (size_t i = 0; i < size(); ++i) other.assign(key_at(i), value_of(key_at(i)));
    return other;
  }
};

namespace impl {

using GenericList = List<IValue>;
using GenericDict = Dict<IValue, IValue>;

template <class T>
GenericList toList(const List<T>& list) {
  return list.handle().toList();
}
template <class T>
List<T> toTypedList(const GenericList& list) {
  return {bridge::Sharing(), list};
}
template <class Key, class Value>
GenericDict toGenericDict(const Dict<Key, Value>& dict) {
  return dict.handle().toGenericDict();
}
template <class Key, class Value>
Dict<Key, Value> toTypedDict(const GenericDict& dict) {
  return {bridge::Sharing(), dict};
}

}  // namespace impl

template <class T, bridge::unless_ivalue<T>>
IValue::IValue(const std::vector<T>& items) : IValue() {
  const List<T> list;
  for (const auto& item : items) list.push_back(item);
  *this = list;
}

template <class Key, class Value>
IValue::IValue(const std::unordered_map<Key, Value>& entries) : IValue() {
  const Dict<Key, Value> dict;
  for (const auto& [key, value] : entries) dict.insert(key, value);
  *this = dict;
}

}  // namespace on_relight
}  // namespace c10
