#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "ir/schema.h"
#include "ir/values/class_type.h"

namespace relight {

class Graph;

/// A free function or a method. Its graph has an input for each argument, `self` first, and one output.
class Function {
 public:
  Function(QualifiedName name, FunctionSchema schema, std::shared_ptr<Graph> graph)
      : qualified_name_(std::move(name)),
        name_(qualified_name_.name()),
        schema_(std::move(schema)),
        graph_(std::move(graph)) {}

  const QualifiedName& qualified_name() const { return qualified_name_; }
  const std::string& name() const { return name_; }
  const FunctionSchema& schema() const { return schema_; }
  Graph& graph() const { return *graph_; }

 private:
  QualifiedName qualified_name_;
  std::string name_;
  FunctionSchema schema_;
  std::shared_ptr<Graph> graph_;
};

/// Owns functions. Types and graphs point at them, so a unit must outlive the code that it defines.
using CompilationUnit = std::deque<Function>;

/// A module object, together with the code that its types refer to.
struct Module {
  std::shared_ptr<Object> self;
  std::vector<std::shared_ptr<const CompilationUnit>> units;

  const ClassType& type() const { return *self->type; }
};

}  // namespace relight
