#include "ir/match_schema.h"

#include <algorithm>
#include <array>
#include <map>

namespace relight {
namespace {

using Bindings = std::map<std::string, TypePtr>;

TypePtr substitute(const TypePtr& type, const Bindings& bindings) {
  if (type->is(TypeKind::Variable)) {
    const auto bound = bindings.find(type->name());
    return bound == bindings.end() ? Type::of(TypeKind::Any) : bound->second;
  }
  if (type->is(TypeKind::Int)) return Type::of(TypeKind::Int);  // Not ScalarType or SymInt.
  std::vector<TypePtr> parts;
  for (const TypePtr& part : type->parts()) parts.push_back(substitute(part, bindings));
  if (parts == type->parts()) return type;
  return type->is(TypeKind::Optional) ? Type::optional(parts[0]) : Type::composed(type->kind(), std::move(parts));
}

/// Binds the variables in `formal` that are still free to their counterparts in `actual`.
void bind_variables(const Type& formal, const TypePtr& actual, Bindings& bindings) {
  if (formal.is(TypeKind::Variable)) {
    bindings.try_emplace(formal.name(), unshaped(actual));
  } else if (formal.kind() == actual->kind() && formal.parts().size() == actual->parts().size()) {
    for (size_t i = 0; i < formal.parts().size(); ++i) bind_variables(*formal.parts()[i], actual->parts()[i], bindings);
  } else if (formal.is(TypeKind::Optional) && !actual->is(TypeKind::None)) {
    bind_variables(*formal.element(), actual, bindings);
  }
}

/// How a value becomes an argument.
enum class Conversion : uint8_t { Impossible, None, TupleToList, Repeat, Call };

const Type& required(const Type& type) { return type.is(TypeKind::Optional) ? *type.element() : type; }

/// The operator that converts implicitly, or null.
const char* converter(const Type& from, const Type& to) {
  const bool from_tensor = from.is(TypeKind::Tensor);
  if (from_tensor && to.is(TypeKind::Number)) return "aten::ScalarImplicit";
  if (from_tensor && to.is(TypeKind::Int)) return "aten::IntImplicit";
  if (from_tensor && to.is(TypeKind::Float)) return "aten::FloatImplicit";
  if (from.is(TypeKind::Number) && to.is(TypeKind::Int)) return "aten::Int";
  if (from.is(TypeKind::Number) && to.is(TypeKind::Float)) return "aten::Float";
  if (from.is(TypeKind::String) && to.is(TypeKind::Device)) return "aten::device";
  return nullptr;
}

Conversion conversion(const Type& from, const Type& to, const Argument& formal, bool is_implicit_allowed) {
  if (is_subtype(from, to)) return Conversion::None;
  const Type& target = required(to);
  if (target.is(TypeKind::List)) {
    const auto fits = [&](const TypePtr& item) { return is_subtype(*item, *target.element()); };
    if (from.is(TypeKind::Tuple) && std::ranges::all_of(from.parts(), fits)) return Conversion::TupleToList;
    if (formal.fixed_length && is_subtype(from, *target.element())) return Conversion::Repeat;
    // A list that is only read may as well hold a narrower type: Tensor[] serves for Tensor?[].
    if (from.is(TypeKind::List) && !formal.is_aliased() && fits(from.element())) return Conversion::None;
  }
  if (!is_implicit_allowed) return Conversion::Impossible;
  if (from.is(TypeKind::Bool) && target.is(TypeKind::Number)) return Conversion::None;
  return converter(from, target) ? Conversion::Call : Conversion::Impossible;
}

/// An attempt to fit the arguments to one overload.
class Fit {
 public:
  Fit(const FunctionSchema& schema, const CallArguments& arguments) : schema_(schema), arguments_(arguments) {}

  /// Writes the reason for a failure to `why`, if given.
  bool succeeds(bool is_implicit_allowed, std::string* why) {
    why_ = why;
    size_t keywords_used = 0;
    for (const Argument& formal : schema_.arguments) {
      const auto keyword = std::ranges::find(arguments_.keywords, formal.name, &KeywordArgument::name);
      Value* given = nullptr;
      if (!formal.is_keyword_only && positional_used_ < arguments_.positional.size()) {
        if (keyword != arguments_.keywords.end()) return refuse("'{}' is given twice", formal.name);
        given = arguments_.positional[positional_used_++];
      } else if (keyword != arguments_.keywords.end()) {
        given = keyword->value;
        ++keywords_used;
      } else if (!formal.default_value) {
        return refuse("'{}' is missing", formal.name);
      }
      if (!take(formal, given, is_implicit_allowed)) return false;
    }
    if (positional_used_ < arguments_.positional.size() && !schema_.has_varargs) {
      return refuse("it takes at most {} positional arguments, but got {}", positional_used_,
                    arguments_.positional.size());
    }
    for (const KeywordArgument& keyword : arguments_.keywords) {
      if (!schema_.find_argument(keyword.name)) return refuse("it has no argument '{}'", keyword.name);
    }
    return keywords_used == arguments_.keywords.size() || refuse("a keyword is repeated");
  }

  Match emit(const GraphBuilder& builder, const SchemaTable& table) const {
    Match match{.schema = &schema_};
    for (size_t i = 0; i < sources_.size(); ++i) {
      match.inputs.push_back(convert(builder, table, schema_.arguments[i], sources_[i]));
    }
    match.inputs.insert(match.inputs.end(), arguments_.positional.begin() + static_cast<ptrdiff_t>(positional_used_),
                        arguments_.positional.end());
    for (const Argument& result : schema_.results) match.results.push_back(substitute(result.type, bindings_));
    return match;
  }

 private:
  struct Source {
    Value* value;    ///< It is null for the default.
    TypePtr wanted;  ///< The formal type, with the variables that are bound so far.
    Conversion conversion;
  };

  template <class... Parts>
  bool refuse(fmt::format_string<const Parts&...> format, const Parts&... parts) const {
    if (why_) *why_ += fmt::format("\n  {}\n    {}", schema_, fmt::format(format, parts...));
    return false;
  }

  bool take(const Argument& formal, Value* given, bool is_implicit_allowed) {
    if (!given) {
      sources_.push_back({nullptr, formal.type, Conversion::None});
      return true;
    }
    bind_variables(*formal.type, given->type(), bindings_);
    TypePtr wanted = bindings_.empty() ? formal.type : substitute(formal.type, bindings_);
    const Conversion needed = conversion(*given->type(), *wanted, formal, is_implicit_allowed);
    if (needed == Conversion::Impossible) {
      return refuse("'{}' must be {}, but is {}", formal.name, *wanted, *given->type());
    }
    sources_.push_back({given, std::move(wanted), needed});
    return true;
  }

  static Value* convert(const GraphBuilder& builder, const SchemaTable& table, const Argument& formal,
                        const Source& source) {
    const Type& target = required(*source.wanted);
    if (!source.value) {
      const IValue value = formal.default_value.value_or(IValue());
      return builder.constant(target.is(TypeKind::Float) && value.is_number() ? value.to_scalar().to_double() : value);
    }
    switch (source.conversion) {
      case Conversion::TupleToList: return builder.list(substitute(target.element(), {}), builder.unpack(source.value));
      case Conversion::Repeat:
        return builder.list(substitute(target.element(), {}), Values(formal.fixed_length.value_or(1), source.value));
      case Conversion::Call:
        return emit_call(builder, table, Symbol(converter(*source.value->type(), target)), {{source.value}})->output();
      default: return source.value;
    }
  }

  const FunctionSchema& schema_;
  const CallArguments& arguments_;
  std::string* why_ = nullptr;
  size_t positional_used_ = 0;
  boost::container::small_vector<Source, 8> sources_;
  Bindings bindings_;
};

bool is_never(const Value* value) { return value->type()->is(TypeKind::Never); }

/// No remedy is offered for a call that takes an object, since objects cannot pass to another library.
std::string why_missing(const SchemaTable& table, const JitNode& call) {
  const bool takes_object = std::ranges::any_of(call.inputs(), [](const Value* input) {
    return input->type()->is(TypeKind::Class) ||
           (input->type()->is(TypeKind::List) && input->type()->element()->is(TypeKind::Class));
  });
  const std::string remedy = takes_object ? "" : table.remedy(call.kind());
  return fmt::format(
      "Relight does not have this operator; register it before the model is loaded, with relight.register_op or a "
      "plug-in{}{}",
      remedy.empty() ? "" : ", or ", remedy);
}

}  // namespace

bool is_block_listed(const FunctionSchema& schema) {
  static const std::array<std::pair<Symbol, std::string_view>, 3> blocked{
      {{Symbol("aten::view"), "dtype"}, {Symbol("aten::max"), "unary_out"}, {Symbol("aten::min"), "unary_out"}}};
  return std::ranges::count(blocked, std::pair<Symbol, std::string_view>(schema.name, schema.overload)) > 0;
}

std::optional<Match> match_schema(const GraphBuilder& builder, const SchemaTable& table,
                                  std::span<const FunctionSchema* const> overloads, const CallArguments& arguments,
                                  std::string* why) {
  for (const bool is_implicit_allowed : {false, true}) {
    for (const FunctionSchema* schema : overloads) {
      if (is_block_listed(*schema)) continue;
      Fit fit(*schema, arguments);
      if (fit.succeeds(is_implicit_allowed, is_implicit_allowed ? why : nullptr)) return fit.emit(builder, table);
    }
  }
  return std::nullopt;
}

JitNode* emit_call(const GraphBuilder& builder, const SchemaTable& table, Symbol name, const CallArguments& arguments) {
  const std::span<const FunctionSchema* const> overloads = table.overloads(name);
  // An argument that is never computed would fit any overload, and the wrong one's result type would mislead.
  const bool is_unreachable = std::ranges::any_of(arguments.positional, is_never) ||
                              std::ranges::any_of(arguments.keywords, is_never, &KeywordArgument::value);
  std::string why;
  if (!is_unreachable) {
    std::optional<Match> match = match_schema(builder, table, overloads, arguments, &why);
    if (!match) match = match_schema(builder, table, table.last_resorts(name), arguments, &why);
    if (match) {
      JitNode* node = builder.node(name, match->inputs);
      node->set_schema(match->schema);
      for (const TypePtr& type : match->results) node->add_output(type);
      return node;
    }
  }

  JitNode* node = builder.value(name, arguments.positional, Type::of(TypeKind::Never))->node();
  std::vector<std::string> keywords;
  for (const KeywordArgument& keyword : arguments.keywords) {
    node->add_input(keyword.value);
    keywords.push_back(keyword.name);
  }
  if (!keywords.empty()) node->ss_(attr::keywords, std::move(keywords));
  if (overloads.empty() && why.empty() && (!is_unreachable || table.last_resorts(name).empty())) {
    return node->s_(attr::reason, why_missing(table, *node));
  }
  return node->s_(attr::reason, is_unreachable ? "" : "no overload fits the arguments:" + why);
}

}  // namespace relight
