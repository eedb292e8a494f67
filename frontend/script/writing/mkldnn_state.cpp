#include "frontend/script/writing/mkldnn_state.h"

#include <algorithm>

namespace relight {

MkldnnState::MkldnnState(const Module& module) {
  for_each_value(module.self, [&](const IValue& value) {
    if (!value.is(IValue::Kind::Object)) return;
    const Object& object = *value.to_object();
    for (size_t slot = 0; slot < object.slots.size(); ++slot) {
      if (is_mkldnn(object.slots[slot])) converted_.emplace(object.type->name(), slot);
    }
  });
}

bool MkldnnState::converts_any(const ClassType& type, const std::vector<size_t>& slots) const {
  return std::ranges::any_of(slots, [&](size_t slot) { return converts(type, slot); });
}

std::optional<IValue> MkldnnState::state_of(const Object& object, const std::vector<size_t>& slots) const {
  const ClassType& type = *object.type;
  if (!converts_any(type, slots)) return std::nullopt;
  std::vector<IValue> items;
  for (const size_t slot : slots) {
    const IValue& value = object.slots[slot];
    if (converts(type, slot) != is_mkldnn(value)) {
      fail(ErrorKind::Unsupported, "{}.{} is an Mkldnn tensor in only some objects, which cannot be saved", type.name(),
           type.attributes()[slot].name);
    }
    items.push_back(is_mkldnn(value) ? value.to_tensor().parts()->tensors[0] : value);
  }
  return IValue::tuple(std::move(items));
}

std::string MkldnnState::print_methods(const ClassType& type, const std::vector<size_t>& slots,
                                       Spelling& spelling) const {
  if (!converts_any(type, slots)) return "";
  std::vector<TypePtr> types;
  std::string reads;
  std::string writes;
  for (const size_t slot : slots) {
    const auto& [name, attribute_type, role] = type.attributes()[slot];
    if (!is_identifier(name))
      fail(ErrorKind::Unsupported, "{} cannot be saved with both Mkldnn tensors and the attribute '{}'", type.name(),
           name);
    if (converts(type, slot)) {
      reads += fmt::format("torch.to_dense(unchecked_cast(Tensor, self.{})), ", name);
      writes += fmt::format("    self.{} = torch.to_mkldnn((state)[{}])\n", name, types.size());
    } else {
      reads += fmt::format("self.{}, ", name);
      writes += fmt::format("    self.{} = (state)[{}]\n", name, types.size());
    }
    types.push_back(converts(type, slot) ? Type::of(TypeKind::Tensor) : attribute_type);
  }
  return fmt::format(
      "  def __getstate__(self: {0}) -> {1}:\n    return ({2})\n"
      "  def __setstate__(self: {0}, state: {1}) -> NoneType:\n{3}    return None\n",
      saved_name(type.name()).str(), spelling.type(Type::tuple(std::move(types))), reads, writes);
}

}  // namespace relight
