#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "api/python/convert.h"
#include "api/python/nested_parts.h"
#include "runtime/ops/sparse/layouts.h"

/// Tensors that wrap others cross to and from Python as a `relight.Parts`. relight/_parts.py knows the other libraries.
namespace relight {
namespace {

nb::object helper(const char* name) { return nb::module_::import_("relight._parts").attr(name); }

}  // namespace

Tensor Converter::import_wrapper(nb::handle object, nb::handle parts) {
  if (const auto known = imported_.find(object.ptr()); known != imported_.end()) return known->second.second;
  const auto layout = nb::cast<std::string_view>(parts.attr("layout"));
  const std::optional<Parts::Kind> kind = layout == jagged_layout ? Parts::Kind::Nested : kind_from_name(layout);
  if (!kind || *kind == Parts::Kind::Batch) fail(ErrorKind::Usage, "a tensor cannot have the layout '{}'", layout);
  Parts imported{*kind, {}, nb::cast<bool>(parts.attr("is_coalesced"))};
  for (const nb::handle part : parts.attr("tensors")) imported.tensors.push_back(import_tensor(part));
  Dims sizes;
  for (const nb::handle size : parts.attr("shape")) sizes.emplace_back(nb::cast<int64_t>(size));

  Tensor wrapper;
  try {
    wrapper = *kind == Parts::Kind::Nested ? assemble({layout, sizes, imported.tensors})
                                           : checked_wrap(std::move(imported), sizes);
  } catch (const Error& error) {
    fail(ErrorKind::Usage, "{}", error.message());
  }
  wrappers_.emplace_back(nb::borrow(object), wrapper.storage());
  return remember(object, wrapper);
}

nb::object Converter::export_wrapper(const Tensor& wrapper) const {
  if (is_sparse(wrapper)) check_indices(wrapper);  // The other libraries would follow them unchecked.
  const Parts& parts = *wrapper.parts();
  nb::list tensors;
  for (const Tensor& part : parts.tensors) tensors.append(export_tensor(part));
  nb::list sizes;
  for (const int64_t size : wrapper.sizes()) sizes.append(size);
  const nb::object described =
      helper("Parts")(to_string(parts.kind), nb::tuple(sizes), nb::tuple(tensors), parts.is_coalesced);
  return helper(has_seen_torch_ ? "to_torch" : "to_scipy")(described);
}

nb::object Converter::export_nested(const Tensor& nested) const {
  const auto [layout, shape, parts] = take_apart(nested);
  nb::list tensors;
  for (const Tensor& part : parts) {
    // PyTorch combines jagged tensors only if their offsets are one object.
    const auto argument =
        std::ranges::find(imported_, part.identity(), [](const auto& entry) { return entry.second.second.identity(); });
    tensors.append(argument == imported_.end() ? export_tensor(part) : argument->second.first);
  }
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  const nb::object described = helper("Parts")(layout, nb::tuple(sizes), nb::tuple(tensors));
  return has_seen_torch_ ? helper("to_torch")(described) : described;
}

void Converter::write_back_wrappers() const {
  for (const auto& [object, storage] : wrappers_) {
    const Tensor& wrapper = imported_.at(object.ptr()).second;
    if (wraps(wrapper, Parts::Kind::Mkldnn)) {
      helper("write_back_mkldnn")(object, export_tensor(wrapper.parts()->tensors[0]));
    } else if (wrapper.storage() != storage) {
      helper("overwrite")(object, export_tensor(wrapper));
    }
  }
}

}  // namespace relight
