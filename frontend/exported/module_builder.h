#pragma once

#include <functional>

#include "frontend/exported/program.h"
#include "frontend/script/archive.h"

namespace relight::exported {

/// Builds an ordinary module whose methods are exported programs. A weight such as `head.bias` becomes an attribute of
/// a submodule, and each method's example becomes its traced inputs.
class ModuleBuilder {
 public:
  /// Gives the weight with some path.
  using Weights = std::function<Tensor(const std::string& path)>;

  explicit ModuleBuilder(const SchemaTable& schemas);

  /// The program's weights go under the submodule `owner`, or under the root if that is empty.
  /// Throws an `Error` of kind File or Unsupported.
  void add_method(const std::string& name, const Program& program, const std::string& owner, const Weights& weights);

  Archive archive;

 private:
  /// A module whose type still grows.
  struct Part {
    std::shared_ptr<ClassType> type;
    std::shared_ptr<Object> object;
  };

  /// The submodule at `path`, which is made if it is new.
  const Part& part(const std::string& path);
  void add_attribute(const std::string& path, const IValue& value, ClassType::Role role);

  const SchemaTable& schemas_;
  std::shared_ptr<CompilationUnit> unit_ = std::make_shared<CompilationUnit>();
  std::map<std::string, Part> parts_;
};

}  // namespace relight::exported
