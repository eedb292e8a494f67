#include "frontend/exported/json/tree_reader.h"

#include <algorithm>

#include "ir/support/limits.h"

namespace relight::exported {
namespace {

IValue read_key(const Json& key) {
  if (key.is_string()) return key.get<std::string>();
  if (key.is_boolean()) return key.get<bool>();
  if (key.is_number_integer()) return key.get<int64_t>();
  if (key.is_number()) return key.get<double>();
  fail(ErrorKind::Unsupported, "a dict among its arguments or results has a key that is neither a string nor a number");
}

/// The keys in the context of a class, or null. They are all of it, or its first item, as for a dataclass.
const Json* find_keys(const Json& context, size_t count) {
  const auto are_keys = [&](const Json& list) {
    return list.is_array() && list.size() == count && std::ranges::all_of(items_of(list), &Json::is_string);
  };
  if (are_keys(context)) return &context;
  return context.is_array() && !context.empty() && are_keys(context[0]) ? &context[0] : nullptr;
}

class TreeReader {
 public:
  explicit TreeReader(const Json& named_tuples) : named_tuples_(named_tuples) {}

  Tree read(const Json& spec) {
    const Nested nested;
    if (spec.at("type").is_null()) return {.leaf = leaves++};
    Tree tree{.kind = Tree::Kind::Tuple};
    for (const Json& child : items_of(spec.at("children_spec"))) tree.children.push_back(read(child));
    classify(tree, spec.at("type").get<std::string>(), spec.at("context"));
    if (tree.keys.size() != tree.children.size() && (tree.kind == Tree::Kind::Dict || !tree.keys.empty()))
      fail(ErrorKind::File, "a container has {} keys for {} items", tree.keys.size(), tree.children.size());
    return tree;
  }

  size_t leaves = 0;

 private:
  void classify(Tree& tree, const std::string& type, const Json& context) const {
    const auto take_keys = [&](Tree::Kind kind, const Json& keys) {
      tree.kind = kind;
      std::ranges::transform(items_of(keys), std::back_inserter(tree.keys), read_key);
    };
    const std::string text = context.is_string() ? context.get<std::string>() : "";
    if (type == "builtins.list" || type == "collections.deque" || type.ends_with(".immutable_list")) {
      tree.kind = Tree::Kind::List;
    } else if (type == "builtins.dict" || type == "collections.OrderedDict" || type.ends_with(".immutable_dict")) {
      take_keys(Tree::Kind::Dict, parse_json(text));
    } else if (type == "collections.defaultdict") {
      take_keys(Tree::Kind::Dict, context.at("dict_context"));
    } else if (type == "collections.namedtuple") {
      take_keys(Tree::Kind::Tuple, optional_member(optional_member(named_tuples_, text), "field_names"));
    } else {
      const Json parsed = Json::accept(text) ? parse_json(text) : context;  // A class may write any text.
      if (const Json* keys = find_keys(parsed, tree.children.size())) take_keys(Tree::Kind::Dict, *keys);
    }
  }

  const Json& named_tuples_;
};

}  // namespace

Tree read_tree(std::string_view text, size_t leaves, const Json& named_tuples) {
  TreeReader reader(named_tuples);
  Tree tree = reader.read(parse_json(text).at(1));
  if (reader.leaves != leaves)
    fail(ErrorKind::File, "its signature has places for {} values, but its graph has {}", reader.leaves, leaves);
  return tree;
}

}  // namespace relight::exported
