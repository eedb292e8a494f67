#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "frontend/script/ast.h"
#include "ir/graph/module.h"

namespace relight {

/// The C++ class behind `with record_function(...)`. Its objects are mere handles, so Relight takes them for ints, of a
/// type that saving tells from `int` by its address.
inline constexpr std::string_view record_function_class = "__torch__.torch.classes.profiler._RecordFunction";
const TypePtr& record_function_type();

/// Turns an archive's `code/` into types and functions, each when it is first named.
///
/// A function is declared at once and compiled by `compile_pending`, so classes may refer to each other freely.
class Importer {
 public:
  /// The source of a Python module such as `__torch__.torch.nn.functional`, or null if there is none.
  using SourceFinder = std::function<std::shared_ptr<const Source>(const QualifiedName& module)>;

  /// `version` is the archive's format version.
  Importer(SourceFinder find_source, const SchemaTable& schemas, int version);

  const SchemaTable& schemas() const { return schemas_; }
  const std::shared_ptr<CompilationUnit>& unit() const { return unit_; }
  /// What the code calls `CONSTANTS.c0` and so on.
  void set_constants(std::vector<IValue> constants) { constants_ = std::move(constants); }

  /// Returns null if `name` is not a class, an interface, an enumeration or a named tuple.
  TypePtr find_type(const QualifiedName& name);
  /// Returns null if `name` is not a free function.
  const Function* find_function(const QualifiedName& name);
  /// The functions that stand for `op` in an archive of this version, where it meant something else.
  std::vector<const Function*> upgraders(Symbol op);

  /// The type that an annotation names.
  TypePtr resolve_type(const ast::Expression& annotation);
  /// The value of a literal, an entry of `CONSTANTS` or an enumeration's member; else nothing.
  std::optional<IValue> find_constant(const ast::Expression& expression);

  /// Compiles all functions that were declared, and those that they name in turn.
  void compile_pending();

 private:
  using Definitions = std::map<std::string, ast::Statement>;
  using Pending = std::pair<const Function*, const ast::Statement*>;

  const ast::Statement* find_definition(const QualifiedName& name, ast::Statement::Kind kind);
  TypePtr define_named_tuple(const QualifiedName& name, const ast::Statement& definition);
  TypePtr define_class(const QualifiedName& name, const ast::Statement& definition);
  void define_fields(ClassType& type, const ast::Statement& definition);
  /// Up to release 1.4, PyTorch declared no attributes for a class that is no module. They are what `__init__` assigns.
  void infer_attributes(ClassType& type);
  /// Notes how deep a class nests, and throws if that is too deep.
  void measure_depth(const ClassType& type);
  /// How deep `type` nests, through the attributes of its classes too.
  int64_t depth_of(const Type& type);
  const Function& declare(const QualifiedName& name, const ast::Statement& definition, const TypePtr& self);
  TypePtr resolve_generic(const ast::Expression& annotation);
  IValue evaluate(const ast::Expression& expression);

  SourceFinder find_source_;
  const SchemaTable& schemas_;
  int version_;
  std::vector<IValue> constants_;
  std::shared_ptr<CompilationUnit> unit_ = std::make_shared<CompilationUnit>();
  std::map<QualifiedName, Definitions> modules_;
  std::map<QualifiedName, TypePtr> types_;
  std::map<QualifiedName, const Function*> functions_;
  std::map<const Type*, int64_t> class_depths_;
  std::set<QualifiedName> being_defined_;
  std::vector<Pending> pending_;
};

}  // namespace relight
