#include "frontend/script/writing/source_printer.h"

#include <algorithm>

#include "frontend/script/hooks.h"
#include "frontend/script/writing/function_printer.h"

namespace relight {
namespace {

/// Whether `value` is worth keeping for those who read it from outside, as a list of labels or a sample rate is.
bool is_plain_data(const IValue& value) {
  bool is_plain = true;
  for_each_value(value, [&](const IValue& part) { is_plain &= !part.is_tensor() && !part.is(IValue::Kind::Object); });
  return is_plain;
}

std::string print_names(std::string_view list, const std::vector<IValue>& names) {
  const auto spell = [](const IValue& name) { return string_literal(name.to_str()); };
  return fmt::format("  {} = [{}]\n", list, comma_separated(names, spell));
}

}  // namespace

std::map<std::string, std::string> SourcePrinter::print() {
  std::map<std::string, std::string> files;
  for (size_t next = 0; next < spelling_.definitions().size();) {  // Printing adds more.
    const TypePtr type = spelling_.definitions()[next++];
    std::string path = saved_name(type->name()).prefix().str();
    std::ranges::replace(path, '.', '/');
    files["code/" + path + ".py"] += print_definition(*type);
  }
  return files;
}

bool SourcePrinter::keeps_attribute(const ClassType& owner, const std::string& name) const {
  // Hosts call `eval()`, which sets `training`.
  return !reach_ || !owner.is_module() || name == "training" || reach_->has_attribute(owner, name);
}

std::vector<size_t> SourcePrinter::kept_slots(const ClassType& owner) const {
  std::vector<size_t> slots;
  for (size_t slot = 0; slot < owner.attributes().size(); ++slot) {
    if (keeps_attribute(owner, owner.attributes()[slot].name)) slots.push_back(slot);
  }
  return slots;
}

bool SourcePrinter::keeps_method(const ClassType& owner, const Function& method) const {
  if (owner.is(TypeKind::Interface)) return true;
  if (method.name() == "__call__" && !hooks_of(owner).empty()) return false;  // Loading defines it.
  if (is_pickling_method(method.name()) && owner.find_method(saved_method_name(method.name())))
    return false;  // An earlier save has printed it.
  return !reach_ || reach_->has_function(method);
}

std::string SourcePrinter::print_definition(const Type& type) {
  if (type.is(TypeKind::Function)) return print_function(*type.callee(), 0, spelling_);
  const std::string name = QualifiedName(type.name()).name();
  if (type.is(TypeKind::Tuple)) {
    std::string text = fmt::format("class {}(NamedTuple):\n", name);
    for (size_t i = 0; i < type.parts().size(); ++i)
      text += fmt::format("  {} : {}\n", type.fields()[i], spelling_.type(type.parts()[i]));
    return text;
  }
  if (type.is(TypeKind::Enum)) {
    std::string text = fmt::format("class {}(Enum):\n", name);
    for (const auto& [member, value] : type.as_class()->members())
      text += fmt::format("  {} = {}\n", member, spelling_.value(value));
    return text;
  }
  return print_class(type.name() == root_->type->name() ? *root_->type : *type.as_class());
}

std::string SourcePrinter::print_class(const ClassType& type) {
  const bool is_interface = type.is(TypeKind::Interface);
  const std::string base = fmt::format("{}{}", type.is_module() ? "Module" : "", is_interface ? "Interface" : "");
  std::string text =
      fmt::format("class {}{}:\n", QualifiedName(type.name()).name(), base.empty() ? "" : "(" + base + ")");
  if (!is_interface) {
    text += print_attributes(type);
    text += print_constants(type);
  }
  for (const Function* method : type.methods()) {
    if (keeps_method(type, *method)) text += print_function(*method, 1, spelling_);
  }
  return text + mkldnn_.print_methods(type, kept_slots(type), spelling_);
}

std::string SourcePrinter::print_attributes(const ClassType& type) {
  std::string text;
  std::map<ClassType::Role, std::vector<IValue>> by_role;
  for (const auto& [name, attribute_type, role] : type.attributes()) {
    if (!keeps_attribute(type, name)) continue;
    by_role[role].emplace_back(name);
    const std::string annotation = spelling_.type(attribute_type);
    text += is_identifier(name) ? fmt::format("  {} : {}\n", name, annotation)
                                : fmt::format("  __annotations__[{}] = {}\n", string_literal(name), annotation);
  }
  if (!type.is_module()) return text;
  return print_names("__parameters__", by_role[ClassType::Role::Parameter]) +
         print_names("__buffers__", by_role[ClassType::Role::Buffer]) + text;
}

std::string SourcePrinter::print_constants(const ClassType& type) {
  std::string text;
  const auto print_constant = [&](const std::string& name, const IValue& value) {
    const std::string annotation = spelling_.type(value.type());
    text += fmt::format("  {} : Final[{}] = {}\n", name, annotation, spelling_.value(value));
  };
  const bool is_root = &type == root_->type.get();
  const bool keeps_hooks =
      !reach_ || (is_root && type.find_method("forward") && keeps_method(type, type.method("forward")));
  for (const auto& [name, value] : type.members()) {
    if (name != pre_hook_list && name != post_hook_list) {
      print_constant(name, value);
    } else if (keeps_hooks) {
      text += print_names(name, value.items());
    }
  }
  // As attributes, these could be set, although the code no longer reads them.
  for (size_t slot = 0; is_root && slot < root_->slots.size(); ++slot) {
    const std::string& name = type.attributes()[slot].name;
    if (!keeps_attribute(type, name) && is_identifier(name) && !name.starts_with('_') &&
        is_plain_data(root_->slots[slot]))
      print_constant(name, root_->slots[slot]);
  }
  return text;
}

}  // namespace relight
