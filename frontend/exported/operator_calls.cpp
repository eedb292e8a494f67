#include "frontend/exported/operator_calls.h"

#include <algorithm>

#include "ir/graph/verifier.h"

namespace relight::exported {
namespace {

const Type& required(const Type& type) { return type.is(TypeKind::Optional) ? *type.element() : type; }
bool is_tensor(const Value* value) { return value->type()->is(TypeKind::Tensor); }
bool is_number(const Value* value) {
  return value->type()->kind() >= TypeKind::Bool && value->type()->kind() <= TypeKind::Number;
}

const FunctionSchema* find_overload(std::span<const FunctionSchema* const> overloads, std::string_view name) {
  const auto found = std::ranges::find(overloads, name, &FunctionSchema::overload);
  return found == overloads.end() ? nullptr : *found;
}

Value* as_given(const Emitter& emitter, const Actual& actual) {
  return actual.is_list ? emitter.list_of(actual.values) : actual.values.front();
}

Value* fitted(const Emitter& emitter, const Actual& actual, const Type& formal) {
  const auto fit = [&](Value* value, const Type& type) {
    return is_number(value) ? emitter.convert(value, required(type).kind()) : value;
  };
  const Type& wanted = required(formal);
  if (!wanted.is(TypeKind::List) || wanted.may_contain(TypeKind::Variable))
    return fit(as_given(emitter, actual), wanted);
  const TypePtr element = wanted.element()->is(TypeKind::Int) ? Type::of(TypeKind::Int) : wanted.element();
  if (!actual.is_list && !is_number(actual.values.front())) return actual.values.front();
  Values items;
  for (Value* item : actual.values) items.push_back(fit(item, *element));
  if (!actual.is_list) return items.front();
  const auto belongs = [&](const Value* item) { return is_subtype(*item->type(), *element); };
  return std::ranges::all_of(items, belongs) ? emitter.list(element, items) : emitter.list_of(items);
}

/// The arguments of one call, by their places in a schema. Those that are left to their defaults are null.
class Binding {
 public:
  Binding(const Emitter& emitter, const FunctionSchema& schema)
      : emitter_(emitter), schema_(&schema), values_(schema.arguments.size()) {}

  /// Returns false if an argument has no place.
  bool take(const std::vector<Actual>& actuals) {
    for (size_t i = 0; i < actuals.size(); ++i) {
      const size_t place = schema_->find_argument(actuals[i].name).value_or(i);
      if (place >= values_.size() || values_[place]) return false;
      values_[place] = fitted(emitter_, actuals[i], *schema_->arguments[place].type);
    }
    return true;
  }

  /// Moves to the overload that takes numbers where this call has them for tensors, or else makes tensors of them.
  void admit_numbers() {
    if (!has_number_for_tensor()) return;
    const auto overloads = emitter_.schemas().overloads(schema_->name);
    const auto found = std::ranges::find_if(overloads, [&](const auto* other) { return is_form_for_numbers(*other); });
    if (found != overloads.end()) {
      schema_ = *found;
      return;
    }
    const auto partner = std::ranges::find_if(values_, [](const Value* value) { return value && is_tensor(value); });
    Value* const tensor = partner == values_.end() ? nullptr : *partner;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (!is_number_for_tensor(i)) continue;
      Value* dtype = emitter_.call("aten::result_type", {tensor ? tensor : values_[i], values_[i]});
      values_[i] = emitter_.call("aten::scalar_tensor", {values_[i]}, {{"dtype", dtype}});
    }
  }

  /// Returns null if the arguments do not fit.
  JitNode* emit() const {
    CallArguments arguments;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (values_[i]) arguments.keywords.push_back({schema_->arguments[i].name, values_[i]});
    }
    // The list keeps TorchScript from choosing an overload by mistake, but here the archive has named it.
    std::optional<FunctionSchema> unlisted;
    if (is_block_listed(*schema_)) unlisted.emplace(*schema_).overload.clear();
    const FunctionSchema* const candidate = unlisted ? &*unlisted : schema_;
    const std::optional<Match> match = match_schema(emitter_, emitter_.schemas(), {&candidate, 1}, arguments);
    if (!match) return nullptr;
    JitNode* node = emitter_.node(schema_->name, match->inputs);
    node->set_schema(schema_);
    for (const TypePtr& type : match->results) node->add_output(type);
    return node;
  }

 private:
  bool is_number_for_tensor(size_t place) const {
    return values_[place] && is_number(values_[place]) &&
           required(*schema_->arguments[place].type).is(TypeKind::Tensor);
  }

  bool has_number_for_tensor() const {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (is_number_for_tensor(i)) return true;
    }
    return false;
  }

  bool is_form_for_numbers(const FunctionSchema& other) const {
    if (other.arguments.size() != values_.size() || other.results != schema_->results) return false;
    for (size_t i = 0; i < values_.size(); ++i) {
      const Argument& formal = other.arguments[i];
      const bool fits =
          is_number_for_tensor(i) ? required(*formal.type).is(TypeKind::Number) : formal == schema_->arguments[i];
      if (!fits) return false;
    }
    return true;
  }

  const Emitter& emitter_;
  const FunctionSchema* schema_;
  std::vector<Value*> values_;
};

/// Leaves the choice to schema matching, which also says why nothing fits.
JitNode* emit_by_name(const Emitter& emitter, Symbol name, const std::vector<Actual>& actuals) {
  CallArguments arguments;
  for (const Actual& actual : actuals) {
    if (actual.name.empty()) {
      arguments.positional.push_back(as_given(emitter, actual));
    } else {
      arguments.keywords.push_back({as_identifier(actual.name), as_given(emitter, actual)});
    }
  }
  return emit_call(emitter, emitter.schemas(), name, arguments);
}

}  // namespace

Symbol call_kind(const QualifiedName& dotted) {
  const Symbol kind = Symbol::in(as_identifier(dotted.prefix().name()), as_identifier(dotted.name()));
  if (is_structural(kind)) fail(ErrorKind::File, "it calls {}, which is no operator", kind);
  return kind;
}

std::optional<Target> Target::parse(std::string_view text, const SchemaTable& schemas) {
  constexpr std::string_view prefix = "torch.ops.";
  if (!text.starts_with(prefix)) return std::nullopt;
  const QualifiedName full(std::string(text.substr(prefix.size())));
  const QualifiedName packet = full.prefix();
  if (packet.str().find('.') == std::string::npos) return std::nullopt;
  const Symbol name = call_kind(packet);
  const std::string overload = full.name() == "default" ? "" : full.name();
  const FunctionSchema* schema = find_overload(schemas.overloads(name), overload);
  return Target{name, schema ? schema : find_overload(schemas.last_resorts(name), overload)};
}

Values emit_operator_call(const Emitter& emitter, const Target& target, const std::vector<Actual>& actuals) {
  if (target.schema) {
    Binding binding(emitter, *target.schema);
    if (binding.take(actuals)) {
      binding.admit_numbers();
      if (const JitNode* node = binding.emit()) return node->outputs();
    }
  }
  return emit_by_name(emitter, target.name, actuals)->outputs();
}

}  // namespace relight::exported
