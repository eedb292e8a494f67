#include "ir/values/class_type.h"

#include <algorithm>
#include <unordered_set>

#include "ir/support/limits.h"
#include "ir/values/custom_class.h"

namespace relight {

std::shared_ptr<ClassType> ClassType::undefined(TypeKind kind, const QualifiedName& name) {
  auto type = std::make_shared<ClassType>(kind, name, false);
  type->is_defined_ = false;
  return type;
}

std::optional<size_t> ClassType::find_slot(std::string_view attribute) const {
  const auto found = slots_.find(attribute);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

size_t ClassType::slot(std::string_view attribute) const {
  const std::optional<size_t> found = find_slot(attribute);
  if (!found) fail("{} has no attribute '{}'", name(), attribute);
  return *found;
}

void ClassType::add_attribute(Attribute attribute) {
  if (slots_.emplace(attribute.name, attributes_.size()).second) attributes_.push_back(std::move(attribute));
}

std::optional<size_t> ClassType::find_member(std::string_view member) const {
  const auto found = std::ranges::find(members_, member, &Member::name);
  return found == members_.end() ? std::nullopt : std::optional<size_t>(found - members_.begin());
}

size_t ClassType::add_member(const std::string& member, IValue value) {
  if (const std::optional<size_t> known = find_member(member)) return *known;
  members_.push_back({member, std::move(value)});
  return members_.size() - 1;
}

std::shared_ptr<ClassType> ClassType::clone() const {
  auto copy = std::make_shared<ClassType>(kind(), QualifiedName(name()), is_module_);
  copy->attributes_ = attributes_;
  copy->slots_ = slots_;
  copy->methods_ = methods_;
  copy->members_ = members_;
  return copy;
}

void for_each_attribute(const std::shared_ptr<Object>& self,
                        const std::function<void(const std::string&, Object&, size_t)>& visit) {
  std::unordered_set<const Object*> seen;
  const std::function<void(Object&, const std::string&)> walk = [&](Object& object, const std::string& prefix) {
    if (!seen.insert(&object).second) return;
    const Nested nested;
    for (size_t slot = 0; slot < object.slots.size(); ++slot) {
      const std::string path = prefix + "." + object.type->attributes()[slot].name;
      if (object.slots[slot].is(IValue::Kind::Object) && !is_custom(object.slots[slot])) {
        walk(*object.slots[slot].to_object(), path);
      } else {
        visit(path, object, slot);
      }
    }
  };
  walk(*self, "self");
}

}  // namespace relight
