#include "api/example_notes.h"

#include <algorithm>

namespace relight {
namespace {

bool is_sequence(const IValue& value) { return value.is(IValue::Kind::List) || value.is(IValue::Kind::Tuple); }

void compare(Error& error, const std::string& path, const IValue& given, const IValue& example) {
  const Nested nested;
  if (given.is_tensor() && example.is_tensor() && given.to_tensor().dtype() != example.to_tensor().dtype()) {
    error.add_note(fmt::format("the argument {} holds {}, but the model was saved with an example of {}", path,
                               info(given.to_tensor().dtype()).python_name,
                               info(example.to_tensor().dtype()).python_name));
  } else if (is_sequence(given) && is_sequence(example)) {
    for (size_t i = 0; i < std::min(given.items().size(), example.items().size()); ++i)
      compare(error, fmt::format("{}[{}]", path, i), given.items()[i], example.items()[i]);
  } else if (given.is(IValue::Kind::Dict) && example.is(IValue::Kind::Dict)) {
    for (const auto& [key, item] : given.to_dict().entries()) {
      if (const IValue* other = example.to_dict().find(key))
        compare(error, fmt::format("{}[{}]", path, key), item, *other);
    }
  }
}

}  // namespace

void note_unlike_example(Error& error, const Metadata& metadata, const Function& method, Args arguments) {
  const auto example = metadata.traced_inputs.find(method.name());
  if (error.kind() != ErrorKind::Model || example == metadata.traced_inputs.end()) return;
  for (size_t i = 1; i < std::min(arguments.size(), example->second.size() + 1); ++i)
    compare(error, method.schema().arguments[i].name, arguments[i], example->second[i - 1]);
}

}  // namespace relight
