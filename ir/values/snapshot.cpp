#include "ir/values/snapshot.h"

#include <algorithm>
#include <bit>

#include "ir/support/limits.h"
#include "ir/values/class_type.h"
#include "ir/values/packed_layer.h"
#include "ir/values/parts.h"
#include "ir/values/quantizer.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

constexpr size_t longest_key = 8192;
constexpr int64_t seen_before = -1;
constexpr int64_t quantized_tensor = -2;
constexpr int64_t variable_number = -3;
constexpr int64_t wrapper_tensor = -4;

int64_t word_of(const void* address) { return reinterpret_cast<intptr_t>(address); }

}  // namespace

std::span<const size_t> Snapshot::touched_slots(const TouchedSlots& touched, const Object& object) {
  const auto found = touched.find(object.type->name());
  return found == touched.end() ? std::span<const size_t>() : found->second;
}

size_t Snapshot::KeyHash::operator()(const Key& key) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)});
}

bool Snapshot::add_all(const std::vector<IValue>& values) {
  add_word(std::ssize(values));
  return key_.size() <= longest_key && std::ranges::all_of(values, [&](const IValue& value) { return add(value); });
}

bool Snapshot::may_vary(const IValue& value) {
  constexpr int64_t limit = int64_t{1} << 40;
  return value.is(Kind::Int) && value.to_int() > -limit && value.to_int() < limit;
}

void Snapshot::add_sizes(const Dims& sizes) {
  for (const Size size : sizes) sizes_ ? sizes_->push_back(size) : add_word(size.identity());
}

bool Snapshot::add(const IValue& value) {
  if (sizes_ && may_vary(value)) {
    add_word(variable_number);
    sizes_->push_back(value.to_int());
    return true;
  }
  if (value.is_number() && value.is_variable()) {
    key_.insert(key_.end(), {variable_number, static_cast<int64_t>(value.kind()), value.to_scalar().identity()});
    return true;
  }
  add_word(static_cast<int64_t>(value.kind()));
  switch (value.kind()) {
    case Kind::None: break;
    case Kind::Bool: add_word(int64_t{value.to_bool()}); break;
    case Kind::Int: add_word(value.to_int()); break;
    case Kind::Complex: add_word(std::bit_cast<int64_t>(value.to_scalar().to_complex().imag())); [[fallthrough]];
    case Kind::Float: add_word(std::bit_cast<int64_t>(value.to_scalar().to_double())); break;
    case Kind::Device:
      key_.insert(key_.end(), {static_cast<int64_t>(value.to_device().type), int64_t{value.to_device().index}});
      break;
    case Kind::Enum:
      key_.insert(key_.end(), {word_of(value.to_enum().type.get()), static_cast<int64_t>(value.to_enum().index)});
      break;
    case Kind::String:
      if (value.to_str().size() > longest_key) return false;
      add_word(std::ssize(value.to_str()));
      key_.insert(key_.end(), value.to_str().begin(), value.to_str().end());
      break;
    case Kind::Tuple: check_stack(); return add_all(value.items());
    default: return add_reference(value);
  }
  return key_.size() <= longest_key;
}

bool Snapshot::add_wrapper(const Tensor& wrapper) {
  const Parts& parts = *wrapper.parts();
  key_.insert(key_.end(), {wrapper_tensor, static_cast<int64_t>(parts.kind), int64_t{parts.is_coalesced},
                           int64_t{wrapper.requires_grad()}, wrapper.dim(), std::ssize(parts.tensors)});
  const auto& [form, ragged_dim, is_jagged] = parts.nesting;
  key_.insert(key_.end(), {static_cast<int64_t>(form), ragged_dim, int64_t{is_jagged}});
  const auto add_one = [&](const IValue& value) { return add(value); };
  return (is_batched(wrapper) || std::ranges::all_of(wrapper.sizes(), add_one)) &&
         std::ranges::all_of(dense_parts(wrapper), add_one);
}

bool Snapshot::add_reference(const IValue& value) {
  const void* identity = value.identity();
  if (const auto known = std::ranges::find(identities_, identity); known != identities_.end()) {
    key_.insert(key_.end(), {seen_before, known - identities_.begin()});
    return true;
  }
  if (references_.size() == most_references || is_packed(value)) return false;
  references_.push_back(value);
  identities_.push_back(identity);

  if (value.is_tensor()) {
    const Tensor& tensor = value.to_tensor();
    if (tensor.is_wrapper()) return add_wrapper(tensor);
    const int64_t marks = int64_t{tensor.requires_grad()} | int64_t{tensor.is_zero()} << 1;
    key_.insert(key_.end(), {static_cast<int64_t>(tensor.dtype()), marks, tensor.dim()});
    add_sizes(tensor.sizes());
    add_sizes(tensor.strides());
    if (const Quantizer* quantizer = tensor.quantizer().get()) {
      key_.insert(key_.end(), {quantized_tensor, static_cast<int64_t>(quantizer->type), quantizer->zero_point,
                               std::bit_cast<int64_t>(quantizer->scale)});
      return !quantizer->is_per_channel();
    }
    return true;
  }
  if (value.is(Kind::List)) {
    add_word(static_cast<int64_t>(value.to_list().element_type->kind()));  // All that tells empty lists apart.
    return add_all(value.items());
  }
  if (value.is(Kind::Dict)) {
    add_word(std::ssize(value.to_dict().entries()));
    return std::ranges::all_of(value.to_dict().entries(),
                               [&](const Dict::Entry& entry) { return add(entry.first) && add(entry.second); });
  }
  const Object& object = *value.to_object();
  add_word(word_of(object.type.get()));
  return touched_ &&
         std::ranges::all_of(touched_slots(*touched_, object), [&](size_t slot) { return add(object.slots[slot]); });
}

}  // namespace relight
