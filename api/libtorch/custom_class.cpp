#include "api/libtorch/include/script/custom_class.h"

#include <map>
#include <mutex>
#include <typeindex>

#include "api/libtorch/host_code.h"
#include "api/libtorch/native.h"
#include "runtime/class.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight::libtorch {
namespace {

/// Knows the TorchScript type of each C++ class that has been defined.
class ClassTable {
 public:
  static ClassTable& instance() {
    static ClassTable table;
    return table;
  }

  void add(const std::type_info& instance_type, const c10::TypePtr& type) {
    const std::scoped_lock lock(mutex_);
    types_.insert_or_assign(instance_type, type);
  }

  c10::TypePtr at(const std::type_info& instance_type) {
    const std::scoped_lock lock(mutex_);
    const auto found = types_.find(instance_type);
    TORCH_CHECK(found != types_.end(), "torch::class_ has not defined the class ", instance_type.name(), " yet");
    return found->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::type_index, c10::TypePtr> types_;
};

}  // namespace
}  // namespace relight::libtorch

namespace own = relight::libtorch;

namespace torch::inline on_relight::detail {

AnyClass::AnyClass(const std::string& space, const std::string& name, const std::type_info& instance_type) {
  const relight::TypePtr named = own::guarded([&] { return relight::custom_class_named(space + "." + name); });
  own::install_now([&](relight::Library& library) { custom_ = relight::define_class(library, *named, instance_type); });
  type_ = own::wrap(relight::Dispatcher::instance().find_class(named->name()));
  own::ClassTable::instance().add(instance_type, type_);
}

void AnyClass::add_method(const std::string& name, const CppFunction& kernel) const {
  TORCH_CHECK(!kernel.arguments.empty(), "the method '", name, "' must take the object first");
  own::install_now([&](relight::Library& library) {
    relight::define_method(library, *type_->native(), own::inferred_schema(name, kernel, 1), own::as_boxed(kernel));
  });
}

void AnyClass::set_pickling(const CppFunction& get_state, const Restore& restore) const {
  custom_->state_type = get_state.result->native();
  custom_->get_state = [get_state](const relight::IValue& object) {
    return own::run_kernel(get_state, relight::as_args(object));
  };
  custom_->make_instance = [restore](const relight::IValue& state) {
    return own::run_host_code([&] { return restore(own::lend(state)); });
  };
  add_method("__getstate__", get_state);
}

void AnyClass::construct(const IValue& object, const std::type_info& instance_type, std::shared_ptr<void> instance) {
  own::guarded([&] { relight::custom_object(own::native(object), instance_type).instance = std::move(instance); });
}

}  // namespace torch::inline on_relight::detail

namespace c10::inline on_relight {

TypePtr bridge::custom_type(const std::type_info& instance_type) {
  return own::ClassTable::instance().at(instance_type);
}

IValue bridge::custom_object(const std::type_info& instance_type, std::shared_ptr<void> instance) {
  const TypePtr type = custom_type(instance_type);
  return own::guarded([&] { return own::wrap(relight::make_custom(*type->native(), std::move(instance))); });
}

std::shared_ptr<void> bridge::custom_instance(const IValue& object, const std::type_info& instance_type) {
  TORCH_CHECK(object.isCustomClass() && object.type()->str() == custom_type(instance_type)->str(), "Expected ",
              *custom_type(instance_type), " but got ", *object.type());
  return own::guarded([&] { return relight::instance_of(own::native(object), instance_type); });
}

bool IValue::isCustomClass() const { return relight::is_custom(own::native(*this)); }

}  // namespace c10::inline on_relight
