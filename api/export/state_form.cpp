#include "api/export/state_form.h"

#include <algorithm>
#include <map>

#include "ir/graph/module.h"
#include "ir/support/limits.h"
#include "ir/values/parts.h"
#include "runtime/capture/write_back.h"

namespace relight {
namespace {

int64_t end_of(const Tensor& view) { return view.offset() + view.geometry().span(); }

std::map<std::string, std::string> attribute_texts(const std::shared_ptr<Object>& self) {
  std::map<std::string, std::string> texts;
  for_each_attribute(self, [&](const std::string& path, const Object& owner, size_t slot) {
    texts[path] = to_string(owner.slots[slot]);
  });
  return texts;
}

}  // namespace

StateForm::StateForm(std::shared_ptr<Object> self) : self_(std::move(self)) {
  std::vector<std::vector<Tensor>> views;
  for_each_value(self_, [&](const IValue& value) {
    if (!value.is_dense_tensor() || value.to_tensor().storage()->is_frozen || value.to_tensor().numel() == 0) return;
    const auto [entry, is_new] = buffer_indices_.try_emplace(value.to_tensor().storage().get(), views.size());
    (is_new ? views.emplace_back() : views[entry->second]).push_back(value.to_tensor());
  });
  for (const std::vector<Tensor>& sharers : views) add_buffer(sharers);
  std::unordered_map<const void*, int64_t> numbers;
  outline(self_, numbers);
}

void StateForm::add_buffer(const std::vector<Tensor>& views) {
  for (const Tensor& view : views) {
    if (view.is_quantized() || view.is_conj() || view.is_neg() || view.dtype() != views[0].dtype())
      fail(ErrorKind::Unsupported, "its state holds {} as a quantized, conjugated or reinterpreted tensor", view);
  }
  const int64_t first = std::ranges::min(views, {}, &Tensor::offset).offset();
  const int64_t count = end_of(std::ranges::max(views, {}, end_of)) - first;
  const auto whole = std::ranges::find_if(
      views, [&](const Tensor& view) { return view.geometry().is_dense() && view.numel() == count; });
  buffers_.push_back({views[0].view(whole == views.end() ? Geometry{{count}, {1}, first} : whole->geometry()), bytes_});
  bytes_ += round_up(count * size_of(views[0].dtype()), Storage::alignment);
}

const StateForm::Buffer* StateForm::buffer_of(const Tensor& tensor) const {
  const auto index = buffer_indices_.find(tensor.storage().get());
  return index == buffer_indices_.end() || tensor.numel() == 0 ? nullptr : &buffers_[index->second];
}

void StateForm::outline(const IValue& value, std::unordered_map<const void*, int64_t>& numbers) {
  const auto add = [&](const auto&... words) { (outline_.emplace_back(words), ...); };
  add(static_cast<int64_t>(value.kind()));
  if (value.identity()) {
    const auto [number, is_new] = numbers.try_emplace(value.identity(), std::ssize(numbers));
    add(number->second);
    if (!is_new) return;
  }
  if (value.is_dense_tensor()) {
    const Tensor& tensor = value.to_tensor();
    add(tensor.dtype(), tensor.requires_grad(), to_string(tensor.sizes()), to_string(tensor.strides()));
    if (const Buffer* buffer = buffer_of(tensor)) add(buffer->offset, tensor.offset() - buffer->source.offset());
    if (tensor.storage()->is_frozen) add(int64_t{reinterpret_cast<intptr_t>(tensor.bytes())});
  } else if (value.identity() || value.is(IValue::Kind::Tuple)) {
    const Nested nested;
    if (value.is_tensor()) add(to_string(value), value.to_tensor().parts()->is_coalesced);
    const std::vector<IValue> parts = parts_of(value);
    add(value.is(IValue::Kind::Object) ? IValue(value.to_object()->type->name()) : IValue(std::ssize(parts)));
    for (const IValue& part : parts) outline(part, numbers);
  } else {
    add(value);
  }
}

IValue StateForm::instantiate(const std::vector<Tensor>& contents) const {
  return deep_copy(self_, [&](const Tensor& tensor) {
    if (tensor.storage()->is_frozen) return tensor;
    const Buffer* buffer = buffer_of(tensor);
    const Geometry view{tensor.sizes(), tensor.strides(), buffer ? tensor.offset() - buffer->source.offset() : Size()};
    Tensor copy = buffer ? contents[buffer - buffers_.data()].view(view) : Tensor::empty(tensor.dtype(), view);
    copy.set_requires_grad(tensor.requires_grad());
    return copy;
  });
}

bool StateForm::is_variable() const { return std::ranges::any_of(outline_, &IValue::is_variable); }

bool StateForm::operator==(const StateForm& other) const {
  return std::ranges::equal(outline_, other.outline_, identical);
}

std::string StateForm::difference(const StateForm& other) const {
  const std::map<std::string, std::string> theirs = attribute_texts(other.self_);
  for (const auto& [path, text] : attribute_texts(self_)) {
    if (const auto same = theirs.find(path); same != theirs.end() && same->second != text)
      return fmt::format("{} goes from {:.60} to {:.60}", path, text, same->second);
  }
  return "";
}

}  // namespace relight
