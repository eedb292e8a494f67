#include "passes/rewrite.h"

#include <algorithm>

#include "ir/match_schema.h"
#include "passes/analysis/alias_analysis.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  bool apply(const Rule& rule, JitNode& node) {
    if (node.kind() != rule.from.op || node.outputs().size() != 1) return false;
    Bindings bindings{node.output()};
    matched_.clear();
    if (!match(rule.from, node.output(), bindings) || (rule.condition && !rule.condition(bindings))) return false;
    if (!rule.is_identity && !is_safe(rule, bindings)) return false;
    node.output()->replace_all_uses_with(build(rule.to, bindings, GraphBuilder(&node)));
    node.destroy();
    return true;
  }

 private:
  bool match(const Pattern& pattern, Value* value, Bindings& bindings) {
    if (pattern.kind == Pattern::Kind::Literal)
      return constant_of(value) && identical(*constant_of(value), pattern.literal);
    if (pattern.kind == Pattern::Kind::Variable) {
      Value*& bound = bindings.variables.at(pattern.number);
      if (!bound) bound = value;
      return bound == value;
    }
    const JitNode& node = *value->node();
    if (node.kind() != pattern.op || node.is_unresolved() || node.inputs().size() != pattern.inputs.size())
      return false;
    matched_.push_back(value);
    for (size_t i = 0; i < pattern.inputs.size(); ++i) {
      if (!match(pattern.inputs[i], node.input(i), bindings)) return false;
    }
    return true;
  }

  bool is_safe(const Rule& rule, const Bindings& bindings) {
    const auto is_written = [&](const Value* value) {
      return value && is_mutable(*value->type()) && aliases().may_be_written(value);
    };
    if (std::ranges::any_of(matched_, is_written)) return false;
    if (rule.to.kind == Pattern::Kind::Literal) return true;
    if (std::ranges::any_of(bindings.variables, is_written)) return false;
    const auto is_view = [](const Value* value) {
      return value->node()->schema() && value->node()->schema()->results[0].is_aliased();
    };
    return !is_mutable(*bindings.result->type()) || std::ranges::all_of(matched_, is_view) ||
           !aliases().may_escape(bindings.result);
  }

  static Value* build(const Pattern& pattern, const Bindings& bindings, const GraphBuilder& builder) {
    if (pattern.kind == Pattern::Kind::Variable) return bindings[pattern];
    if (!pattern.op) return builder.constant(pattern.literal);
    CallArguments arguments;
    for (const Pattern& input : pattern.inputs) arguments.positional.push_back(build(input, bindings, builder));
    return emit_call(builder, Dispatcher::instance(), *pattern.op, arguments)->output();
  }

  /// Built when a rule first matches, which in most graphs is never.
  const AliasAnalysis& aliases() { return aliases_ ? *aliases_ : aliases_.emplace(graph_); }

  Graph& graph_;
  std::optional<AliasAnalysis> aliases_;
  std::vector<const Value*> matched_;  ///< The results of the calls in the current match.
};

}  // namespace

bool rewrite(Graph& graph, const std::vector<Rule>& rules) {
  for (bool has_changed = false;; has_changed = true) {
    Rewriter rewriter(graph);
    bool has_applied = false;
    for_each_node(graph.block(), [&](JitNode* node) {
      has_applied |= std::ranges::any_of(rules, [&](const Rule& rule) { return rewriter.apply(rule, *node); });
    });
    if (!has_applied) return has_changed;
  }
}

}  // namespace relight
