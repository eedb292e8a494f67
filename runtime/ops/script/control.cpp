#include <cstdio>
#include <mutex>
#include <set>

#include "ir/graph/module.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

void raise(const std::string& message, const std::optional<std::string>& exception_class) {
  if (!exception_class) fail("{}", message);
  fail("{}: {}", exception_class->substr(exception_class->rfind('.') + 1), message);
}

void define_switch(Library& library, std::string_view name, bool Modes::* mode) {
  library.builtin(fmt::format("aten::is_{}_enabled() -> bool", name), [mode] { return Modes::current().*mode; })
      .with_effects();
  library
      .builtin(fmt::format("aten::set_{}_enabled(bool val) -> ()", name),
               [mode](bool value) { Modes::current().*mode = value; })
      .with_effects();
}

void warn(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  constexpr size_t most_remembered = 1000;
  if (seen.size() > most_remembered) seen.clear();
  if (seen.insert(message).second) fmt::print(stderr, "warning: {}\n", message);
}

void assert_true(const IValue& condition, const std::string& message) {
  check(condition.is_tensor() ? call<"aten::is_nonzero", bool>(condition) : condition.to_scalar().to_bool(), "{}",
        message);
}

void define_failures(Library& library) {
  library.builtin("prim::RaiseException(str msg, str? cls=None) -> ()", raise).with_effects();
  library.builtin("aten::warn(str message, int stacklevel=2) -> ()", warn).with_effects();
  library
      .builtin({"aten::_assert(bool condition, str message) -> ()",
                "aten::_assert_scalar(Scalar self, str assert_msg) -> ()",
                "aten::_assert_async.msg(Tensor self, str assert_msg) -> ()"},
               assert_true)
      .with_effects();
  library
      .builtin("aten::_assert_async(Tensor self) -> ()",
               [](const IValue& self) { assert_true(self, "the asserted tensor is zero"); })
      .with_effects();
}

void define_modes(Library& library) {
  define_switch(library, "grad", &Modes::is_grad_enabled);
  define_switch(library, "autocast", &Modes::is_autocast_enabled);
  define_switch(library, "autocast_cpu", &Modes::is_cpu_autocast_enabled);
  library.builtin("aten::get_autocast_dtype(str device_type) -> ScalarType",
                  [](const std::string& device) { return device == "cpu" ? DType::BFloat16 : DType::Half; });
  library.builtin("aten::is_scripting() -> bool", [] { return true; });
  library.builtin({"aten::_get_tracing_state() -> bool", "aten::has_torch_function(...) -> bool",
                   "aten::_nnpack_available() -> bool", "aten::is_vulkan_available() -> bool"},
                  [] { return false; });
}

const ClassType::Member& member_of(const IValue& value) {
  return value.to_enum().type->members()[value.to_enum().index];
}

void define_values(Library& library) {
  library.builtin("aten::__is__(t1 self, t2 obj) -> bool", identical);
  library.builtin("aten::__isnot__(t1 self, t2 obj) -> bool",
                  [](const IValue& a, const IValue& b) { return !identical(a, b); });
  library
      .builtin("prim::id(AnyClassType? x) -> int",
               [](const IValue& object) { return int64_t{reinterpret_cast<intptr_t>(object.identity())}; })
      .ends_region();
  library.builtin("aten::hash.generic(t value) -> int", [](const IValue& value) {
    check(!value.is(IValue::Kind::List) && !value.is(IValue::Kind::Dict), "unhashable type: '{}'",
          annotation(*value.type()));
    return static_cast<int64_t>(hash(value));
  });
  library
      .builtin("aten::_unwrap_optional(t(a)? optional) -> t(a)",
               [](const IValue& value) {
                 check(!value.is_none(), "Unwrapping null optional");
                 return value;
               })
      .also("prim::unchecked_unwrap_optional");
  // A fork runs at once, so a future is its result.
  library.builtin("aten::wait(Future(t)(a) self) -> t(a)", [](const IValue& result) { return result; });
  library.builtin("prim::EnumName(AnyEnumType enum) -> str", [](const IValue& value) { return member_of(value).name; });
  library.builtin("prim::EnumValue(AnyEnumType enum) -> Any",
                  [](const IValue& value) { return member_of(value).value; });
}

/// Behind `with record_function(...)`. There is no PyTorch profiler to tell, so the handles mean nothing.
/// The calls still stay, for PyTorch to find in a saved model.
void define_profiler_ranges(Library& library) {
  library
      .builtin("profiler::_record_function_enter(str name, str? args=None) -> Tensor",
               [] { return Tensor::scalar(0, DType::Long); })
      .with_effects();
  library.builtin("profiler::_record_function_enter_new(str name, str? args=None) -> int", [] { return 0; })
      .with_effects();
  library
      .builtin({"profiler::_record_function_exit(Tensor handle) -> ()",
                "profiler::_record_function_exit._RecordFunction(int record) -> ()"},
               [] {})
      .with_effects();
}

const Family family("control", [](Library& library) {
  define_failures(library);
  define_modes(library);
  define_values(library);
  define_profiler_ranges(library);
});

}  // namespace
}  // namespace relight
