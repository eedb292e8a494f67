#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/dispatch/boxing.h"
#include "runtime/dispatch/formula.h"

namespace relight {

class CppFunction;
class Library;
class Registration;
struct Batch;

/// Parses the schema of a definition. A fault in it is the caller's, and so throws an `ErrorKind::Usage` error.
FunctionSchema parse_schema(std::string_view text);

/// The layout that a result of these `sizes` must have.
using LayoutRule = Geometry (*)(const Dims& sizes, Args args);
Geometry row_major(const Dims& sizes, Args args);

/// The overloads that one call to a `Library` defined. Its methods set their traits and derive more operators.
class Definition {
 public:
  Definition(Library& library, std::vector<Operator*> operators)
      : library_(library), operators_(std::move(operators)) {}

  /// Also defines `name_`, which writes the result into `self`. Pointwise operators have this already.
  Definition& in_place();
  /// Also defines the operators, and any in-place variants, under another name such as `aten::absolute`.
  Definition& also(std::string_view name);

  /// Calls `precondition` before the operators, with the same arguments. It throws for those that they refuse.
  template <class Function>
  Definition& requiring(const Function& precondition) {
    return add_precondition(boxed(precondition));
  }
  /// Gives the results the strides that `rule` asks for, in place of those that follow from the definition.
  Definition& laid_out(LayoutRule rule);

  /// Gives the operators a derivative rule. Formulas, views and composites need none.
  Definition& derivative(const Derivative& rule);
  /// Lets loops compute a builtin in machine code, in the overloads that take and return only bools, ints and floats.
  Definition& on_numbers(const NumberFormula& formula);
  // Each of these sets one of the `Traits`.
  Definition& is(Primitive primitive);
  Definition& computes(Products products);
  Definition& autocast(CastPolicy policy);
  Definition& quantized(QuantizedForm form);
  Definition& batched(BatchForm form);
  Definition& reads_history();
  Definition& derived_from_result();
  Definition& needs_separate_output();
  Definition& checks_values();
  Definition& may_return_input();
  Definition& random();
  Definition& with_effects();
  Definition& ends_region();
  Definition& conservative();
  Definition& writes(std::initializer_list<std::string_view> arguments, std::string_view condition);

 private:
  template <class T>
  Definition& set(T Traits::* trait, T value) {
    for (Operator* op : operators_) op->traits.*trait = value;
    return *this;
  }
  Definition& add_precondition(const Kernel& precondition);
  /// Replaces each kernel that the operators have by what `wrap` makes of it.
  Definition& wrap_kernels(const std::function<Kernel(Kernel)>& wrap);

  Library& library_;
  std::vector<Operator*> operators_;
};

/// One schema, or several that share a definition.
struct Schemas : std::vector<std::string> {
  using vector::vector;
  Schemas(const char* schema) : vector{schema} {}
  Schemas(const std::string& schema) : vector{schema} {}
  Schemas(std::initializer_list<const char*> schemas) : vector(schemas.begin(), schemas.end()) {}
};

/// Collects operators, kernels and fallbacks, which `install` then registers all at once.
///
///     Library library("lab");
///     library.def("shift(Tensor x, int by=1) -> Tensor");
///     library.impl("shift", DispatchKey::CPU, shift);
///     const Registration registration = library.install();
///
/// Functions take the schema's arguments as the C++ types that `unbox` knows. An `aten` operator with one tensor
/// result also gets an `out=` overload. docs/operators.md has an example of each kind of definition. The methods that
/// name `CppFunction` or `Registration` need runtime/extension.h, which docs/extending.md describes.
class Library {
 public:
  /// `space` is the namespace of names that have none, and `key` the key of kernels that are given none.
  explicit Library(std::string space = "", std::optional<DispatchKey> key = std::nullopt);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  /// Declares an operator, whose kernels come from `impl`.
  Definition def(std::string_view schema, AliasAnalysisKind alias_analysis = AliasAnalysisKind::FromSchema);
  /// Also gives it `kernel`, for `CompositeImplicitAutograd`. For a bare name, the schema is inferred from the
  /// kernel's signature. That tells nothing of aliases and writes, so the operator is then `Conservative`.
  Definition def(std::string_view schema_or_name, CppFunction kernel);
  /// Adds a class that is written in C++, so that schemas and archives can name it.
  Library& def(std::shared_ptr<const ClassType> custom_class);
  /// Gives the overload `name` a kernel, which covers any that it has for `key`. It may be defined later.
  Library& impl(std::string_view name, DispatchKey key, CppFunction kernel);
  Library& impl(std::string_view name, CppFunction kernel);
  /// Serves every operator that has no kernel for `key`.
  Library& fallback(DispatchKey key, CppFunction kernel);
  Library& fallback(CppFunction kernel);

  /// Registers all that was collected, or throws an `ErrorKind::Usage` error and registers nothing.
  /// Either way it leaves the library empty. Other threads may be calling operators meanwhile.
  [[nodiscard]] Registration install();
  /// Throws unless all that was collected is registered already, and registers nothing.
  void verify();

  template <class Function>
  Definition builtin(const Schemas& schemas, const Function& function) {
    return define(schemas, OperatorKind::Builtin, boxed(function));
  }

  /// See `Formula` for the parameters of `formula`. If the schema has an argument `strides`, the result has those.
  template <class Function>
  Definition pointwise(const Schemas& schemas, Promotion promotion, const Function& formula) {
    return define_pointwise(schemas, std::make_shared<const Formula>(promotion, formula));
  }

  /// `function` returns tensors over its argument's storage, and calls no operator.
  template <class Function>
  Definition view(const Schemas& schemas, const Function& function) {
    return define(schemas, OperatorKind::View, boxed(function));
  }

  /// `function` calls other operators and never touches elements, so it is at once the fallback kernel, the shape
  /// rule and the decomposition. Unless the operator may alias, its results must be fresh and dense.
  template <class Function>
  Definition composite(const Schemas& schemas, const Function& function) {
    return define(schemas, OperatorKind::Composite, boxed(function));
  }

  /// A composite that targets may replace with a tuned kernel, for which `reference` is the specification.
  /// `shape_rule` checks the arguments and returns a `Tensor::meta`.
  template <class ShapeRule, class Function>
  Definition contraction(const Schemas& schemas, const ShapeRule& shape_rule, const Function& reference) {
    return define(schemas, OperatorKind::Contraction, boxed(reference), boxed(shape_rule));
  }

  /// `shape_rule` returns a `Tensor::meta` for each result, and `kernel` fresh tensors of the same types and sizes.
  /// `kind` is Opaque unless backends generate code for the operator.
  template <class ShapeRule, class Function>
  Definition opaque(const Schemas& schemas, const ShapeRule& shape_rule, const Function& kernel,
                    OperatorKind kind = OperatorKind::Opaque) {
    return define_kernels(schemas, kind, boxed(kernel), boxed(shape_rule));
  }

  /// Defines an operator whose results' sizes depend on data.
  template <class Function>
  Definition opaque(const Schemas& schemas, const Function& kernel) {
    return define_kernels(schemas, OperatorKind::Opaque, boxed(kernel), nullptr);
  }

  Definition reduction(const Schemas& schemas, ReductionKind kind);

 private:
  friend class Definition;
  friend class Registry;

  Definition define(const Schemas& schemas, OperatorKind kind, const Kernel& body, const Kernel& shape_rule = nullptr);
  Definition define_kernels(const Schemas& schemas, OperatorKind kind, const Kernel& kernel, const Kernel& shape_rule);
  Definition define_pointwise(const Schemas& schemas, const std::shared_ptr<const Formula>& formula);
  Definition add(const Schemas& schemas, const std::function<void(Operator&)>& initialize);

  std::string qualified(std::string_view name) const;

  std::string space_;
  std::optional<DispatchKey> key_;
  std::unique_ptr<Batch> batch_;
};

/// A file's worth of Relight's own operators. Defining one at namespace scope adds them to the dispatcher.
class Family {
 public:
  Family(std::string_view name, void (*define)(Library&)) noexcept;

  /// Defines the families in the order of their names, so that the order of overloads does not depend on the linker.
  static void define_all(Library& library);
};

}  // namespace relight
