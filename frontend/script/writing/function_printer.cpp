#include "frontend/script/writing/function_printer.h"

#include <algorithm>

#include "frontend/script/wrapped_numbers.h"
#include "ir/match_schema.h"
#include "ir/values/custom_class.h"

namespace relight {
namespace {

/// Whether all of `type` is known. That of an unresolved call's result is not, but PyTorch will infer it.
bool is_known(const Type& type) {
  return !type.is(TypeKind::Never) &&
         std::ranges::all_of(type.parts(), [](const auto& part) { return is_known(*part); });
}

bool is_constant(const Value* value, const IValue& wanted) {
  const IValue* constant = constant_of(value);
  if (!constant) return false;
  const bool are_lists = constant->is(IValue::Kind::List) && wanted.is(IValue::Kind::List);
  return are_lists ? std::ranges::equal(constant->items(), wanted.items(), identical) : identical(*constant, wanted);
}

bool is_named(const JitNode& node, std::string_view name) { return node.kind().str() == name; }

/// A fork runs at once in Relight, so all that is left of it is its result under the type of a future.
bool is_fork(const Type& from, const Type& to) {
  return to.is(TypeKind::Future) && is_known(from) && is_subtype(from, *to.element());
}

class FunctionPrinter {
 public:
  FunctionPrinter(const Function& function, int depth, Spelling& spelling)
      : function_(function), spelling_(spelling), depth_(depth), names_(function.graph().value_count()) {}

  std::string print() {
    const FunctionSchema& schema = function_.schema();
    const Graph& graph = function_.graph();
    const std::string arguments = comma_separated(schema.arguments, [&](const Argument& argument) {
      arguments_.insert(argument.name);
      const std::string declaration = argument.name + ": " + spelling_.type(argument.type);
      return argument.default_value ? declaration + "=" + spelling_.value(*argument.default_value) : declaration;
    });
    for (const Value* input : graph.inputs()) names_[input->id()] = schema.arguments[input->index()].name;
    const std::string result = spelling_.type(schema.results[0].type);
    suite(fmt::format("def {}({}) -> {}", saved_method_name(function_.name()), arguments, result), [&] {
      print_nodes(graph.block());
      if (!graph.outputs().empty()) line("return " + use(graph.outputs()[0]));
    });
    return std::move(text_);
  }

 private:
  // Lines and names.

  void line(const std::string& content) { text_.append(2 * static_cast<size_t>(depth_), ' ').append(content) += '\n'; }

  void suite(const std::string& header, const std::function<void()>& body) {
    line(header + ":");
    const size_t before = text_.size();
    ++depth_;
    body();
    if (text_.size() == before) line("pass");
    --depth_;
  }

  /// The number keeps it apart from keywords and builtins too.
  std::string fresh_name(std::string_view hint = "") {
    hint = hint.substr(0, hint.find_last_not_of("0123456789_") + 1);
    while (true) {
      std::string name = fmt::format("{}_{}", is_identifier(hint) ? hint : "", count_++);
      if (!arguments_.contains(name)) return name;
    }
  }

  const std::string& define(const Value* value) { return names_[value->id()] = fresh_name(value->name()); }

  /// Constants are spelled where they are used.
  const std::string& use(const Value* value) {
    std::string& name = names_[value->id()];
    if (!name.empty()) return name;
    if (value->type()->is(TypeKind::Function)) return name = spelling_.type(value->type());
    const IValue* constant = constant_of(value);
    return name = constant ? spelling_.value(*constant) : spelling_.shared(value->node()->ival(attr::value));
  }

  std::string uses(const Values& values) {
    return comma_separated(values, [&](const Value* value) { return use(value); });
  }

  /// Names a value for what comes before a dot or a bracket, where not every literal can stand.
  std::string variable(const Value* value) {
    if (!value->node()->is_a(prim::constant)) return use(value);
    const std::string name = fresh_name();
    line(name + " = " + use(value));
    return name;
  }

  void declare(const std::string& name, const TypePtr& type, const std::string& value) {
    line(is_known(*type) ? fmt::format("{} : {} = {}", name, spelling_.type(type), value) : name + " = " + value);
  }

  // Statements.

  void print_nodes(const Block& block) { print_until_exit(block.param_node()); }

  /// Prints the nodes after `start`, to the end of their block or of the open `with` block. Returns the node there.
  const JitNode* print_until_exit(const JitNode* start) {
    const JitNode* node = start->next();
    for (; node->next() && !closes_with(*node); node = node->next()) {
      if (opens_with(*node)) {
        const std::string manager = variable(node->input());
        suite(fmt::format("with {} as {}", manager, define(node->output())), [&] { node = print_until_exit(node); });
      } else {
        print_node(*node);
      }
    }
    return node;
  }

  void print_node(const JitNode& node) {
    if (node.is_a(prim::constant)) {
      if (node.output()->type()->is(TypeKind::Future)) print_fork(node.output(), std::string(use(node.output())));
    } else if (node.is_a(prim::if_)) {
      print_if(node);
    } else if (node.is_a(prim::loop)) {
      print_loop(node);
    } else if (node.is_a(prim::set_attr)) {
      const std::string object = variable(node.input());
      line(fmt::format("{}.{} = {}", object, node.s(attr::name), use(node.input(1))));
    } else if (node.is_a(prim::container_index)) {
      const std::string member = subscript(node);
      declare(define(node.output()), node.output()->type(), member);
    } else if (node.is_a(prim::unchecked_cast) || is_named(node, "prim::unchecked_unwrap_optional")) {
      print_cast(node);
    } else if (node.is_a(prim::list_unpack) || node.is_a(prim::tuple_unpack)) {
      if (!node.outputs().empty()) assign(node.outputs(), use(node.input()), true);
    } else {
      assign(node.outputs(), expression(node), node.outputs().size() > 1);
    }
  }

  void assign(const Values& targets, const std::string& value, bool unpacks) {
    const std::string names = comma_separated(targets, [&](const Value* target) { return define(target); });
    line(targets.empty() ? value : fmt::format("{}{} = {}", names, unpacks ? "," : "", value));
  }

  void print_cast(const JitNode& node) {
    const Type& from = *node.input()->type();
    const TypePtr& to = node.output()->type();
    const std::string& value = use(node.input());
    if (is_fork(from, *to)) {
      print_fork(node.output(), value);
    } else if (!is_known(*to) || (is_known(from) && is_subtype(from, *to))) {
      declare(define(node.output()), to, value);
    } else {
      const char* form = node.is_unresolved() && node.is_a(prim::unchecked_cast) ? "annotate" : "unchecked_cast";
      assign(node.outputs(), fmt::format("{}({}, {})", form, spelling_.type(to), value), false);
    }
  }

  void print_fork(const Value* future, const std::string& result) {
    const std::string closure = fresh_name("forked");
    suite(fmt::format("def {}()", closure), [&] { line("return " + result); });
    line(fmt::format("{} = fork({})", define(future), closure));
  }

  void print_if(const JitNode& node) {
    for (const Value* output : node.outputs()) define(output);
    const auto print_branch = [&](const Block& branch) {
      print_nodes(branch);
      for (const Value* output : node.outputs())
        declare(use(output), output->type(), use(branch.outputs()[output->index()]));
    };
    suite("if " + use(node.input()), [&] { print_branch(*node.block(0)); });
    if (!node.outputs().empty() || !node.block(1)->empty()) suite("else", [&] { print_branch(*node.block(1)); });
  }

  /// One variable holds each carried value before, in and after the loop.
  void print_loop(const JitNode& node) {
    const Block& body = *node.block();
    for (const Value* output : node.outputs()) {
      const Value* carried = body.inputs()[output->index() + 1];
      names_[carried->id()] = define(output);
      declare(use(carried), carried->type(), use(node.input(output->index() + 2)));
    }
    const std::string& trip = define(body.inputs()[0]);
    const std::string& trips = use(node.input(0));
    if (is_constant(node.input(1), true) && is_constant(body.outputs()[0], true)) {
      suite(fmt::format("for {} in range({})", trip, trips), [&] { print_trip(body, ""); });
      return;
    }
    const bool is_counted = body.inputs()[0]->has_uses() || !is_constant(node.input(0), INT64_MAX);
    const std::string go = fresh_name("go");
    line(go + " = " + use(node.input(1)));
    if (is_counted) line(trip + " = 0");
    suite(is_counted ? fmt::format("while {} and {} < {}", go, trip, trips) : "while " + go, [&] {
      print_trip(body, go);
      if (is_counted) line(fmt::format("{0} = torch.add({0}, 1)", trip));
    });
  }

  void print_trip(const Block& body, const std::string& go) {
    print_nodes(body);
    if (!go.empty()) line(go + " = " + use(body.outputs()[0]));
    std::vector<std::string> assignments;
    for (size_t i = 1; i < body.inputs().size(); ++i) {
      const Value* next = body.outputs()[i];
      if (next == body.inputs()[i]) continue;
      // Another of these assignments may overwrite a carried value before it is read.
      const std::string source = next->node() == body.param_node() ? fresh_name(next->name()) : use(next);
      if (source != use(next)) line(source + " = " + use(next));
      assignments.push_back(use(body.inputs()[i]) + " = " + source);
    }
    for (const std::string& assignment : assignments) line(assignment);
  }

  // Expressions.

  std::string expression(const JitNode& node) {
    if (node.is_a(prim::list_construct)) return annotated(node, "[" + uses(node.inputs()) + "]");
    if (node.is_a(prim::dict_construct)) return annotated(node, "{" + entries(node) + "}");
    if (node.is_a(prim::tuple_construct)) return tuple(node);
    if (node.is_a(prim::tuple_index) || is_named(node, "aten::__getitem__")) return subscript(node);
    if (node.is_a(prim::get_attr)) return attribute(node);
    if (node.is_a(prim::uninitialized)) return fmt::format("uninitialized({})", spelling_.type(node.output()->type()));
    if (node.is_a(prim::create_object)) return fmt::format("{0}.__new__({0})", spelling_.type(node.output()->type()));
    if (node.is_a(prim::call_function)) return call(use(node.input()), node, 1);
    if (node.is_a(prim::call_method))
      return call(variable(node.input()) + "." + saved_method_name(node.s(attr::name)), node, 1);
    if (const auto method = node.inputs().empty() ? std::nullopt : method_name(*node.input()->type(), node.kind()))
      return call(variable(node.input()) + "." + *method, node, 1);
    if (node.is_a(prim::isinstance)) {
      const std::string classes = tested_classes(node.ty(attr::type));
      return fmt::format("isinstance({}, {})", use(node.input()), classes);
    }
    if (is_named(node, "prim::EnumName")) return variable(node.input()) + ".name";
    if (is_named(node, "prim::EnumValue")) return variable(node.input()) + ".value";
    if (is_named(node, "prim::tolist")) return to_list(node);
    if (is_named(node, "aten::_unwrap_optional") && node.input()->type()->is(TypeKind::None)) {
      const std::string type = spelling_.type(Type::optional(node.output()->type()));
      return fmt::format("torch._unwrap_optional(annotate({}, None))", type);
    }
    if (!node.schema() && !node.is_unresolved()) fail(ErrorKind::Unsupported, "{} is not TorchScript", node.kind());
    if (node.schema() && is_block_listed(*node.schema()))
      fail(ErrorKind::Unsupported, "TorchScript has no way to call {}", node.schema()->full_name());
    return call(operator_name(node.kind()), node, 0);
  }

  std::string annotated(const JitNode& node, const std::string& literal) {
    const TypePtr& type = node.output()->type();
    const auto is_evident = [&](const Value* item) {
      const Type& own = *item->type();
      return type->is(TypeKind::List) && (own.is(TypeKind::Tensor) || own.is(TypeKind::Int)) &&
             same_type(own, *type->element());
    };
    if (!is_known(*type) || (!node.inputs().empty() && std::ranges::all_of(node.inputs(), is_evident))) return literal;
    return fmt::format("annotate({}, {})", spelling_.type(type), literal);
  }

  std::string entries(const JitNode& dict) {
    // PyTorch wants the keys of a literal to have one type.
    const TypePtr& type = dict.output()->type();
    const bool has_mixed_keys = type->is(TypeKind::Dict) && type->parts()[0]->is(TypeKind::Any);
    bool is_key = false;
    std::string text;
    for (const Value* part : dict.inputs()) {
      is_key = !is_key;
      text.append(text.empty() ? "" : is_key ? ", " : ": ");
      text += is_key && has_mixed_keys ? fmt::format("unchecked_cast(Any, {})", use(part)) : use(part);
    }
    return text;
  }

  std::string tuple(const JitNode& node) {
    const TypePtr& type = node.output()->type();
    if (!type->name().empty()) return call(spelling_.type(type), node, 0);
    return fmt::format("({}{})", uses(node.inputs()), node.inputs().size() == 1 ? "," : "");
  }

  std::string subscript(const JitNode& node) {
    const std::string container = variable(node.input(0));
    return fmt::format("{}[{}]", container, use(node.input(1)));
  }

  std::string attribute(const JitNode& node) {
    const std::string& name = node.s(attr::name);
    const std::string object = variable(node.input());
    std::string read =
        is_identifier(name) ? object + "." + name : fmt::format("getattr({}, {})", object, string_literal(name));
    // A pass may have found the class behind an interface.
    const ClassType* owner = node.input()->type()->as_class();
    if (!owner || same_type(*owner->attributes()[owner->slot(name)].type, *node.output()->type())) return read;
    return fmt::format("unchecked_cast({}, {})", spelling_.type(node.output()->type()), read);
  }

  std::string tested_classes(const TypePtr& type) {
    if (type->is(TypeKind::Opaque) && type->name() == "AnyListType") return "list";
    if (type->is(TypeKind::Opaque) && type->name() == "AnyTupleType") return "tuple";
    if (!type->is(TypeKind::Union)) return spelling_.type(type);
    return "(" + comma_separated(type->parts(), [&](const TypePtr& part) { return tested_classes(part); }) + ")";
  }

  std::string to_list(const JitNode& node) {
    std::string type = constant_of(node.input(2))->to_str();
    for (int64_t depth = constant_of(node.input(1))->to_int(); depth > 0; --depth) type = fmt::format("List[{}]", type);
    return fmt::format("annotate({}, {}.tolist())", type, variable(node.input()));
  }

  std::string operator_name(Symbol kind) const {
    if (kind == Symbol("relight::enter_autocast"))
      fail(ErrorKind::Unsupported,
           "an autocast scope can be saved only once the pass insert_autocasts has replaced it");
    static const std::map<std::string_view, std::string> special{{"aten::Int", "int"},
                                                                 {"aten::Float", "float"},
                                                                 {"aten::Bool", "bool"},
                                                                 {"aten::str", "str"},
                                                                 {"aten::sorted", "sorted"},
                                                                 {"prim::Print", "print"},
                                                                 {"aten::grad", "torch.autograd.grad"},
                                                                 {"aten::backward", "torch.autograd.backward"}};
    const auto found = special.find(kind.str());
    if (found != special.end() && !arguments_.contains(found->second)) return found->second;
    return kind.space() == "aten" ? fmt::format("torch.{}", kind.name())
                                  : fmt::format("ops.{}.{}", kind.space(), kind.name());
  }

  /// The name under which input `index` is passed, or nothing if it goes by position.
  static std::string keyword_of(const JitNode& node, size_t index) {
    if (const FunctionSchema* schema = node.schema())
      return index < schema->arguments.size() && schema->arguments[index].is_keyword_only
                 ? schema->arguments[index].name
                 : "";
    const size_t from_end = node.inputs().size() - index;
    const bool is_keyword = node.has_attribute(attr::keywords) && from_end <= node.ss(attr::keywords).size();
    return is_keyword ? *(node.ss(attr::keywords).end() - static_cast<ptrdiff_t>(from_end)) : "";
  }

  /// Leaves out the last arguments if they have their defaults, which older versions of PyTorch may not know.
  std::string call(const std::string& callee, const JitNode& node, size_t first) {
    size_t end = node.inputs().size();
    for (; node.schema() && end > 0 && end <= node.schema()->arguments.size(); --end) {
      const std::optional<IValue>& fallback = node.schema()->arguments[end - 1].default_value;
      if (!fallback || !is_constant(node.input(end - 1), *fallback)) break;
    }
    std::string arguments;
    for (size_t i = first; i < end; ++i) {
      const std::string keyword = keyword_of(node, i);
      std::string operand = use(node.input(i));
      if (i == 1 && takes_wrapped_number(node)) operand = fmt::format("torch.detach({})", operand);  // It is a tensor.
      arguments += fmt::format("{}{}{}{}", i > first ? ", " : "", keyword, keyword.empty() ? "" : "=", operand);
    }
    return fmt::format("{}({})", callee, arguments);
  }

  const Function& function_;
  Spelling& spelling_;
  int depth_;
  std::string text_;
  std::vector<std::string> names_;  ///< The name of each value.
  std::set<std::string> arguments_;
  size_t count_ = 0;
};

}  // namespace

std::string print_function(const Function& function, int depth, Spelling& spelling) {
  return FunctionPrinter(function, depth, spelling).print();
}

}  // namespace relight
