#include "frontend/exported/containers.h"

#include <algorithm>

#include "ir/support/limits.h"

namespace relight::exported {
namespace {

using Kind = Tree::Kind;

/// TorchScript has no unions for keys.
TypePtr dict_type(const std::vector<IValue>& keys, const std::vector<TypePtr>& values) {
  std::vector<TypePtr> key_types;
  std::ranges::transform(keys, std::back_inserter(key_types), &IValue::type);
  const TypePtr key = common_type(key_types, TypeKind::String);
  const bool is_mixed = key->is(TypeKind::Union) || key->is(TypeKind::Number);
  return Type::dict(is_mixed ? Type::of(TypeKind::Any) : key, common_type(values, TypeKind::Tensor));
}

std::string spelled(const IValue& key) {
  return key.is(IValue::Kind::String) ? fmt::format("'{}'", key.to_str()) : to_string(key);
}

IValue example_leaf(const Program& program, const Operand& leaf) {
  if (leaf.kind == Operand::Kind::Literal) return leaf.literal;
  if (leaf.type == TypeKind::Int) return program.body.integer(leaf.name).example;
  if (leaf.type != TypeKind::Tensor) return leaf.type == TypeKind::Bool ? IValue(true) : IValue(1.0);
  const TracedTensor& traced = program.body.tensor(leaf.name);
  Dims sizes;
  for (const TracedInt& size : traced.sizes) sizes.push_back(size.example);
  return Tensor::meta(traced.dtype, sizes);
}

class Unpacker {
 public:
  Unpacker(const Emitter& emitter, const Program& program) : emitter_(emitter), program_(program) {}

  void unpack(const Tree& tree, Value* value, const std::string& path) {
    const Nested nested;
    if (tree.kind == Kind::Leaf) {
      leaves.push_back({path, value});
      return;
    }
    const Values items = tree.kind == Kind::Dict ? dict_items(tree, value, path) : sequence_items(tree, value, path);
    for (size_t i = 0; i < items.size(); ++i) {
      const std::string inner =
          fmt::format("{}[{}]", path, tree.kind == Kind::Dict ? spelled(tree.keys[i]) : std::to_string(i));
      unpack(tree.children[i], narrowed(items[i], argument_type(program_, tree.children[i]), inner), inner);
    }
  }

  std::vector<Leaf> leaves;

 private:
  void require_length(Value* container, size_t count, const std::string& path) const {
    Value* length = emitter_.call("aten::len", {container});
    emitter_.unless(emitter_.call("aten::eq", {length, emitter_.constant(static_cast<int64_t>(count))}))
        .raise({fmt::format("{} must have {} items, but has ", path, count), length});
  }

  Values sequence_items(const Tree& tree, Value* sequence, const std::string& path) const {
    if (tree.children.empty() && sequence->type()->is(TypeKind::Tuple)) return {};
    if (sequence->type()->is(TypeKind::Tuple)) return emitter_.unpack(sequence);
    require_length(sequence, tree.children.size(), path);
    if (tree.children.empty()) return {};
    return emitter_.unpack_as(prim::list_unpack, sequence, {tree.children.size(), sequence->type()->element()});
  }

  Values dict_items(const Tree& tree, Value* dict, const std::string& path) const {
    // Dicts have operators for each type of key, which work as well where the types are mixed.
    const auto keyed_like = [&](const IValue& key) {
      return emitter_.cast(dict, Type::dict(key.type(), dict->type()->parts()[1]));
    };
    Values items;
    for (const IValue& key : tree.keys) {
      const Values arguments{keyed_like(key), emitter_.constant(key)};
      emitter_.unless(emitter_.call("aten::__contains__", arguments))
          .raise({fmt::format("{} lacks the key {}", path, spelled(key))});
      items.push_back(emitter_.call("aten::__getitem__", arguments));
    }
    require_length(items.empty() ? dict : keyed_like(tree.keys[0]), items.size(), path);
    return items;
  }

  /// An item of a dict, under the one of the dict's types that its key calls for.
  Value* narrowed(Value* item, const TypePtr& type, const std::string& path) const {
    if (same_type(*item->type(), *type)) return item;
    Value* fits = emitter_.node(prim::isinstance, {item})->ty_(attr::type, type)->add_output(Type::of(TypeKind::Bool));
    emitter_.unless(fits).raise({fmt::format("{} must be {}", path, annotation(*type))});
    return emitter_.cast(item, type);
  }

  const Emitter& emitter_;
  const Program& program_;
};

}  // namespace

TypePtr argument_type(const Program& program, const Tree& tree) {
  const Nested nested;
  if (tree.kind == Kind::Leaf) {
    const Operand& leaf = program.arguments[tree.leaf];
    return leaf.kind == Operand::Kind::Literal ? leaf.literal.type() : Type::of(leaf.type);
  }
  std::vector<TypePtr> parts;
  for (const Tree& child : tree.children) parts.push_back(argument_type(program, child));
  if (tree.kind == Kind::Dict) return dict_type(tree.keys, parts);
  const bool is_uniform = std::ranges::all_of(parts, [&](const TypePtr& part) { return same_type(*part, *parts[0]); });
  return tree.kind == Kind::List && is_uniform ? Type::list(common_type(parts, TypeKind::Tensor)) : Type::tuple(parts);
}

IValue example_argument(const Program& program, const Tree& tree) {
  const Nested nested;
  if (tree.kind == Kind::Leaf) return example_leaf(program, program.arguments[tree.leaf]);
  std::vector<IValue> items;
  for (const Tree& child : tree.children) items.push_back(example_argument(program, child));
  const TypePtr type = argument_type(program, tree);
  if (type->is(TypeKind::Tuple)) return IValue::tuple(std::move(items));
  if (type->is(TypeKind::List)) return IValue::list(type->element(), std::move(items));
  const auto dict = std::make_shared<Dict>(type->parts()[0], type->parts()[1]);
  for (size_t i = 0; i < items.size(); ++i) dict->set(tree.keys[i], items[i]);
  return dict;
}

std::vector<Leaf> emit_leaves(const Emitter& emitter, const Program& program, std::span<Value* const> arguments) {
  Unpacker unpacker(emitter, program);
  for (size_t i = 0; i < arguments.size(); ++i)
    unpacker.unpack(program.parameters[i].tree, arguments[i], program.parameters[i].name);
  return std::move(unpacker.leaves);
}

Value* emit_containers(const Emitter& emitter, const Tree& tree, const Values& leaves) {
  const Nested nested;
  if (tree.kind == Kind::Leaf) return leaves[tree.leaf];
  Values items;
  for (const Tree& child : tree.children) items.push_back(emit_containers(emitter, child, leaves));
  if (tree.kind == Kind::Tuple) return emitter.tuple(items);
  if (tree.kind == Kind::List) return emitter.list_of(items);
  Values entries;
  for (size_t i = 0; i < items.size(); ++i) entries.insert(entries.end(), {emitter.constant(tree.keys[i]), items[i]});
  return emitter.value(prim::dict_construct, entries, dict_type(tree.keys, types_of(items)));
}

}  // namespace relight::exported
