#include "ir/values/ivalue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container_hash/hash.hpp>
#include <list>
#include <unordered_set>

#include "ir/budget.h"
#include "ir/values/class_type.h"
#include "ir/values/custom_class.h"
#include "ir/values/parts.h"

namespace relight {

using Kind = IValue::Kind;

template <class Visit>
auto IValue::with_handle(Visit visit) const {
  if (is_tensor()) return visit(&IValue::tensor_);
  return is(Kind::Object) ? visit(&IValue::object_) : visit(&IValue::shared_);
}

void IValue::copy_handle(const IValue& other) noexcept {
  with_handle([&](auto handle) { std::construct_at(&(this->*handle), other.*handle); });
}

void IValue::take_handle(IValue& other) noexcept {
  with_handle([&](auto handle) { std::construct_at(&(this->*handle), std::move(other.*handle)); });
  other.destroy_handle();
}

void IValue::replace_handle(IValue& other) noexcept {
  if (this == &other) return;
  const IValue old = std::move(*this);  // It may own `other`.
  take(other);
}

void IValue::destroy_handle() noexcept {
  with_handle([&](auto handle) { std::destroy_at(&(this->*handle)); });
  kind_ = Kind::None;
  std::construct_at(&immediate_);
}

void IValue::release_handle() noexcept {
  if (kind_ >= Kind::List && (is(Kind::Object) ? object_.use_count() : shared_.use_count()) == 1) {
    release_container();
  } else {
    destroy_handle();
  }
}

/// A model can nest containers without end, so those that lie deep are freed by a loop and not by recursion.
void IValue::release_container() noexcept {
  struct Release {
    int depth = 0;
    std::vector<IValue> postponed;
  };
  constexpr int deepest_release = 32;
  thread_local Release* release = nullptr;
  if (!release) {
    Release outermost;
    release = &outermost;
    for (destroy_handle(); !outermost.postponed.empty(); destroy_handle()) {
      take(outermost.postponed.back());
      outermost.postponed.pop_back();
    }
    release = nullptr;
  } else if (release->depth < deepest_release) {
    ++release->depth;
    destroy_handle();
    --release->depth;
  } else {
    release->postponed.push_back(std::move(*this));
  }
}

IValue::IValue(Complex value) : kind_(Kind::Complex), shared_(std::make_shared<Complex>(value)) {}
IValue::IValue(std::string value) : kind_(Kind::String), shared_(std::make_shared<std::string>(std::move(value))) {}
IValue::IValue(std::shared_ptr<List> value) noexcept : kind_(Kind::List), shared_(std::move(value)) {}
IValue::IValue(std::shared_ptr<const Tuple> value) noexcept
    : kind_(Kind::Tuple), shared_(std::const_pointer_cast<Tuple>(std::move(value))) {}
IValue::IValue(std::shared_ptr<Dict> value) noexcept : kind_(Kind::Dict), shared_(std::move(value)) {}
IValue::IValue(std::shared_ptr<Object> value) noexcept : kind_(Kind::Object), object_(std::move(value)) {}
IValue::IValue(EnumValue value) : kind_(Kind::Enum), shared_(std::make_shared<EnumValue>(std::move(value))) {}
IValue::IValue(const Dims& ints) : IValue(list(Type::of(TypeKind::Int), {ints.begin(), ints.end()})) {}
IValue::IValue(const std::vector<Tensor>& tensors)
    : IValue(list(Type::of(TypeKind::Tensor), {tensors.begin(), tensors.end()})) {}

IValue::IValue(Tensor value) noexcept : kind_(Kind::Tensor), tensor_(std::move(value)) {
  if (!tensor_.defined()) destroy_handle();
}

IValue::IValue(const Scalar& value) : IValue() {
  switch (value.category()) {
    case Category::Bool: *this = value.to_bool(); break;
    case Category::Integer:
      kind_ = Kind::Int;
      immediate_ = {{.integer = value.integer_}, value.bits_};
      break;
    case Category::Floating:
      kind_ = Kind::Float;
      immediate_ = {{.real = value.number_.real()}, value.bits_};
      break;
    case Category::Complex: *this = value.to_complex(); break;
  }
}

IValue IValue::list(TypePtr element_type, std::vector<IValue> items) {
  return std::make_shared<List>(List{std::move(element_type), std::move(items)});
}

IValue IValue::tuple(std::vector<IValue> items) {
  return std::make_shared<const Tuple>(Tuple{.items = std::move(items)});
}

void IValue::fail_kind(Kind wanted) const {
  static constexpr std::array names{"None",     "a bool",    "an int",   "a float", "a complex number",
                                    "a string", "a device",  "a tensor", "a list",  "a tuple",
                                    "a dict",   "an object", "an enum"};
  fail("expected {}, but found {}", names[static_cast<size_t>(wanted)], names[static_cast<size_t>(kind_)]);
}

Scalar IValue::to_scalar() const {
  if (is(Kind::Bool)) return to_bool();
  if (is(Kind::Complex)) return shared<Complex>(Kind::Complex);
  Scalar number = is(Kind::Int) ? Scalar(immediate_.value.integer) : Scalar(as(Kind::Float).immediate_.value.real);
  number.bits_ = immediate_.bits;
  return number;
}

bool IValue::is_variable() const {
  if (is_immediate()) return immediate_.bits.is_variable();
  if (is_tensor()) return tensor_.is_variable();
  if (!is(Kind::List) && !is(Kind::Tuple)) return false;
  const Nested nested;
  return std::ranges::any_of(items(), &IValue::is_variable);
}

IValue IValue::with(const SizeValues& values) const {
  if (is(Kind::Int) || is(Kind::Float)) return to_scalar().with(values);
  if (!is_variable()) return *this;
  if (is_tensor()) return tensor_.with(values);
  std::vector<IValue> plain;
  for (const IValue& item : items()) plain.push_back(item.with(values));
  if (is(Kind::List)) return list(to_list().element_type, std::move(plain));
  return std::make_shared<const Tuple>(Tuple{std::move(plain), to_tuple().named_type});
}

const std::vector<IValue>& IValue::items() const { return is(Kind::Tuple) ? to_tuple().items : to_list().items; }

Dims IValue::to_dims() const {
  Dims dims;
  for (const IValue& item : items()) dims.push_back(item.to_size());
  return dims;
}

const void* IValue::identity() const {
  switch (kind()) {
    case Kind::Tensor: return to_tensor().identity();
    case Kind::List: return &to_list();
    case Kind::Dict: return &to_dict();
    case Kind::Object: return to_object().get();
    default: return nullptr;
  }
}

TypePtr IValue::type() const {
  switch (kind()) {
    case Kind::None: return Type::of(TypeKind::None);
    case Kind::Bool: return Type::of(TypeKind::Bool);
    case Kind::Int: return Type::of(TypeKind::Int);
    case Kind::Float: return Type::of(TypeKind::Float);
    case Kind::Complex: return Type::of(TypeKind::Complex);
    case Kind::String: return Type::of(TypeKind::String);
    case Kind::Device: return Type::of(TypeKind::Device);
    case Kind::Tensor: return Type::tensor(to_tensor().dtype(), to_tensor().geometry());
    case Kind::List: return Type::list(to_list().element_type);
    case Kind::Dict: return Type::dict(to_dict().key_type, to_dict().value_type);
    case Kind::Object: return to_object()->type;
    case Kind::Enum: return to_enum().type;
    case Kind::Tuple: break;
  }
  if (to_tuple().named_type) return to_tuple().named_type;
  const Nested nested;
  std::vector<TypePtr> parts;
  for (const IValue& item : items()) parts.push_back(unshaped(item.type()));
  return Type::tuple(std::move(parts));
}

bool identical(const IValue& a, const IValue& b) {
  using Bits = std::array<uint64_t, 2>;
  if (a.kind() != b.kind()) return false;
  if (a.is_number() && (a.is_variable() || b.is_variable()))
    return a.to_scalar().identity() == b.to_scalar().identity();
  switch (a.kind()) {
    case Kind::None: return true;
    case Kind::Bool:
    case Kind::Int: return a.to_scalar() == b.to_scalar();
    case Kind::Float:
    case Kind::Complex:
      return std::bit_cast<Bits>(a.to_scalar().to_complex()) == std::bit_cast<Bits>(b.to_scalar().to_complex());
    case Kind::String: return a.to_str() == b.to_str();
    case Kind::Device: return a.to_device() == b.to_device();
    case Kind::Tuple: {
      const Nested nested;
      return std::ranges::equal(a.items(), b.items(), identical);
    }
    case Kind::Enum: return a.to_enum().type == b.to_enum().type && a.to_enum().index == b.to_enum().index;
    default: return a.identity() == b.identity();
  }
}

bool equal(const IValue& a, const IValue& b) {
  if (a.is_number() && b.is_number()) return a.to_scalar() == b.to_scalar();
  if (a.kind() != b.kind()) return false;
  if (!a.is(Kind::List) && !a.is(Kind::Tuple) && !a.is(Kind::Dict)) return identical(a, b);
  const Nested nested;
  if (!a.is(Kind::Dict)) return std::ranges::equal(a.items(), b.items(), equal);
  const auto is_in_b = [&](const Dict::Entry& entry) {
    const IValue* other = b.to_dict().find(entry.first);
    return other && equal(entry.second, *other);
  };
  return a.to_dict().entries().size() == b.to_dict().entries().size() &&
         std::ranges::all_of(a.to_dict().entries(), is_in_b);
}

size_t hash(const IValue& value) {
  switch (value.kind()) {
    case Kind::Int: return std::hash<int64_t>()(value.to_int());
    case Kind::Bool:
    case Kind::Float:
    case Kind::Complex: return std::hash<double>()(value.to_scalar().to_double());
    case Kind::String: return std::hash<std::string>()(value.to_str());
    case Kind::Enum: return value.to_enum().index;
    case Kind::Tensor:
    case Kind::Object: return std::hash<const void*>()(value.identity());
    case Kind::List:
    case Kind::Tuple: {
      const Nested nested;
      size_t seed = 0;
      for (const IValue& item : value.items()) boost::hash_combine(seed, hash(item));
      return seed;
    }
    default: return 0;
  }
}

size_t hash_of_identical(const IValue& value) {
  if (value.is_tensor() || !value.is_variable()) return hash(value);
  if (value.is_number()) return std::hash<int64_t>()(value.to_scalar().identity());
  size_t seed = 0;
  for (const IValue& item : value.items()) boost::hash_combine(seed, hash_of_identical(item));
  return seed;
}

std::optional<size_t> Dict::position(const IValue& key) const {
  for (auto [at, end] = positions_.equal_range(hash(key)); at != end; ++at) {
    if (equal(entries_[at->second].first, key)) return at->second;
  }
  return std::nullopt;
}

const IValue* Dict::find(const IValue& key) const {
  const std::optional<size_t> at = position(key);
  return at ? &entries_[*at].second : nullptr;
}

void Dict::set(const IValue& key, IValue value) {
  if (const std::optional<size_t> at = position(key)) {
    entries_[*at].second = std::move(value);
  } else {
    positions_.emplace(hash(key), entries_.size());
    entries_.emplace_back(key, std::move(value));
  }
}

bool Dict::erase(const IValue& key) {
  const std::optional<size_t> at = position(key);
  if (!at) return false;
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(*at));
  std::erase_if(positions_, [&](const auto& slot) { return slot.second == *at; });
  for (auto& slot : positions_) slot.second -= slot.second > *at ? 1 : 0;
  return true;
}

void Dict::clear() {
  entries_.clear();
  positions_.clear();
}

Object::Object(std::shared_ptr<const ClassType> type) : type(std::move(type)), slots(this->type->attributes().size()) {}

IValue& Object::attribute(std::string_view name) { return slots[type->slot(name)]; }

bool has_type(const IValue& value, const Type& type) {
  if (value.is_tensor() && type.is(TypeKind::Tensor)) return true;
  return is_subtype(*value.type(), type.is(TypeKind::Future) ? *type.element() : type);
}

void for_each_value(const IValue& value, const std::function<void(const IValue&)>& visit) {
  std::unordered_set<const void*> seen;
  std::vector<const IValue*> pending{&value};
  while (!pending.empty()) {
    const IValue& next = *pending.back();
    pending.pop_back();
    if (next.identity() && !next.is_tensor() && !seen.insert(next.identity()).second) continue;
    if (next.is(Kind::Tuple)) checkpoint();
    visit(next);
    if (next.is(Kind::List) || next.is(Kind::Tuple)) {
      for (const IValue& item : next.items()) pending.push_back(&item);
    } else if (next.is(Kind::Dict)) {
      for (const auto& [key, item] : next.to_dict().entries()) pending.insert(pending.end(), {&key, &item});
    } else if (next.is(Kind::Object)) {
      for (const IValue& slot : next.to_object()->slots) pending.push_back(&slot);
    } else if (next.is_tensor() && next.to_tensor().is_wrapper() && !is_batched(next.to_tensor())) {
      for (const Tensor& part : next.to_tensor().parts()->tensors) visit(part);
    }
  }
}

namespace {

struct DeepCopy {
  const std::function<Tensor(const Tensor&)>& map_tensor;
  bool copies_custom = true;
  std::unordered_map<const void*, IValue> copies;
  std::list<IValue> states;  ///< Those of custom objects. They are held so that their addresses stay unique.

  IValue operator()(const IValue& value) {
    if (value.is(Kind::Tuple))
      return std::make_shared<const Tuple>(Tuple{all(value.items()), value.to_tuple().named_type});
    if (!value.identity() || (!copies_custom && is_custom(value))) return value;
    const auto [at, is_new] = copies.try_emplace(value.identity());
    IValue& copy = at->second;  // Set before the contents are copied, which may lead back here.
    if (!is_new) return copy;
    if (value.is_dense_tensor() || (value.is_tensor() && is_batched(value.to_tensor()))) {
      copy = map_tensor(value.to_tensor());
    } else if (value.is_tensor()) {
      std::vector<Tensor> parts = dense_parts(value.to_tensor());
      std::ranges::transform(parts, parts.begin(), map_tensor);
      copy = with_parts(value.to_tensor(), std::move(parts));
    } else if (value.is(Kind::List)) {
      copy = IValue::list(value.to_list().element_type);
      copy.to_list().items = all(value.items());
    } else if (value.is(Kind::Dict)) {
      const Nested nested;
      copy = std::make_shared<Dict>(value.to_dict().key_type, value.to_dict().value_type);
      for (const auto& [key, item] : value.to_dict().entries()) copy.to_dict().set((*this)(key), (*this)(item));
    } else {
      copy = std::make_shared<Object>(value.to_object()->type);
      copy.to_object()->slots = all(value.to_object()->slots);
      if (value.to_object()->instance) {
        const Nested nested;
        restore_custom(*copy.to_object(), (*this)(states.emplace_back(custom_state(value))));
      }
    }
    return copy;
  }

  std::vector<IValue> all(const std::vector<IValue>& values) {
    const Nested nested;
    std::vector<IValue> result;
    std::ranges::transform(values, std::back_inserter(result), std::ref(*this));
    return result;
  }
};

std::string joined(const std::vector<IValue>& items) {
  const Nested nested;
  std::string text;
  for (const IValue& item : items) text += (text.empty() ? "" : ", ") + to_string(item);
  return text;
}

}  // namespace

IValue deep_copy(const IValue& value, const std::function<Tensor(const Tensor&)>& map_tensor) {
  return DeepCopy{.map_tensor = map_tensor}(value);
}

IValue deep_copy_around_custom(const IValue& value, const std::function<Tensor(const Tensor&)>& map_tensor) {
  return DeepCopy{.map_tensor = map_tensor, .copies_custom = false}(value);
}

std::string to_string(const IValue& value) {
  switch (value.kind()) {
    case Kind::None: return "None";
    case Kind::String: return quoted(std::string_view(value.to_str()));
    case Kind::Device: return fmt::format("device(\"{}\")", value.to_device());
    case Kind::Tensor: return to_string(value.to_tensor());
    case Kind::List: return "[" + joined(value.items()) + "]";
    case Kind::Tuple: return "(" + joined(value.items()) + (value.items().size() == 1 ? ",)" : ")");
    case Kind::Object: return "<" + value.to_object()->type->name() + " object>";
    case Kind::Enum:
      return value.to_enum().type->name() + "." + value.to_enum().type->members()[value.to_enum().index].name;
    case Kind::Dict: {
      const Nested nested;
      std::string text;
      for (const auto& [key, item] : value.to_dict().entries()) {
        text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", key, item);
      }
      return "{" + text + "}";
    }
    default: return to_string(value.to_scalar());
  }
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (c == '\n') {
      result += "\\n";
    } else if (const auto byte = static_cast<unsigned char>(c); byte < ' ' || byte == 0x7F) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += c;
    }
  }
  return result + '"';
}

}  // namespace relight
