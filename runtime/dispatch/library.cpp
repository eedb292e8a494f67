#include "runtime/dispatch/library.h"

#include <algorithm>
#include <map>

#include "ir/types/dtype_traits.h"
#include "ir/values/custom_class.h"
#include "runtime/dispatch/number_formula.h"
#include "runtime/dispatch/registry.h"
#include "runtime/fallback/evaluate.h"
#include "runtime/fallback/reduce.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

std::map<std::string_view, void (*)(Library&)>& families() {
  static std::map<std::string_view, void (*)(Library&)> all;
  return all;
}

size_t argument_index(const Operator& op, std::string_view name) {
  const std::optional<size_t> index = op.schema.find_argument(name);
  if (!index) fail(ErrorKind::Usage, "{} has no argument '{}'", op.schema.full_name(), name);
  return *index;
}

Geometry result_geometry(Args args, std::optional<size_t> strides_argument) {
  Dims sizes;
  for_each_tensor(args, [&](const Tensor& tensor) { sizes = broadcast_sizes(sizes, tensor.sizes()); });
  if (strides_argument) return {sizes, args[*strides_argument].to_dims()};
  return pointwise_geometry(sizes, args);
}

/// Throws for what parses, but could not be called.
void check_declaration(const FunctionSchema& schema) {
  if (schema.has_varresults) fail(ErrorKind::Usage, "{} must declare its results", schema);
  for (const Argument& argument : schema.arguments) {
    if (argument.name.empty()) fail(ErrorKind::Usage, "each argument of {} needs a name", schema);
    if (std::ranges::count(schema.arguments, argument.name, &Argument::name) > 1) {
      fail(ErrorKind::Usage, "{} has two arguments '{}'", schema, argument.name);
    }
    const std::optional<IValue>& value = argument.default_value;
    const bool is_convertible = value && value->is_number() &&
                                (argument.type->may_contain(TypeKind::Number) ||
                                 (value->is(IValue::Kind::Int) && argument.type->may_contain(TypeKind::Float)));
    if (value && !is_convertible && !has_type(*value, *argument.type)) {
      fail(ErrorKind::Usage, "the default of '{}' is no {} in {}", argument.name, *argument.type, schema);
    }
  }
}

/// Whether the annotations admit that they cannot tell which memory the operator keeps or returns.
bool has_wildcard(const FunctionSchema& schema) {
  const auto is_wild = [](const std::optional<AliasInfo>& alias) {
    return alias && (std::ranges::count(alias->before, "*") > 0 || std::ranges::count(alias->after, "*") > 0);
  };
  const auto has_wild = [&](const Argument& argument) {
    return is_wild(argument.alias) || is_wild(argument.item_alias);
  };
  return std::ranges::any_of(schema.arguments, has_wild) || std::ranges::any_of(schema.results, has_wild);
}

bool mentions_custom_class(const TypePtr& type) {
  return is_custom(*type) || std::ranges::any_of(type->parts(), mentions_custom_class);
}

/// No annotation tells what such an object holds, or when that changes.
bool passes_custom_objects(const FunctionSchema& schema) {
  return std::ranges::any_of(schema.arguments, mentions_custom_class, &Argument::type) ||
         std::ranges::any_of(schema.results, mentions_custom_class, &Argument::type);
}

/// Throws unless a kernel can be registered for `key`.
void check_registrable(DispatchKey key) {
  const DispatchKey functionality = functionality_of(key);
  const bool lacks_backend =
      key_for(functionality, BackendComponent::CPU) != functionality && backend_of(key) == BackendComponent::Invalid;
  if (lacks_backend || key == DispatchKey::EndOfFunctionalityKeys) {
    fail(ErrorKind::Usage, "no call reaches {}: name a key such as CPU, SparseCPU or Autograd", key);
  }
}

}  // namespace

FunctionSchema parse_schema(std::string_view text) {
  try {
    return FunctionSchema::parse(text);
  } catch (const Error& error) {
    fail(ErrorKind::Usage, "{}", error.what());
  }
}

Geometry row_major(const Dims& sizes, Args /*args*/) { return Geometry::contiguous(sizes); }

Definition& Definition::wrap_kernels(const std::function<Kernel(Kernel)>& wrap) {
  for (Operator* op : operators_) {
    for (Kernel* kernel : {&op->cpu_kernel, &op->shape_rule, &op->body}) {
      if (*kernel) *kernel = wrap(std::move(*kernel));
    }
  }
  return *this;
}

Definition& Definition::add_precondition(const Kernel& precondition) {
  return wrap_kernels([&](Kernel inner) {
    return [precondition, kernel = std::move(inner)](Args args) {
      precondition(args);
      return kernel(args);
    };
  });
}

Definition& Definition::laid_out(LayoutRule rule) {
  return wrap_kernels([rule](Kernel inner) {
    return [rule, kernel = std::move(inner)](Args args) {
      return map_tensors(kernel(args),
                         [&](const Tensor& result) { return in_layout(result, rule(result.sizes(), args)); });
    };
  });
}

Definition& Definition::is(Primitive primitive) { return set(&Traits::primitive, primitive); }

Definition& Definition::computes(Products products) { return set(&Traits::products, products); }

Definition& Definition::autocast(CastPolicy policy) { return set(&Traits::cast_policy, policy); }

Definition& Definition::quantized(QuantizedForm form) { return set(&Traits::quantized_form, form); }

Definition& Definition::batched(BatchForm form) { return set(&Traits::batch_form, form); }

Definition& Definition::checks_values() { return set(&Traits::checks_values, true); }

Definition& Definition::needs_separate_output() { return set(&Traits::needs_separate_output, true); }

Definition& Definition::in_place() {
  std::vector<const Operator*>& wanted = library_.batch_->wanted_in_place;
  wanted.insert(wanted.end(), operators_.begin(), operators_.end());
  return *this;
}

Definition& Definition::also(std::string_view name) {
  Batch& batch = *library_.batch_;
  const Symbol original = operators_.front()->schema.name;
  for (const Operator* op : std::vector(operators_)) {
    if (op->schema.name != original) continue;
    Operator& copy = batch.operators.emplace_back(*op);
    copy.schema.name = Symbol(library_.qualified(name));
    operators_.push_back(&copy);
    if (std::ranges::count(batch.wanted_in_place, op) > 0) batch.wanted_in_place.push_back(&copy);
  }
  return *this;
}

Definition& Definition::may_return_input() {
  for (Operator* op : operators_) {
    op->traits.may_return_input = true;
    op->schema.alias_analysis = AliasAnalysisKind::InternalSpecialCase;
  }
  return *this;
}

Definition& Definition::derivative(const Derivative& rule) {
  for (Operator* op : operators_) op->derivative = rule;
  return *this;
}

Definition& Definition::on_numbers(const NumberFormula& formula) {
  const auto is_number = [](const Argument& argument) {
    return argument.type->kind() >= TypeKind::Bool && argument.type->kind() <= TypeKind::Float;
  };
  const auto shared = std::make_shared<const NumberFormula>(formula);
  for (Operator* op : operators_) {
    if (std::ranges::all_of(op->schema.arguments, is_number) && std::ranges::all_of(op->schema.results, is_number))
      op->number_formula = shared;
  }
  return *this;
}

Definition& Definition::reads_history() { return set(&Traits::reads_history, true).with_effects(); }

Definition& Definition::derived_from_result() { return set(&Traits::is_derived_from_result, true); }

Definition& Definition::random() { return set(&Traits::is_random, true); }

Definition& Definition::with_effects() { return set(&Traits::has_effects, true); }

Definition& Definition::ends_region() { return set(&Traits::ends_region, true); }

Definition& Definition::conservative() {
  may_return_input().with_effects().ends_region();
  for (Operator* op : operators_) {
    op->traits.is_conservative = true;
    op->schema.alias_analysis = AliasAnalysisKind::Conservative;
  }
  return *this;
}

Definition& Definition::writes(std::initializer_list<std::string_view> arguments, std::string_view condition) {
  for (Operator* op : operators_) {
    for (const std::string_view name : arguments) op->traits.hidden_writes.push_back(argument_index(*op, name));
    op->traits.writes_if = argument_index(*op, condition);
    op->schema.alias_analysis = AliasAnalysisKind::InternalSpecialCase;
  }
  return *this;
}

Library::Library(std::string space, std::optional<DispatchKey> key)
    : space_(std::move(space)), key_(key), batch_(std::make_unique<Batch>()) {}

Library::~Library() = default;

std::string Library::qualified(std::string_view name) const {
  if (name.substr(0, name.find('(')).find("::") != std::string_view::npos) return std::string(name);
  if (space_.empty()) fail(ErrorKind::Usage, "'{}' needs a namespace, as in lab::shift", name);
  return fmt::format("{}::{}", space_, name);
}

Definition Library::def(std::string_view schema, AliasAnalysisKind alias_analysis) {
  const FunctionSchema parsed = parse_schema(qualified(schema));
  const bool is_annotated = std::ranges::any_of(parsed.arguments, &Argument::is_aliased) ||
                            std::ranges::any_of(parsed.results, &Argument::is_aliased);
  if (alias_analysis == AliasAnalysisKind::PureFunction && is_annotated) {
    fail(ErrorKind::Usage, "{} has alias annotations, and so is no pure function", parsed);
  }
  check_declaration(parsed);

  Definition definition = define_kernels(std::string(schema), OperatorKind::Opaque, nullptr, nullptr);
  batch_->operators.back().schema.alias_analysis = alias_analysis;
  const bool is_trusted =
      alias_analysis == AliasAnalysisKind::PureFunction ||
      (alias_analysis != AliasAnalysisKind::Conservative && !has_wildcard(parsed) && !parsed.has_varargs);
  if (!is_trusted || passes_custom_objects(parsed)) return definition.conservative();
  // An operator that gives nothing and writes nothing can only be called for its effects.
  if (parsed.results.empty() && !parsed.is_mutable()) definition.with_effects().ends_region();
  return definition;
}

Definition Library::def(std::string_view schema_or_name, CppFunction kernel) {
  std::string schema = qualified(schema_or_name);
  const bool is_name = schema.find('(') == std::string::npos;
  if (is_name) {
    const std::optional<FunctionSchema> inferred = kernel.inferred_schema();
    if (!inferred) fail(ErrorKind::Usage, "{} needs a schema, since none is inferred from its kernel", schema);
    schema += to_string(*inferred);
  }
  Definition definition = def(schema, is_name ? AliasAnalysisKind::Conservative : AliasAnalysisKind::FromSchema);
  impl(batch_->operators.back().schema.full_name(), DispatchKey::CompositeImplicitAutograd, std::move(kernel));
  return definition;
}

Library& Library::impl(std::string_view name, DispatchKey key, CppFunction kernel) {
  check_registrable(key);
  if (name.empty() || name.find('(') != std::string_view::npos) {
    fail(ErrorKind::Usage, "a kernel needs the name of an operator, as in lab::shift or aten::add.Tensor, not '{}'",
         name);
  }
  if (key == DispatchKey::CatchAll) key = DispatchKey::CompositeImplicitAutograd;
  batch_->implementations.push_back({qualified(name), key, std::move(kernel)});
  return *this;
}

Library& Library::impl(std::string_view name, CppFunction kernel) {
  return impl(name, key_.value_or(DispatchKey::CatchAll), std::move(kernel));
}

Library& Library::fallback(DispatchKey key, CppFunction kernel) {
  check_registrable(key);
  if (key == DispatchKey::Undefined) fail(ErrorKind::Usage, "a fallback needs a key");
  if (kernel.is_typed()) fail(ErrorKind::Usage, "the fallback of {} must be boxed, since it serves all operators", key);
  batch_->implementations.push_back({"", key, std::move(kernel)});
  return *this;
}

Library& Library::fallback(CppFunction kernel) {
  return fallback(key_.value_or(DispatchKey::Undefined), std::move(kernel));
}

Registration Library::install() {
  return Registry::instance().install(std::exchange(batch_, std::make_unique<Batch>()));
}

void Library::verify() { Registry::instance().verify(*std::exchange(batch_, std::make_unique<Batch>())); }

Definition Library::add(const Schemas& schemas, const std::function<void(Operator&)>& initialize) {
  std::vector<Operator*> added;
  for (const std::string& schema : schemas) {
    added.push_back(&batch_->operators.emplace_back(Operator{.schema = parse_schema(qualified(schema))}));
    initialize(*added.back());
  }
  return {*this, std::move(added)};
}

Definition Library::define(const Schemas& schemas, OperatorKind kind, const Kernel& body, const Kernel& shape_rule) {
  return add(schemas, [&](Operator& op) {
    op.kind = kind;
    op.body = op.cpu_kernel = body;
    op.shape_rule = shape_rule ? shape_rule : body;
  });
}

Definition Library::define_kernels(const Schemas& schemas, OperatorKind kind, const Kernel& kernel,
                                   const Kernel& shape_rule) {
  return add(schemas, [&](Operator& op) {
    op.kind = kind;
    op.cpu_kernel = kernel;
    op.shape_rule = shape_rule;
  });
}

Definition Library::define_pointwise(const Schemas& schemas, const std::shared_ptr<const Formula>& formula) {
  const auto initialize = [&](Operator& op) {
    op.kind = OperatorKind::Pointwise;
    op.formula = formula;
    const std::optional<size_t> strides = op.schema.find_argument("strides");
    op.shape_rule = [formula, strides](Args args) {
      ExprGraph graph;
      return Tensor::meta(formula->build(graph, args).dtype(), result_geometry(args, strides));
    };
    op.cpu_kernel = [formula, strides](Args args) {
      ExprGraph graph;
      const Expr element = formula->build(graph, args);
      const Tensor result = Tensor::empty(element.dtype(), result_geometry(args, strides));
      evaluate(element, args, result);
      return result;
    };
  };
  return add(schemas, initialize).in_place();
}

Definition Library::reduction(const Schemas& schemas, ReductionKind kind) {
  return add(schemas, [&](Operator& op) {
    op.kind = OperatorKind::Reduction;
    op.reduction = kind;
    op.shape_rule = boxed([kind](const Tensor& self, const Dims& dims) {
      if (kind > ReductionKind::Product) check_ordered_as_long(self.dtype());
      return Tensor::meta(self.dtype(), reduced_sizes(self.sizes(), dims));
    });
    op.cpu_kernel = boxed([kind](const Tensor& self, const Dims& dims) { return reduce(kind, self, dims); });
  });
}

Family::Family(std::string_view name, void (*define)(Library&)) noexcept { families().emplace(name, define); }

void Family::define_all(Library& library) {
  for (const auto& [name, define] : families()) define(library);
}

}  // namespace relight
