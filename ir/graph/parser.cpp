#include "ir/graph/parser.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "ir/graph/text_version.h"
#include "ir/graph/verifier.h"
#include "ir/match_schema.h"
#include "ir/schema/scanner.h"
#include "ir/support/limits.h"

namespace relight {
namespace {

class Parser {
 public:
  Parser(Scanner& in, const SchemaTable& table) : in_(in), table_(table) {}

  std::shared_ptr<Graph> graph() {
    auto result = std::make_shared<Graph>();
    in_.expect("graph");
    block(result->block(), "return");
    return result;
  }

  /// `result` is the type of the node's only output, or null.
  void attribute(JitNode& node, Symbol name, const Type* result) {
    const auto tensor = [&] { return in_.literal(*Type::of(TypeKind::Tensor)).to_tensor(); };
    if (node.is_a(prim::constant) && name == attr::value && result) {
      node.ival_(name, in_.literal(*result));
    } else if (in_.accept("[")) {
      node.is_(name, list_of([&] { return in_.number().to_int(); }));
    } else if (in_.accept("floats[")) {
      node.fs_(name, list_of([&] { return in_.number().to_double(); }));
    } else if (in_.accept("strings[")) {
      node.ss_(name, list_of([&] { return in_.string(); }));
    } else if (in_.accept("tensors[")) {
      node.ts_(name, list_of(tensor));
    } else if (in_.accept("type(")) {
      node.ty_(name, in_.type());
      in_.expect(")");
    } else if (in_.accept("value(")) {
      const TypePtr type = in_.type();
      in_.expect(",");
      node.ival_(name, in_.literal(*type));
      in_.expect(")");
    } else if (in_.looks_at("graph")) {
      node.g_(name, Parser(in_, table_).graph());
    } else if (in_.looks_at("\"")) {
      node.s_(name, in_.string());
    } else if (std::isupper(static_cast<unsigned char>(in_.peek())) != 0) {
      node.t_(name, tensor());
    } else if (const Scalar number = in_.number(); number.is_integral()) {
      node.i_(name, number.to_int());
    } else {
      node.f_(name, number.to_double());
    }
  }

 private:
  struct Definition {
    std::string name;
    TypePtr type;
  };

  Definition definition() {
    in_.expect("%");
    std::string name(in_.word());
    return {std::move(name), in_.accept(":") ? in_.type() : Type::of(TypeKind::Tensor)};
  }

  void define(JitNode& node, const Definition& definition) {
    Value* value = node.add_output(definition.type);
    if (!values_.emplace(definition.name, value).second) in_.fail(fmt::format("%{} is defined twice", definition.name));
    if (definition.name.find_first_not_of("0123456789") != std::string::npos) value->set_name(definition.name);
  }

  Values uses() {
    Values result;
    in_.expect("(");
    in_.items_until(")", [&] {
      const SourceRange range = in_.here();
      in_.expect("%");
      const std::string name(in_.word());
      const auto found = values_.find(name);
      if (found == values_.end()) fail_at(range, fmt::format("%{} is not defined", name));
      result.push_back(found->second);
    });
    return result;
  }

  void block(const Block& block, std::string_view terminator) {
    const Nested nested;
    in_.expect("(");
    in_.items_until(")", [&] { define(*block.param_node(), definition()); });
    in_.expect(":");
    while (!in_.accept(terminator)) node(block);
    for (Value* output : uses()) block.add_output(output);
  }

  void node(const Block& owner) {
    GraphBuilder builder(owner);
    builder.location.range = in_.here();
    std::vector<Definition> outputs;
    if (in_.looks_at("%")) in_.items_until("=", [&] { outputs.push_back(definition()); });
    const std::string_view space = in_.word();
    in_.expect("::");
    JitNode& node = *builder.node(Symbol::in(space, in_.word()));

    if (in_.accept("[")) {
      in_.items_until("]", [&] {
        const Symbol name = Symbol::in("attr", in_.word());
        in_.expect("=");
        attribute(node, name, outputs.size() == 1 ? outputs[0].type.get() : nullptr);
      });
    }
    const Values inputs = uses();
    for (Value* input : is_structural(node.kind()) || node.is_unresolved() ? inputs : resolve(node, inputs)) {
      node.add_input(input);
    }
    while (in_.accept(fmt::format("block{}", node.blocks().size()))) block(*node.add_block(), "->");
    for (const Definition& output : outputs) define(node, output);
  }

  /// In IR text, keyword-only arguments are given by position too.
  Values resolve(JitNode& node, const Values& inputs) const {
    std::vector<FunctionSchema> positional;
    const std::span<const FunctionSchema* const> overloads = table_.overloads(node.kind());
    if (overloads.empty()) fail_at(node.location.range, fmt::format("{} is not a known operator", node.kind()));
    for (const FunctionSchema* schema : overloads) {
      for (Argument& argument : positional.emplace_back(*schema).arguments) argument.is_keyword_only = false;
    }
    std::vector<const FunctionSchema*> candidates;
    std::ranges::transform(positional, std::back_inserter(candidates), [](const auto& schema) { return &schema; });

    std::string why;
    const std::optional<Match> match = match_schema(GraphBuilder(&node), table_, candidates, {inputs}, &why);
    if (!match) fail_at(node.location.range, fmt::format("{}: no overload fits the arguments:{}", node.kind(), why));
    node.set_schema(overloads[match->schema - positional.data()]);
    return match->inputs;
  }

  template <class Read>
  std::vector<std::invoke_result_t<Read>> list_of(Read read) {
    std::vector<std::invoke_result_t<Read>> items;
    in_.items_until("]", [&] { items.push_back(read()); });
    return items;
  }

  Scanner& in_;
  const SchemaTable& table_;
  std::map<std::string, Value*> values_;
};

void read_version(Scanner& in) {
  if (!in.accept("version")) return;
  const SourceRange place = in.here();
  const std::string_view version = in.word();
  try {
    check_text_version(version);
  } catch (const Error& error) {
    fail_at(place, error.message());
  }
}

std::shared_ptr<Graph> verified_graph(Scanner& in, const SchemaTable& table) {
  std::shared_ptr<Graph> graph;
  try {
    graph = Parser(in, table).graph();
  } catch (const Error& error) {  // Values and types that refuse to be made know nothing of the text.
    if (error.kind() == ErrorKind::Model) in.fail(error.message());
    throw;
  }
  if (const std::optional<Violation> violation = find_violation(*graph)) {
    fail_at(violation->node->location.range, violation->message);
  }
  return graph;
}

}  // namespace

std::shared_ptr<Graph> parse_graph(std::string text, const SchemaTable& table, std::string file) {
  Scanner in(std::make_shared<Source>(Source{.file = std::move(file), .text = std::move(text)}));
  read_version(in);
  std::shared_ptr<Graph> graph = verified_graph(in, table);
  if (!in.at_end()) in.fail("expected the end of the text");
  return graph;
}

std::vector<NamedGraph> parse_graphs(std::string text, const SchemaTable& table, std::string file) {
  Scanner in(std::make_shared<Source>(Source{.file = std::move(file), .text = std::move(text)}));
  read_version(in);
  std::vector<NamedGraph> graphs;
  do {
    std::string name = in.accept("function") ? in.string() : "";
    graphs.push_back({std::move(name), verified_graph(in, table)});
  } while (in.looks_at("function"));
  if (!in.at_end()) in.fail("expected the end of the text");
  return graphs;
}

void parse_attribute(Scanner& in, const SchemaTable& table, JitNode& node, Symbol name) {
  Parser(in, table).attribute(node, name, node.outputs().size() == 1 ? node.output()->type().get() : nullptr);
}

}  // namespace relight
