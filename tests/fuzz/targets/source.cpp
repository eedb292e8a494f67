#include "frontend/script/importer.h"
#include "ir/graph/verifier.h"
#include "runtime/dispatch/dispatcher.h"
#include "tests/fuzz/fuzz.h"

/// Code that compiles must give valid graphs.
void relight::fuzz(std::string_view input) {
  constexpr int version = 3;  // So that upgraders apply.
  const auto source = std::make_shared<const Source>(Source{"fuzz.py", std::string(input)});
  Importer importer([&](const QualifiedName& module) { return module.str() == "__torch__" ? source : nullptr; },
                    Dispatcher::instance(), version);
  importer.find_type(QualifiedName("__torch__.Net"));
  importer.compile_pending();
  for (const Function& function : *importer.unit()) verify(function.graph());
}
