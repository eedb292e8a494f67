#include "frontend/exported/emitter.h"

#include <algorithm>
#include <cctype>

#include "frontend/script/writing/spelling.h"

namespace relight::exported {
namespace {

void require_same_count(const Values& a, const Values& b) {
  if (a.size() != b.size()) fail(ErrorKind::File, "a subgraph gives {} values in place of {}", a.size(), b.size());
}

}  // namespace

Emitter Emitter::inside(const Block& block) const {
  Emitter inner = *this;
  inner.position = block.return_node();
  return inner;
}

Value* Emitter::call(std::string_view name, const Values& positional, std::vector<KeywordArgument> keywords) const {
  const JitNode* node = emit_call(*this, *schemas_, Symbol(name), {positional, std::move(keywords)});
  return node->outputs().empty() ? nullptr : node->output();
}

Value* Emitter::convert(Value* value, TypeKind kind) const {
  const TypeKind own = value->type()->kind();
  const bool is_convertible = (own >= TypeKind::Bool && own <= TypeKind::Number) || own == TypeKind::Tensor;
  if (own == kind || !is_convertible) return value;
  switch (kind) {
    case TypeKind::Int: return call("aten::Int", {value});
    case TypeKind::Float: return call("aten::Float", {value});
    case TypeKind::Bool: return call("aten::Bool", {own == TypeKind::Number ? convert(value, TypeKind::Float) : value});
    default: return value;
  }
}

Value* Emitter::list_of(const Values& items) const {
  return list(common_type(types_of(items), TypeKind::Tensor), items);
}

Values Emitter::unpack_as(Symbol kind, Value* sequence, const std::vector<TypePtr>& types) const {
  JitNode* unpacking = node(kind, {sequence});
  for (const TypePtr& type : types) unpacking->add_output(type);
  return unpacking->outputs();
}

Values Emitter::choose(Value* condition, const Branch& if_true, const Branch& if_false) const {
  JitNode* choice = node(prim::if_, {convert(condition, TypeKind::Bool)});
  const Values first = if_true(inside(*choice->add_block()));
  const Values second = if_false(inside(*choice->add_block()));
  require_same_count(second, first);
  for (size_t i = 0; i < first.size(); ++i) {
    choice->block(0)->add_output(first[i]);
    choice->block(1)->add_output(second[i]);
    choice->add_output(join(first[i]->type(), second[i]->type()));
  }
  return choice->outputs();
}

Values Emitter::loop(Value* most_trips, Value* starts, const Values& carried, const Trip& trip) const {
  JitNode* repetition = node(prim::loop, {most_trips, starts});
  const Block& body = *repetition->add_block();
  Value* number = body.add_input(Type::of(TypeKind::Int));
  Values current;
  for (Value* initial : carried) {
    repetition->add_input(initial);
    repetition->add_output(initial->type());
    current.push_back(body.add_input(initial->type()));
  }
  const Values next = trip(inside(body), number, current);
  require_same_count(next, body.inputs());
  for (Value* value : next) body.add_output(value);
  return repetition->outputs();
}

Emitter Emitter::unless(Value* condition) const {
  JitNode* choice = node(prim::if_, {convert(condition, TypeKind::Bool)});
  choice->add_block();
  return inside(*choice->add_block());
}

void Emitter::raise(const std::vector<Phrase>& message, std::string_view exception) const {
  // Text goes in as an argument, since it may hold braces.
  std::string format;
  Values arguments;
  for (const Phrase& phrase : message) {
    format += "{}";
    const std::string* text = std::get_if<std::string>(&phrase);
    arguments.push_back(text ? constant(*text) : std::get<Value*>(phrase));
  }
  arguments.insert(arguments.begin(), constant(format));
  call("prim::RaiseException", {call("aten::format", arguments), constant(fmt::format("builtins.{}", exception))});
}

TypePtr common_type(const std::vector<TypePtr>& types, TypeKind if_empty) {
  TypePtr common = Type::of(TypeKind::Never);
  for (const TypePtr& type : types) common = join(common, type);
  return common->is(TypeKind::Never) ? Type::of(if_empty) : common;
}

std::vector<TypePtr> types_of(const Values& values) {
  std::vector<TypePtr> types;
  for (const Value* value : values) types.push_back(unshaped(value->type()));
  return types;
}

std::string as_identifier(std::string name) {
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  std::ranges::replace_if(name, [&](unsigned char c) { return is_ascii(c) && std::isalnum(c) == 0; }, '_');
  if (name.empty() || (name[0] >= '0' && name[0] <= '9')) name.insert(0, "_");
  return is_identifier(name) || !std::ranges::all_of(name, is_ascii) ? name : name + "_";
}

}  // namespace relight::exported
