// Modules that a program puts together from values, in order to save them.
#include <atomic>

#include "api/libtorch/instance.h"
#include "api/libtorch/native.h"
#include "ir/values/conform.h"

namespace own = relight::libtorch;

namespace torch::inline on_relight::jit {
namespace {

/// Whether a type in the module has methods, which may count on the attributes that it has now.
bool has_code(const Module& module) {
  const module_list parts = module.modules();
  return std::any_of(parts.begin(), parts.end(), [](const Module& part) { return !part.get_methods().empty(); });
}

/// Gives `object` and its submodules types with new names, since an archive defines each name once.
void rename_types(relight::Object& object) {
  static std::atomic<int64_t> count = 0;
  const relight::QualifiedName old_name(object.type->name());
  const relight::QualifiedName name(fmt::format("__torch__.___torch_mangle_{}.{}", count++, old_name.name()));
  const auto type = std::make_shared<relight::ClassType>(relight::TypeKind::Class, name, true);
  for (size_t slot = 0; slot < object.slots.size(); ++slot) {
    relight::ClassType::Attribute attribute = object.type->attributes()[slot];
    if (own::lend(object.slots[slot]).isModule()) {
      rename_types(*object.slots[slot].to_object());
      attribute.type = object.slots[slot].type();
    }
    type->add_attribute(attribute);
  }
  object.type = type;
}

}  // namespace

Module::Module(const QualifiedName& class_name) {
  const std::string& name = class_name.qualifiedName();
  const relight::QualifiedName rooted(name.starts_with("__torch__.") ? name : "__torch__." + name);
  const auto type = std::make_shared<relight::ClassType>(relight::TypeKind::Class, rooted, true);
  const auto model =
      std::make_shared<const relight::Model>(relight::Module{std::make_shared<relight::Object>(type)},
                                             std::make_shared<const relight::Metadata>(), own::Instance::options());
  instance_ = std::make_shared<own::Instance>(std::make_shared<relight::Session>(model));
}

void Module::register_attribute(const std::string& name, const TypePtr& type, const IValue& value, bool is_parameter,
                                bool is_buffer) {
  if (hasattr(name)) return setattr(name, value);
  TORCH_CHECK_NOT_IMPLEMENTED(path_.empty() && get_methods().empty(), "cannot add the attribute '", name,
                              "': only a module without code, and not within another, takes new ones");
  own::guarded([&] {
    if (value.isModule()) {
      const Module part = value.toModule();
      TORCH_CHECK_NOT_IMPLEMENTED(!has_code(part), "cannot add the submodule '", name, "', since it has code");
      const std::shared_ptr<relight::Object> copy = part.instance().session()->snapshot(part.path_).self;
      rename_types(*copy);
      return instance().add_attribute({name, copy->type}, copy);
    }
    const std::optional<relight::IValue> fitted = relight::conform(own::native(value.deepcopy()), type->native());
    TORCH_CHECK(fitted, "the attribute '", name, "' must be ", *type, ", not ", *value.type());
    const relight::ClassType::Role other_role =
        is_buffer ? relight::ClassType::Role::Buffer : relight::ClassType::Role::Plain;
    instance().add_attribute({name, type->native(), is_parameter ? relight::ClassType::Role::Parameter : other_role},
                             *fitted);
  });
}

}  // namespace torch::inline on_relight::jit
