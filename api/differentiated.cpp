#include "api/differentiated.h"

#include <algorithm>

#include "runtime/autograd/backward.h"
#include "runtime/capture/write_back.h"

namespace relight {
namespace {

/// Where `key` leads among the parts of `container`, as `parts_of` lists them.
std::optional<size_t> find_part(const IValue& container, const IValue& key) {
  if (container.is(IValue::Kind::Dict)) {
    const std::vector<Dict::Entry>& entries = container.to_dict().entries();
    const auto entry = std::ranges::find_if(entries, [&](const Dict::Entry& each) { return equal(each.first, key); });
    return entry == entries.end() ? std::nullopt : std::optional<size_t>((2 * (entry - entries.begin())) + 1);
  }
  if (!key.is(IValue::Kind::Int) || !(container.is(IValue::Kind::List) || container.is(IValue::Kind::Tuple)))
    return std::nullopt;
  const int64_t count = std::ssize(container.items());
  const int64_t index = key.to_int() < 0 ? key.to_int() + count : key.to_int();
  return index >= 0 && index < count ? std::optional<size_t>(index) : std::nullopt;
}

Tensor mark(IValue& value, Args path) {
  if (path.empty()) {
    if (!value.is_dense_tensor() || !is_floating(value.to_tensor().dtype())) {
      fail(ErrorKind::Usage, "a gradient needs a floating-point tensor, but the chosen argument is {}",
           value.is_tensor() ? to_string(value) : annotation(*value.type()));
    }
    Tensor leaf = detach(value.to_tensor());
    leaf.set_requires_grad(true);
    value = leaf;
    return leaf;
  }
  const std::optional<size_t> position = find_part(value, path[0]);
  if (!position)
    fail(ErrorKind::Usage, "there is no {} to differentiate in this {}", path[0], annotation(*value.type()));
  std::vector<IValue> parts = parts_of(value);
  Tensor leaf = mark(parts[*position], path.subspan(1));
  value = container_like(value, std::move(parts));
  return leaf;
}

}  // namespace

Tensor mark_differentiated(const FunctionSchema& schema, std::vector<IValue>& arguments, const ArgumentPath& path) {
  const IValue first = path.empty() ? IValue() : path[0];
  size_t index = 0;
  if (first.is(IValue::Kind::String)) index = schema.find_argument(first.to_str()).value_or(0);
  if (first.is(IValue::Kind::Int) && first.to_int() >= 0) index = static_cast<size_t>(first.to_int()) + 1;
  if (index == 0 || index >= arguments.size())
    fail(ErrorKind::Usage, "there is no argument {} to differentiate; the method has {}", first, arguments.size() - 1);
  return mark(arguments[index], Args(path).subspan(1));
}

}  // namespace relight
