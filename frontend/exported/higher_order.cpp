#include "frontend/exported/higher_order.h"

#include <algorithm>

namespace relight::exported {
namespace {

using Kind = Operand::Kind;

Values operator+(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool is_tensor(const Value* value) { return value->type()->is(TypeKind::Tensor); }

/// Each public method emits one operator, and its comment lists the node's inputs.
class HigherOrderCall {
 public:
  HigherOrderCall(const BodyCompiler& outer, const Node& node)
      : outer_(outer), emitter_(outer.emitter()), node_(node) {}

  /// Condition, then, else, [operands].
  Values cond() const {
    const Values operands = values(3);
    return emitter_.choose(
        outer_.value(input(0)), [&](const Emitter& branch) { return run(1, branch, operands); },
        [&](const Emitter& branch) { return run(2, branch, operands); });
  }

  /// Condition, body, [carried], [extra].
  Values while_loop() const {
    const Values extra = values(3);
    const auto goes_on = [&](const Emitter& emitter, const Values& carried) {
      const Values answer = run(0, emitter, carried + extra);
      if (answer.size() != 1) refuse();
      return emitter.convert(answer[0], TypeKind::Bool);
    };
    const Values initial = copies(values(2));  // A loop without trips must not return its operands.
    Value* const starts = goes_on(emitter_, initial);
    return emitter_.loop(emitter_.constant(INT64_MAX), starts, initial,
                         [&](const Emitter& trip, Value* /*number*/, const Values& carried) {
                           const Values next = run(1, trip, carried + extra);
                           return Values{goes_on(trip, next)} + next;
                         });
  }

  /// Body, [mapped], [extra].
  Values map() const { return scan_rows({}, values(1), values(2)); }

  /// Body, [carried], [scanned], [extra].
  Values scan() const { return scan_rows(values(1), values(2), values(3)); }

  /// Body, [scanned], [extra]. The body combines two sets of rows, and so it can also run from left to right.
  Values associative_scan() const {
    const Values scanned = values(1);
    const Values extra = values(2);
    const Values first = rows(emitter_, scanned, emitter_.constant(0));
    Values lists;
    for (Value* row : first) lists.push_back(emitter_.list_of({row}));
    Value* const trips = emitter_.call("aten::sub", {row_count(scanned), emitter_.constant(1)});
    emitter_.loop(
        trips, emitter_.constant(true), first, [&](const Emitter& trip, Value* number, const Values& carried) {
          const Values next =
              run(0, trip, carried + rows(trip, scanned, trip.call("aten::add", {number, trip.constant(1)})) + extra);
          append(trip, lists, next);
          return Values{trip.constant(true)} + next;
        });
    return stacked(lists);
  }

  /// Enabled, body, operands...
  Values with_grad_mode() const {
    Values results = run(1, emitter_, outer_.values(inputs_from(2)));
    for (Value*& result : results) {
      if (is_tensor(result) && !input(0).literal.to_bool()) result = emitter_.call("aten::detach", {result});
    }
    return results;
  }

  /// Device, element type, enabled, cached, body, operands...
  Values with_autocast() const {
    BodyMode mode = outer_.mode();
    mode.is_autocast |= input(2).literal.to_bool();  // A scope for one device does not switch off that for another.
    return BodyCompiler::compile(body(4), emitter_, mode, outer_.values(inputs_from(5)));
  }

  /// Body, operands..., and keywords that only advise a compiler.
  Values wrap() const { return run(0, emitter_, outer_.values(positional_from(1))); }

  /// Body, identifier, operands...
  Values invoke_subgraph() const { return run(0, emitter_, outer_.values(positional_from(2))); }

  /// Token, operator, arguments... Nodes keep their order in any case, so the token is only handed on.
  Values with_effects() const {
    return Values{outer_.value(input(0))} + emit_operator_call(emitter_, target(1), outer_.actuals(inputs_from(2)));
  }

  /// Operator, element type, arguments... It computes in a type that holds the arguments and the result.
  Values out_dtype() const {
    const DType wanted = dtype_from_code(input(1).literal.to_int());
    DType widest = wanted;
    for (const auto& [name, operand] : inputs_from(2)) {
      if (operand.type == TypeKind::Tensor) widest = promote_types(widest, outer_.body().tensor(operand.name).dtype);
    }
    std::vector<Actual> actuals = outer_.actuals(inputs_from(2));
    for (Actual& actual : actuals) actual.values = cast(actual.values, widest);
    return cast(emit_operator_call(emitter_, target(0), actuals), wanted);
  }

  /// Operator, keywords... It writes to copies of its arguments, which follow its own results.
  Values auto_functionalized() const {
    const Target callee = target(0);
    std::vector<Actual> actuals = outer_.actuals(inputs_from(1));
    if (!callee.schema) return emit_operator_call(emitter_, callee, actuals);
    Values written;
    for (const Argument& formal : callee.schema->arguments) {
      const auto actual = std::ranges::find(actuals, formal.name, &Actual::name);
      if (formal.is_written() && actual != actuals.end()) written = written + (actual->values = copies(actual->values));
    }
    return results_or_none(callee, actuals) + written;
  }

  /// Operator, keywords... It writes to views of copies of `_all_bases`, which follow its own results. For a written
  /// argument `x`, keywords that start with `_x_` describe the view.
  Values auto_functionalized_views() const {
    const Target callee = target(0);
    std::vector<Actual> actuals = outer_.actuals(inputs_from(1));
    std::erase_if(actuals, [](const Actual& actual) { return actual.name.starts_with('_'); });
    if (!callee.schema) return emit_operator_call(emitter_, callee, actuals);
    const Values bases = copies(outer_.values(required_keyword("_all_bases")));
    for (const Argument& formal : callee.schema->arguments) {
      if (!formal.is_written()) continue;
      const std::string prefix = "_" + formal.name;
      const Operand* length = keyword(prefix + "_length");
      Actual& actual = actuals.emplace_back(Actual{formal.name, {}, length && !length->literal.is_none()});
      if (!actual.is_list) actual.values = {length ? emitter_.constant({}) : described_view(prefix, bases)};
      for (int64_t i = 0; actual.is_list && i < length->literal.to_int(); ++i)
        actual.values.push_back(described_view(fmt::format("{}_{}", prefix, i), bases));
    }
    return results_or_none(callee, actuals) + bases;
  }

 private:
  [[noreturn]] void refuse() const {
    fail(ErrorKind::Unsupported, "it calls {} in a form that Relight does not know", node_.target);
  }

  std::span<const NamedOperand> inputs_from(size_t first) const {
    if (first > node_.inputs.size()) refuse();
    return std::span(node_.inputs).subspan(first);
  }

  std::span<const NamedOperand> positional_from(size_t first) const {
    const std::span<const NamedOperand> rest = inputs_from(first);
    return {rest.begin(), std::ranges::find_if(rest, [](const NamedOperand& each) { return !each.name.empty(); })};
  }

  const Operand& input(size_t index, std::optional<Kind> kind = std::nullopt) const {
    if (index >= node_.inputs.size() || (kind && node_.inputs[index].operand.kind != kind)) refuse();
    return node_.inputs[index].operand;
  }

  const Operand* keyword(const std::string& name) const {
    const auto found = std::ranges::find(node_.inputs, name, &NamedOperand::name);
    return found == node_.inputs.end() ? nullptr : &found->operand;
  }

  const Operand& required_keyword(const std::string& name) const {
    if (!keyword(name)) refuse();
    return *keyword(name);
  }

  Values values(size_t index) const { return outer_.values(input(index, Kind::List)); }
  const Body& body(size_t index) const { return *input(index, Kind::Body).body; }

  Target target(size_t index) const {
    const std::optional<Target> parsed = Target::parse(input(index, Kind::Operator).name, emitter_.schemas());
    if (!parsed) refuse();
    return *parsed;
  }

  Values run(size_t index, const Emitter& emitter, const Values& operands) const {
    return BodyCompiler::compile(body(index), emitter, outer_.mode(), operands);
  }

  Values results_or_none(const Target& callee, const std::vector<Actual>& actuals) const {
    const Values results = emit_operator_call(emitter_, callee, actuals);
    return results.empty() ? Values{emitter_.constant({})} : results;
  }

  Value* described_view(const std::string& prefix, const Values& bases) const {
    const IValue& index = required_keyword(prefix + "_base_index").literal;
    if (index.is_none()) return emitter_.constant({});
    if (static_cast<size_t>(index.to_int()) >= bases.size()) refuse();
    const auto view = [&](std::string_view name, std::initializer_list<const char*> parts) {
      std::vector<Actual> actuals{{.values = {bases[index.to_int()]}}};
      for (const char* part : parts) {
        const Operand& operand = required_keyword(prefix + part);
        actuals.push_back({.values = outer_.values(operand), .is_list = operand.kind == Kind::List});
      }
      return emit_operator_call(emitter_, *Target::parse(name, emitter_.schemas()), actuals)[0];
    };
    if (keyword(prefix + "_storage_offset"))
      return view("torch.ops.aten.as_strided.default", {"_size", "_stride", "_storage_offset"});
    if (keyword(prefix + "_slice_dim"))
      return view("torch.ops.aten.slice.Tensor", {"_slice_dim", "_slice_start", "_slice_end"});
    return bases[index.to_int()];
  }

  Values copies(Values values) const {
    for (Value*& value : values) value = is_tensor(value) ? emitter_.call("aten::clone", {value}) : value;
    return values;
  }

  Values cast(Values values, DType dtype) const {
    for (Value*& value : values)
      value = is_tensor(value) ? emitter_.call("aten::to", {value, emitter_.constant(dtype)}) : value;
    return values;
  }

  Value* row_count(const Values& tensors) const {
    if (tensors.empty()) refuse();
    return emitter_.call("aten::size", {tensors[0], emitter_.constant(0)});
  }

  static Values rows(const Emitter& emitter, Values tensors, Value* index) {
    for (Value*& tensor : tensors) tensor = emitter.call("aten::select", {tensor, emitter.constant(0), index});
    return tensors;
  }

  /// A result that is always None has None in place of its list.
  void append(const Emitter& emitter, const Values& lists, const Values& items) const {
    if (items.size() != lists.size()) refuse();
    for (size_t i = 0; i < lists.size(); ++i) {
      if (lists[i]->type()->is(TypeKind::List)) emitter.call("aten::append", {lists[i], items[i]});
    }
  }

  Values stacked(Values lists) const {
    for (Value*& list : lists) list = list->type()->is(TypeKind::List) ? emitter_.call("aten::stack", {list}) : list;
    return lists;
  }

  /// Runs the first input on each row of `scanned`. It gives the new carried values, and then rows to stack.
  Values scan_rows(const Values& initial, const Values& scanned, const Values& extra) const {
    const std::vector<Operand>& outputs = body(0).outputs;
    if (outputs.size() < initial.size()) refuse();
    Values lists;
    for (const Operand& output : std::span(outputs).subspan(initial.size()))
      lists.push_back(output.kind == Kind::Literal ? outer_.value(output) : emitter_.list_of({}));
    const auto step = [&](const Emitter& trip, Value* number, const Values& carried) {
      const Values next = run(0, trip, carried + rows(trip, scanned, number) + extra);
      if (next.size() != outputs.size()) refuse();
      const auto split = next.begin() + std::ssize(carried);
      append(trip, lists, {split, next.end()});
      return Values{trip.constant(true)} + Values(next.begin(), split);
    };
    Value* const trips = row_count(scanned);
    const Values last = emitter_.loop(trips, emitter_.constant(true), initial, step);
    return last + stacked(lists);
  }

  const BodyCompiler& outer_;
  const Emitter& emitter_;
  const Node& node_;
};

}  // namespace

std::optional<Values> emit_higher_order(const BodyCompiler& outer, const Node& node) {
  using Call = HigherOrderCall;
  static const std::map<std::string_view, Values (Call::*)() const> operators{
      {"cond", &Call::cond},
      {"while_loop", &Call::while_loop},
      {"map_impl", &Call::map},
      {"scan", &Call::scan},
      {"associative_scan", &Call::associative_scan},
      {"wrap_with_set_grad_enabled", &Call::with_grad_mode},
      {"wrap_with_autocast", &Call::with_autocast},
      {"wrap", &Call::wrap},
      {"strict_mode", &Call::wrap},
      {"hints_wrapper", &Call::wrap},
      {"tag_activation_checkpoint", &Call::wrap},
      {"invoke_quant", &Call::wrap},
      {"invoke_subgraph", &Call::invoke_subgraph},
      {"with_effects", &Call::with_effects},
      {"out_dtype", &Call::out_dtype},
      {"auto_functionalized", &Call::auto_functionalized},
      {"auto_functionalized_v2", &Call::auto_functionalized_views},
  };
  constexpr std::string_view prefix = "torch.ops.higher_order.";
  if (!node.target.starts_with(prefix)) return std::nullopt;
  const auto found = operators.find(std::string_view(node.target).substr(prefix.size()));
  if (found == operators.end()) return std::nullopt;
  return (Call(outer, node).*found->second)();
}

}  // namespace relight::exported
