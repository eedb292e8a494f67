#include "api/libtorch/host_code.h"

#include "api/libtorch/native.h"
#include "runtime/dispatch/infer_schema.h"
#include "runtime/dispatch/library.h"
#include "runtime/dispatch/registry.h"

namespace relight::libtorch {

IValue run_kernel(const torch::CppFunction& kernel, Args arguments) {
  bool has_data = !LocalKeys::included().has(DispatchKey::Capture);
  for_each_tensor(arguments, [&](const Tensor& tensor) { has_data = has_data && tensor.has_data(); });
  if (!has_data) throw NeedsData("its kernel is written for libtorch");
  return native(run_host_code([&] { return kernel.boxed(lend(arguments)); }));
}

void install_now(const std::function<void(Library&)>& define, const std::string& space) {
  guarded([&] {
    Library library(space);
    define(library);
    library.install().release();
  });
}

std::string inferred_schema(const std::string& name, const torch::CppFunction& kernel, size_t skipped) {
  std::vector<TypePtr> arguments;
  for (const c10::TypePtr& type : std::span(kernel.arguments).subspan(skipped)) arguments.push_back(type->native());
  const TypePtr& result = kernel.result->native();
  return name +
         to_string(schema_of_types(arguments, result->is(TypeKind::Tuple) ? result->parts() : std::vector{result}));
}

}  // namespace relight::libtorch
