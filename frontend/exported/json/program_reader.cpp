#include <algorithm>

#include "frontend/exported/json/body_reader.h"
#include "frontend/exported/json/tree_reader.h"
#include "frontend/exported/program.h"

namespace relight::exported {
namespace {

// PyTorch 2.4 writes the oldest. It changes the major version only for what older readers would misread.
constexpr int oldest_version = 5;
constexpr int newest_version = 8;
constexpr int strided_layout = 7;

int read_version(const Json& version) {
  const Json& major = version.is_object() ? version.at("major") : version;
  if (!major.is_number_integer() || major < oldest_version || major > newest_version) {
    fail(ErrorKind::Unsupported,
         "its schema version is {}, and Relight reads {} to {}, which PyTorch 2.4 to 2.13 write", major.dump(),
         oldest_version, newest_version);
  }
  return major.get<int>();
}

/// The specs of a signature, which has one for each of `operands`.
const Json::array_t& specs_of(const Json& signature, const char* key, const std::vector<Operand>& operands) {
  const Json::array_t& specs = items_of(signature.at(key));
  if (specs.size() != operands.size())
    fail(ErrorKind::File, "it has {} {} for {} values", specs.size(), key, operands.size());
  return specs;
}

class ProgramReader {
 public:
  Program read(const Json& root) && {
    program_.version = read_version(root.at("schema_version"));
    const Json& module = root.at("graph_module");
    program_.body = read_body(module.at("graph"));
    program_.is_functional = optional_member(root, "dialect") == "ATEN" ||
                             std::ranges::count(items_of(optional_member(root, "verifiers")), Json("ATEN")) > 0;
    read_inputs(module.at("signature"));
    read_outputs(module.at("signature"));
    read_call(module.at("module_call_graph").at(0).at("signature"),
              optional_member(module, "treespec_namedtuple_fields"));
    for (const auto& [expression, range] : root.at("range_constraints").items())
      program_.ranges[expression] = {read_bound(range.at("min_val")), read_bound(range.at("max_val"))};
    for (const Json& guard : items_of(optional_member(root, "guards_code")))
      program_.guards.push_back(guard.get<std::string>());
    return std::move(program_);
  }

 private:
  static std::optional<int64_t> read_bound(const Json& bound) {
    const bool fits = bound.is_number_unsigned() ? bound.get<uint64_t>() <= INT64_MAX : bound.is_number_integer();
    return fits ? std::optional(bound.get<int64_t>()) : std::nullopt;
  }

  void read_inputs(const Json& signature) {
    using Role = ClassType::Role;
    static const std::map<std::string_view, Role> roles{
        {"parameter", Role::Parameter}, {"buffer", Role::Buffer}, {"tensor_constant", Role::Plain}};
    const std::vector<Operand>& inputs = program_.body.inputs;
    const Json::array_t& specs = specs_of(signature, "input_specs", inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [kind, spec] = read_union(specs[i]);
      const bool is_leaf = inputs[i].kind == Operand::Kind::Variable || inputs[i].kind == Operand::Kind::Literal;
      if (const auto role = roles.find(kind); role != roles.end()) {
        const auto path = spec.at(fmt::format("{}_name", kind)).get<std::string>();
        program_.weights.push_back({inputs[i].name, path, role->second});
        weight_variables_[path] = inputs[i].name;
      } else if (kind == "token") {
        program_.tokens.push_back(inputs[i].name);
      } else if ((kind == "user_input" || kind == "constant_input") && is_leaf) {
        program_.arguments.push_back(inputs[i]);
        leaf_names_.push_back(kind == "user_input" ? inputs[i].name : spec.at("name").get<std::string>());
      } else {
        fail(ErrorKind::Unsupported, "its graph has an input of the kind '{}', which Relight cannot read", kind);
      }
    }
  }

  void read_outputs(const Json& signature) {
    const std::vector<Operand>& outputs = program_.body.outputs;
    const Json::array_t& specs = specs_of(signature, "output_specs", outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto [kind, spec] = read_union(specs[i]);
      if (kind == "user_input_mutation") {
        program_.writes.push_back({spec.at("user_input_name").get<std::string>(), outputs[i]});
      } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
        const auto path = spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name").get<std::string>();
        if (!weight_variables_.contains(path)) fail(ErrorKind::File, "it writes to '{}', which is no input", path);
        program_.writes.push_back({weight_variables_[path], outputs[i]});
      } else if (kind != "token") {
        program_.results.push_back(outputs[i]);
      }
    }
  }

  void read_call(const Json& signature, const Json& named_tuples) {
    program_.result = read_tree(signature.at("out_spec").get<std::string>(), program_.results.size(), named_tuples);
    const Tree call = read_tree(signature.at("in_spec").get<std::string>(), program_.arguments.size(), named_tuples);
    if (call.children.size() != 2 || call.children[0].kind != Tree::Kind::Tuple ||
        call.children[1].kind != Tree::Kind::Dict) {
      fail(ErrorKind::File, "its in_spec is no pair of positional and keyword arguments");
    }
    const Json::array_t& names = items_of(optional_member(signature, "forward_arg_names"));
    for (const Tree& tree : call.children[0].children) {
      const size_t index = program_.parameters.size();
      // Before PyTorch 2.6, only the leaves have names.
      const std::string substitute =
          tree.kind == Tree::Kind::Leaf ? leaf_names_[tree.leaf] : fmt::format("arg{}", index);
      program_.parameters.push_back({index < names.size() ? names[index].get<std::string>() : substitute, tree});
    }
    const Tree& keywords = call.children[1];
    for (size_t i = 0; i < keywords.keys.size(); ++i)
      program_.parameters.push_back({keywords.keys[i].to_str(), keywords.children[i]});
  }

  Program program_;
  std::map<std::string, std::string> weight_variables_;
  std::vector<std::string> leaf_names_;
};

Dims read_dims(const Json& sizes) {
  Dims dims;
  for (const Json& size : items_of(sizes)) dims.push_back(read_traced_int(size).example);
  return dims;
}

Payload read_payload(const std::string& path, const Json& entry) {
  Payload payload{entry.at("path_name").get<std::string>(), entry.at("use_pickle").get<bool>()};
  if (payload.is_pickled) return payload;
  const Json& meta = entry.at("tensor_meta");
  if (meta.at("layout") != strided_layout) fail(ErrorKind::Unsupported, "the weight '{}' is not a dense tensor", path);
  payload.dtype = read_dtype(meta.at("dtype"));
  payload.geometry = {read_dims(meta.at("sizes")), read_dims(meta.at("strides")),
                      read_traced_int(meta.at("storage_offset")).example};
  return payload;
}

template <class Read>
auto read_json(std::string_view text, Read read) {
  try {
    return read(parse_json(text));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It starts with an identifier in brackets.
    fail(ErrorKind::File, "its JSON is not what torch.export writes: {}", message.substr(message.find(' ') + 1));
  }
}

}  // namespace

Program read_program(std::string_view text) {
  return read_json(text, [](const Json& root) { return ProgramReader().read(root); });
}

std::map<std::string, Payload> read_payloads(std::string_view text) {
  return read_json(text, [](const Json& root) {
    std::map<std::string, Payload> payloads;
    for (const auto& [path, entry] : root.at("config").items()) payloads[path] = read_payload(path, entry);
    return payloads;
  });
}

}  // namespace relight::exported
