#include <nanobind/stl/string_view.h>

#include "api/python/convert.h"
#include "ir/values/sparse.h"

/// Tensors that wrap others cross to and from Python as a `relight.Parts`. relight/_parts.py knows the other libraries.
namespace relight {
namespace {

nb::object helper(const char* name) { return nb::module_::import_("relight._parts").attr(name); }

}  // namespace

Tensor Converter::import_wrapper(nb::handle object, nb::handle parts) {
  if (const auto known = imported_.find(object.ptr()); known != imported_.end()) return known->second.second;
  const auto layout = nb::cast<std::string_view>(parts.attr("layout"));
  const std::optional<Parts::Kind> kind = kind_from_name(layout);
  if (!kind || *kind == Parts::Kind::Batch) fail(ErrorKind::Usage, "a tensor cannot have the layout '{}'", layout);
  Parts imported{*kind, {}, nb::cast<bool>(parts.attr("is_coalesced"))};
  for (const nb::handle part : parts.attr("tensors")) imported.tensors.push_back(import_tensor(part));
  Dims sizes;
  for (const nb::handle size : parts.attr("shape")) sizes.emplace_back(nb::cast<int64_t>(size));

  Tensor wrapper;
  try {
    wrapper = checked_wrap(std::move(imported), sizes);
  } catch (const Error& error) {
    fail(ErrorKind::Usage, "{}", error.message());
  }
  wrappers_.emplace_back(nb::borrow(object), wrapper.storage());
  return remember(object, wrapper);
}

nb::object Converter::export_wrapper(const Tensor& wrapper) const {
  const Parts& parts = *wrapper.parts();
  nb::list tensors;
  for (const Tensor& part : parts.tensors) tensors.append(export_tensor(part));
  nb::list sizes;
  for (const int64_t size : wrapper.sizes()) sizes.append(size);
  const nb::object described =
      helper("Parts")(to_string(parts.kind), nb::tuple(sizes), nb::tuple(tensors), parts.is_coalesced);
  return helper(has_seen_torch_ ? "to_torch" : "to_scipy")(described);
}

void Converter::write_back_wrappers() const {
  for (const auto& [object, storage] : wrappers_) {
    const Tensor& wrapper = imported_.at(object.ptr()).second;
    if (wrapper.storage() != storage) helper("overwrite")(object, export_tensor(wrapper));
  }
}

}  // namespace relight
