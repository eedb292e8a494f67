#include "frontend/exported/guards.h"

#include <algorithm>
#include <limits>
#include <set>

#include "frontend/exported/number_calls.h"
#include "frontend/script/source_parser.h"
#include "ir/support/limits.h"

namespace relight::exported {
namespace {

using ast::Expression;
using Kind = Expression::Kind;

/// The subscripts and attributes that lead from `L` to an argument. It is empty if `expression` is anything else.
std::vector<IValue> keys_of(const Expression& expression) {
  std::vector<IValue> keys;
  const Expression* step = &expression;
  for (; step->kind == Kind::Subscript || step->kind == Kind::Attribute; step = step->parts.data())
    keys.push_back(step->kind == Kind::Attribute ? IValue(step->name) : step->parts[1].literal);
  return step->is_name("L") ? std::vector(keys.rbegin(), keys.rend()) : std::vector<IValue>();
}

std::optional<size_t> as_index(const IValue& key, size_t count) {
  const bool is_within = key.is(IValue::Kind::Int) && key.to_int() >= 0 && std::cmp_less(key.to_int(), count);
  return is_within ? std::optional<size_t>(key.to_int()) : std::nullopt;
}

std::optional<size_t> descend(const Tree* tree, Args keys) {
  for (const IValue& key : keys) {
    const auto named = std::ranges::find_if(tree->keys, [&](const IValue& own) { return identical(own, key); });
    const std::optional<size_t> index = named == tree->keys.end() ? as_index(key, tree->children.size())
                                                                  : std::optional<size_t>(named - tree->keys.begin());
    if (!index) return std::nullopt;
    tree = &tree->children[*index];
  }
  return tree->kind == Tree::Kind::Leaf ? std::optional(tree->leaf) : std::nullopt;
}

std::optional<size_t> find_leaf(const Program& program, Args keys) {
  const auto within = [&](const IValue& name, size_t skipped) -> std::optional<size_t> {
    if (!name.is(IValue::Kind::String)) return std::nullopt;
    const auto parameter = std::ranges::find(program.parameters, name.to_str(), &Parameter::name);
    return parameter == program.parameters.end() ? std::nullopt : descend(&parameter->tree, keys.subspan(skipped));
  };
  if (keys.empty() || !keys[0].is(IValue::Kind::String)) return std::nullopt;
  if (const std::optional<size_t> leaf = within(keys[0], 1); leaf || keys.size() < 2) return leaf;
  // Strict tracing numbers the leaves. Each item of `*args` and `**kwargs` has become a parameter.
  if (keys[0].to_str() == "flat_args" && keys.size() == 2) return as_index(keys[1], program.arguments.size());
  return within(keys[1].is(IValue::Kind::Int) ? IValue(fmt::format("{}_{}", keys[0].to_str(), keys[1])) : keys[1], 2);
}

bool is_comparison(const Expression& expression) {
  static const std::set<std::string_view> names{"aten::eq", "aten::ne", "aten::lt", "aten::le", "aten::gt", "aten::ge"};
  return expression.kind == Kind::Operator && names.contains(expression.name);
}

class GuardCompiler {
 public:
  GuardCompiler(const Program& program, const std::vector<Leaf>& leaves, const std::string& text)
      : program_(program), leaves_(leaves), text_(text) {}

  void emit(const Emitter& emitter) {
    const Expression condition = parse_expression(std::make_shared<Source>(Source{"<guard>", text_}));
    const size_t end = text_.find_first_not_of(") \n", condition.range.end);
    if (end != std::string::npos && text_[end] != '#') refuse();
    const Emitter failure = emitter.unless(compile(emitter, condition));
    std::vector<Emitter::Phrase> message{"the model was exported under the condition " + readable_text()};
    std::set<const Leaf*> listed;
    for (const auto& [place, leaf] : mentions_) {
      if (!listed.insert(leaf).second) continue;
      const bool is_tensor = leaf->value->type()->is(TypeKind::Tensor);
      message.emplace_back(fmt::format("{} {} {} ", listed.size() == 1 ? ", but" : " and", leaf->path,
                                       is_tensor ? "has the sizes" : "is"));
      message.emplace_back(is_tensor ? failure.call("aten::size", {leaf->value}) : leaf->value);
    }
    failure.raise(message);
  }

 private:
  [[noreturn]] void refuse() const {
    fail(ErrorKind::Unsupported, "it was exported under a condition that Relight cannot check: {}", text_);
  }

  /// The guard with each argument under its own name.
  std::string readable_text() const {
    std::string text;
    size_t done = 0;
    for (const auto& [place, leaf] : mentions_) {
      text.append(text_, done, place.first - done).append(leaf->path);
      done = place.second;
    }
    return text.append(text_, done);
  }

  Value* compile(const Emitter& emitter, const Expression& expression) {
    const Nested nested;
    if (const std::optional<size_t> leaf = find_leaf(program_, keys_of(expression))) {
      mentions_[{expression.range.begin, expression.range.end}] = &leaves_[*leaf];
      return leaves_[*leaf].value;
    }
    const std::span<const Expression> parts = expression.parts;
    const auto branch = [&](const Expression& part) {
      return [&](const Emitter& inner) { return Values{compile(inner, part)}; };
    };
    switch (expression.kind) {
      case Kind::Literal: return emitter.constant(expression.literal);
      case Kind::Attribute: return attribute(emitter, expression);
      case Kind::Call: return call(emitter, parts[0], compile_all(emitter, parts.subspan(1)));
      case Kind::Subscript: return emitter.call("aten::__getitem__", compile_all(emitter, parts));
      case Kind::Operator: return operation(emitter, expression);
      case Kind::Choice: return emitter.choose(compile(emitter, parts[0]), branch(parts[1]), branch(parts[2]))[0];
      default: refuse();
    }
  }

  Values compile_all(const Emitter& emitter, std::span<const Expression> expressions) {
    Values values;
    for (const Expression& expression : expressions) values.push_back(compile(emitter, expression));
    return values;
  }

  Value* attribute(const Emitter& emitter, const Expression& expression) {
    if (expression.dotted_name() == "math.inf") return emitter.constant(std::numeric_limits<double>::infinity());
    if (expression.dotted_name() == "math.nan") return emitter.constant(std::numeric_limits<double>::quiet_NaN());
    if (expression.name != "shape") refuse();
    return emitter.call("aten::size", {compile(emitter, expression.parts[0])});
  }

  Value* call(const Emitter& emitter, const Expression& callee, Values arguments) {
    static const std::set<std::string_view> methods{"size", "stride", "storage_offset", "dim", "numel", "item"};
    if (callee.kind == Kind::Attribute && methods.contains(callee.name)) {
      arguments.insert(arguments.begin(), compile(emitter, callee.parts[0]));
      return emitter.call("aten::" + callee.name, arguments);
    }
    Value* result = emit_number_function(emitter, callee.dotted_name(), arguments);
    if (!result) refuse();
    return result;
  }

  Value* operation(const Emitter& emitter, const Expression& expression) {
    const Expression& left = expression.parts[0];
    Values operands = compile_all(emitter, expression.parts);
    // The parser takes `a < b < c` for `(a < b) < c`, in which the left part would start after a parenthesis.
    const bool is_chain =
        is_comparison(expression) && is_comparison(left) && left.range.begin == expression.range.begin;
    Value* const so_far = is_chain ? std::exchange(operands[0], last_operands_.at(&left)) : nullptr;
    last_operands_[&expression] = operands.back();
    Value* result = emit_number_operator(emitter, expression.name, operands);
    return is_chain ? emit_number_operator(emitter, "aten::__and__", {so_far, result}) : result;
  }

  const Program& program_;
  const std::vector<Leaf>& leaves_;
  const std::string& text_;
  std::map<std::pair<uint32_t, uint32_t>, const Leaf*> mentions_;  ///< The arguments, by their places in the text.
  std::map<const Expression*, Value*> last_operands_;
};

}  // namespace

void emit_guards(const Emitter& emitter, const Program& program, const std::vector<Leaf>& leaves) {
  for (const std::string& guard : program.guards) GuardCompiler(program, leaves, guard).emit(emitter);
}

}  // namespace relight::exported
